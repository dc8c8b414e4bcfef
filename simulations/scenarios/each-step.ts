// kill -9 at each step of a task with a workspace, from its snapshot to the apply of its result.
import assert from 'node:assert/strict';
import { existsSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { makeProject } from '../../test/support/project.ts';
import { comesToRest } from '../kit/census.ts';
import { applyOnce, outcomeOf, persist, sendOnce } from '../kit/patience.ts';
import { assertSameLog } from '../kit/work.ts';

const QUICK_STRIDE = 12;
const lines = (first, last) => `${first}\n2\n3\n4\n5\n${last}\n`;

/** One task, whose edits merge with the user's. Only its executor's death may fail it, and that loses no edit. */
async function carry({ origin, executor, victim }, app, tag) {
  const [starts, wrote] = ['starts', 'wrote'].map((name) => origin.signal(`${name}-${tag}`));
  app.write('notes', lines('sent', 'end'));
  app.write('doomed', tag);
  const edit = `sed -i s/end/${tag}/ notes; rm doomed; mkdir -p new; echo ${tag} > new/${tag}`;
  const prompt = `: ${tag}; printf x >> ${starts.path}; head -1 notes; ${edit}; printf x >> ${wrote.path}`;
  const submit = async () => (await origin.submit(`sh@${executor.name}`, prompt, { workspace: app.cwd })).id;
  const id = await sendOnce(origin, tag, submit);
  app.write('notes', lines('meanwhile', 'end'));

  const { state, error, reply, changes } = await outcomeOf(origin, id);
  if (error) assert.deepEqual([error.code, victim.name], ['node_stopped', executor.name], error.message);
  else assert.deepEqual([state, reply, wrote.count()], ['completed', 'sent\n', 1]);
  if (changes) await applyOnce(origin, id);
  assert.ok(starts.count() <= 1, 'it ran twice');
  if (wrote.count() > 0) {
    const files = ['notes', 'doomed', `new/${tag}`].map(app.read);
    assert.deepEqual(files, [lines('meanwhile', tag), undefined, `${tag}\n`]);
  }
  if (starts.count() === 0) assert.equal(changes, null);
  assert.doesNotMatch(app.git('status', '--short', '--untracked-files=all'), /^.. (?!notes$|doomed$|new\/t\d+-\w+$)/m);
  return { id, error };
}

/** Gives the name of the step at which the victim died, or nothing if the task has fewer steps than `number`. */
async function crashAt(number, cast, app, tag) {
  const { origin, executor, victim } = cast;
  const [fuse, blown] = [victim.env.FUSE, `${victim.env.FUSE}.blown`];
  const stepName = () => (existsSync(blown) ? readFileSync(blown, 'utf8') : undefined);
  rmSync(blown, { force: true });
  writeFileSync(fuse, String(number));
  try {
    const { id, error } = await carry(cast, app, tag);
    // The node may be in the middle of a step, so the fuse is out only once it stays out.
    await persist('the fuse to be out', async () => {
      rmSync(fuse, { force: true });
      return (await victim.api('/live')) && !existsSync(fuse);
    });
    if (!stepName()) assert.equal(error, null);
    await assertSameLog(origin, executor, id);
    return stepName();
  } catch (error) {
    error.stack = `Killed at step ${number} of ${tag}, ${stepName()}:\n${error.stack}`;
    throw error;
  }
}

async function reviveWheneverBlown(victim) {
  while ((await victim.exited)[1] === 'SIGKILL') await victim.start();
}

async function killAtEachStep(world, role) {
  const nodes = await world.seeded(role === 'both' ? { both: {} } : { origin: {}, executor: {} });
  const victim = nodes.find(({ name }) => name === role);
  victim.preload('fuse.cjs', { FUSE: join(victim.directory, 'fuse') });
  await world.start(nodes);
  void reviveWheneverBlown(victim);
  const cast = { origin: nodes[0], executor: nodes.at(-1), victim };
  const stride = world.quick ? QUICK_STRIDE : 1;
  let kills = 0;
  for (let number = world.between(1, stride), isLast = false; !isLast; number += stride) {
    // A project's first task makes its stores and its slot. The second finds what that crash left, and crashes too.
    const app = makeProject({ notes: '' });
    const died = [
      await crashAt(number, cast, app, `t${number}-first`),
      await crashAt(number, cast, app, `t${number}-next`),
    ];
    kills += died.filter(Boolean).length;
    isLast = !died.some(Boolean);
    assert.ok(kills > 0, 'the fuse never blew');
    await crashAt(Number.POSITIVE_INFINITY, cast, app, `t${number}-after`);
  }
  world.note(`${kills} kills, each at another step of a project's first or second task`);
  for (const node of nodes) await comesToRest(node, 20);
}

export const scenarios = Object.fromEntries(
  ['origin', 'executor', 'both'].map((role) => [
    `each-step-${role}`,
    { minutes: 15, play: (world) => killAtEachStep(world, role) },
  ]),
);
