import assert from 'node:assert/strict';
import { once } from 'node:events';
import { createServer } from 'node:http';
import { buffer } from 'node:stream/consumers';
import * as tar from 'tar';
import { script, scripted, startNode } from '../support/nodes.ts';
import { defer, succeeds, tempDir, test } from '../support/suite.ts';
import { contents, write } from './trip.ts';

// Without these two rights, permissions bind root as they do any owner.
const AS_OWNER = process.getuid() === 0 ? ['setpriv', '--bounding-set=-dac_override,-dac_read_search'] : [];
const needs = { 'an ordinary user, or setpriv': succeeds(...AS_OWNER, 'true') };
const LOCK =
  'mkdir -p shut/in kept; echo s > shut/in/s; echo k > kept/k; chmod 0 shut/in/s shut/in shut; chmod 500 kept; chmod 0 .';

/** Each task gets an archive of one file. `uploaded` unpacks what came back. */
async function setUp(limits = {}) {
  const given = tempDir();
  write(given, { given: 'g' });
  const archives = { '/in': Buffer.concat([...tar.createSync({ cwd: given, gzip: true }, ['.'])]) };
  const server = createServer(async (request, response) => {
    if (request.method === 'PUT') archives[request.url] = await buffer(request);
    response.end(request.method === 'GET' ? archives[request.url] : '');
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  defer(() => server.close().closeAllConnections());
  const host = `127.0.0.1:${server.address().port}`;
  const config = { agents: { bot: scripted() }, security: { allowed_private_targets: [host] }, limits };
  const node = await startNode('a', config, { prefix: AS_OWNER });
  let count = 0;
  async function run(shell, upload = true) {
    const { result } = await node.rpc('SendMessage', {
      message: { messageId: `m${count++}`, role: 'ROLE_USER', parts: [{ text: script({ shell }) }] },
      workspace_in_url: `http://${host}/in`,
      ...(upload && { workspace_out_url: `http://${host}/out` }),
    });
    return result.task.status;
  }
  function uploaded() {
    const cwd = tempDir();
    tar.extractSync({ cwd, input: archives['/out'] });
    return contents(cwd);
  }
  return { run, uploaded };
}

test(
  'a slot that the agent locked serves the next task, and what is locked in it is still uploaded',
  async () => {
    const { run, uploaded } = await setUp();
    assert.equal((await run(LOCK, false)).state, 'TASK_STATE_COMPLETED');
    assert.equal((await run('echo n > new')).state, 'TASK_STATE_COMPLETED');
    assert.deepEqual(uploaded(), { given: 'file g', new: 'file n\n' });
    assert.equal((await run(LOCK)).state, 'TASK_STATE_COMPLETED');
    assert.deepEqual(uploaded(), { given: 'file g', 'kept/k': 'file k\n', 'shut/in/s': 'file s\n' });
    await run('true');
    assert.deepEqual(uploaded(), { given: 'file g' });
  },
  { needs },
);

test(
  'a result that cannot be packed is set aside, though the agent made its directory read-only',
  async () => {
    const { run } = await setUp({ workspace_files: 2 });
    const { message } = await run('touch a b; chmod 500 .');
    const [, place] = /kept on a in (.*)$/.exec(message.parts[0].text) ?? assert.fail(message.parts[0].text);
    assert.deepEqual(Object.keys(contents(place)), ['a', 'b', 'given']);
  },
  { needs },
);

test.run();
