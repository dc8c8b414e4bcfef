// Shapes of tree that nothing was tuned to. These have no targets: they show which step is out of line.
import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { once } from 'node:events';
import { createReadStream, createWriteStream } from 'node:fs';
import { createServer } from 'node:http';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { pipeline } from 'node:stream/promises';
import { fileURLToPath } from 'node:url';
import { launch, script, scripted, startMesh, startNode } from '../../test/support/nodes.ts';
import { makeProject } from '../../test/support/project.ts';
import { defer, tempDir, until } from '../../test/support/suite.ts';
import { medianTimeOf, timeOf } from './rig.ts';

const PROXY = fileURLToPath(new URL('../kit/slow-proxy.mjs', import.meta.url));
const DELAY_MS = 50;
const agents = { bot: scripted() };

const sh = (cwd, command) => execFileSync('sh', ['-ec', command], { cwd, encoding: 'utf8' });
const COMMIT = 'git -c core.bigFileThreshold=1 add -A; git commit -qm all';
const manyFiles = (directories, each) =>
  `for d in $(seq ${directories}); do mkdir d$d; seq $((d * 10000)) $((d * 10000 + ${each * 9 - 1})) | split -a 4 -l 9 - d$d/; done`;
const HISTORY = `seq 10000 | awk '{ print "commit refs/heads/main\\ncommitter a <a@a> " $1 " +0000\\ndata 0"
  if ($1 == 1) print "from refs/heads/main^0"; print "M 644 inline d" $1 % 30 "/f" $1 % 900 "\\ndata <<E\\n" $1 "\\nE" }' |
  git fast-import --quiet; git reset -q --hard`;

/** How each tree is made, and what the agent and meanwhile the user do to it. */
const SHAPES = {
  '25,000 small files': { make: `${manyFiles(50, 500)}; ${COMMIT}` },
  '10 branches, 150 directories deep': {
    make: `for b in $(seq 10); do (p=b$b; mkdir -p $p$(printf '/dir%.0s' $(seq 150)); while [ -d $p ]; do echo $p > $p/f; p=$p/dir; done); done; ${COMMIT}`,
    agent: "find . -name f -path './b1/*' -exec sed -i s/b/B/ {} +",
  },
  '2 files of 50 MB': { make: 'for n in 1 2; do head -c 50000000 /dev/urandom > $n; done', agent: 'echo more >> 1' },
  '10,000 commits': { make: HISTORY, agent: 'echo more >> a; git commit -qam more' },
  '2,000 new files': { make: 'true', agent: manyFiles(20, 100) },
  '300 files that both sides edit': {
    make: `${manyFiles(3, 100)}; ${COMMIT}`,
    agent: 'sed -i 1s/^/agent/ d*/*',
    user: 'sed -i 9s/^/user/ d*/*',
  },
};

async function shapes(node) {
  for (const [name, { make, agent = 'echo more >> a', user = 'true' }] of Object.entries(SHAPES)) {
    const { cwd } = makeProject({ a: 'a\n' });
    sh(cwd, make);
    let task;
    const run = async (shell) => (task = await node.run('bot', script({ shell }), { workspace: cwd }));
    const ends = (status, step) => async () =>
      assert.equal((await node.api(`/api/tasks/${task.id}/${step}`, {})).changes.status, status);
    const times = { first: await timeOf(() => run('true')), again: await timeOf(() => run(agent)) };
    sh(cwd, user);
    times.diff = await timeOf(async () =>
      assert.match(await text(await node.client.open(`/api/tasks/${task.id}/diff`)), /^diff --git/),
    );
    times.apply = await timeOf(ends('applied', 'apply'));
    times.undo = await timeOf(ends('undone', 'undo'));
    const figures = Object.entries(times).map(([step, time]) => `${step} ${Math.round(time)}`);
    console.log(`     ${name}: ${figures.join(', ')} ms`);
  }
}

/** Serves `directory` by GET and PUT. */
async function startFileServer(directory) {
  const server = createServer(({ method, url }, response) => {
    const file = join(directory, url);
    if (method === 'GET') void pipeline(createReadStream(file), response);
    else void pipeline(response.req, createWriteStream(file)).then(() => response.end());
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  defer(() => server.close().closeAllConnections());
  return `127.0.0.1:${server.address().port}`;
}

async function archive(node, directory, host) {
  sh(directory, `mkdir tree plain; cd tree; ${manyFiles(20, 500)}; tar -czf ../in .`);
  const message = { messageId: 'm', role: 'ROLE_USER', parts: [{ text: 'hello' }] };
  const urls = { workspace_in_url: `http://${host}/in`, workspace_out_url: `http://${host}/out` };
  const ours = await timeOf(() => node.rpc('SendMessage', { message, ...urls }));
  const theirs = await timeOf(() => sh(directory, 'tar -xzf in -C plain; tar -czf plain.tgz -C plain .'));
  assert.equal(sh(directory, 'tar -tzf out | sort'), sh(directory, 'tar -tzf in | sort'));
  console.log(`     an archive of 10,000 files in and out: ${Math.round(ours)} ms, tar ${Math.round(theirs)} ms`);
}

async function distant(near) {
  const far = await startNode('far', { agents });
  const proxy = launch([process.execPath, PROXY, '127.0.0.1', ...[far.port, DELAY_MS, 1e9].map(String)]);
  await until('the proxy', () => proxy.stdout || assert.equal(proxy.code, undefined, proxy.stderr));
  const slow = await startNode('slow', { mesh: { seeds: [`127.0.0.1:${far.port + 1}`] } });
  await slow.sees('far');
  const timeFrom = async (node) => {
    const { cwd } = makeProject({ a: 'a\n' });
    const trip = async () => {
      sh(cwd, 'echo user >> b');
      assert.ok((await node.run('bot', script({ shell: 'echo more >> a' }), { workspace: cwd })).changes);
    };
    await trip();
    return medianTimeOf(3, trip);
  };
  const trips = ((await timeFrom(slow)) - (await timeFrom(near))) / (2 * DELAY_MS);
  console.log(`     a small edit with ${DELAY_MS} ms of delay each way: ${trips.toFixed(1)} round trips`);
}

export async function wideTrees() {
  const files = tempDir();
  const host = await startFileServer(files);
  const [near] = await startMesh({ near: {}, far: { agents, security: { allowed_private_targets: [host] } } });
  await shapes(near);
  await archive(near, files, host);
  await distant(near);
}
