import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import { appendFileSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { makeProject } from '../../test/support/project.ts';
import { tempDir } from '../../test/support/suite.ts';
import { callerOf, compare, median, startProduct, timeOf } from './rig.ts';

const [MINE, THEIRS] = ['d1/f1.txt', 'd2/f2.txt'];

/** 20,000 files of 4 KB that compress about as source code does. */
function bigProject() {
  const words = Array.from({ length: 500 }, () => randomBytes(3).toString('hex'));
  const text = () =>
    [...randomBytes(580)].map((byte, at) => words[(byte * 2 + at) % 500] + (at % 10 === 9 ? '\n' : ' ')).join('');
  const project = makeProject(
    Object.fromEntries(Array.from({ length: 20_000 }, (_, index) => [`d${index % 200}/f${index}.txt`, text()])),
  );
  project.git('gc', '-q');
  return project;
}

/** There, one line added by the agent, and back into the tree. */
async function roundTrip(node, cwd) {
  const task = await node.run('bot', `edit ${THEIRS}`, { workspace: cwd });
  const { changes } = await node.api(`/api/tasks/${task.id}/apply`, {});
  assert.deepEqual([changes.status, changes.files.map(({ path }) => path)], ['applied', [THEIRS]]);
}

function rsyncTrip(cwd, far) {
  const sync = (from, to) => execFileSync('rsync', ['-a', '--exclude=.git', `${from}/`, `${to}/`]);
  sync(cwd, far);
  appendFileSync(join(far, THEIRS), 'by the agent\n');
  sync(far, cwd);
}

export async function trees() {
  const [[near], project] = [await startProduct(), bigProject()];
  const copyOf = (withGit) => {
    const cwd = join(tempDir(), 'app');
    execFileSync('cp', ['-a', project.cwd, cwd]);
    if (!withGit) rmSync(join(cwd, '.git'), { recursive: true });
    // The copy's own writes must not be flushed on either side's time.
    execFileSync('sync');
    return cwd;
  };
  const first = (trip, withGit) => () => {
    const cwd = copyOf(withGit);
    return timeOf(() => trip(cwd));
  };
  const [ours, theirs] = [(cwd) => roundTrip(near, cwd), (cwd) => rsyncTrip(cwd, tempDir())];
  const cold = { unit: 'ms', rounds: 3, warmUp: false };
  await compare(
    '20,000 files the first time, packed',
    { ...cold, target: '<= 2.5' },
    first(ours, true),
    first(theirs, true),
  );
  await compare(
    '20,000 files the first time, no git',
    { ...cold, target: '<= 5' },
    first(ours, false),
    first(theirs, false),
  );

  const again = (cwd, trip) => () => {
    appendFileSync(join(cwd, MINE), 'by the user\n');
    return timeOf(() => trip(cwd));
  };
  const far = tempDir();
  const sides = [again(copyOf(true), ours), again(copyOf(true), (cwd) => rsyncTrip(cwd, far))];
  await compare('20,000 files after a one-line edit', { target: '<= 1.25', unit: 'ms', rounds: 9 }, ...sides);
}

export async function transfer() {
  const [[near], project] = [await startProduct(), makeProject({ [THEIRS]: '' })];
  for (let part = 0; part < 16; part++) appendFileSync(join(project.cwd, 'large'), randomBytes(64 << 20));
  // The file's own writing is no part of the transfer.
  execFileSync('sync');
  const { send } = callerOf(near);
  await send('hello');
  let isOver = false;
  const trip = roundTrip(near, project.cwd).finally(() => (isOver = true));
  const times = [];
  while (!isOver && times.length < 100_000) times.push(await timeOf(() => send('hello')));
  await trip;
  const worst = Math.round(Math.max(...times));
  console.log(
    `${worst <= 250 ? 'ok  ' : 'MISS'} a small task during a 1 GiB transfer: ${worst} ms at worst (target 250), median ${median(times).toFixed(1)} ms`,
  );
}
