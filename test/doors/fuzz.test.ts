// FUZZ_RUNS=20000 makes this a long run.
import assert from 'node:assert/strict';
import { inspect } from 'node:util';
import fc from 'fast-check';
import { Pool } from 'undici';
import { script, scripted, startNode } from '../support/nodes.ts';
import { makeProject } from '../support/project.ts';
import { defer, test } from '../support/suite.ts';
import { spoilers, validRequests } from './requests.ts';
import { startReceiver } from './webhook-receiver.ts';

const RUNS = Number(process.env.FUZZ_RUNS ?? 400);

const escaped = (value) =>
  encodeURIComponent((typeof value === 'string' ? value : `${JSON.stringify(value)}`).toWellFormed());

/** The query's `:` stands for the path's. Node itself refuses a URL of over 16 KiB, with no body. */
function targetOf(path, query) {
  const { ':': param, ...rest } = typeof query === 'object' ? (query ?? {}) : {};
  const pairs = Object.entries(rest).map((pair) => pair.map(escaped).join('='));
  return `${path.replace(':', () => escaped(param))}?${pairs.join('&')}`.slice(0, 8000);
}

test('no spoilt request gets an internal error or a refusal without a reason, and the node serves on', async () => {
  const receiver = await startReceiver();
  const node = await startNode('a', {
    agents: { bot: scripted({ heartbeat: true }, '--models', '--close') },
    security: { allowed_private_targets: [receiver.host] },
    limits: { subtasks: RUNS },
  });
  const message = { messageId: 'm', contextId: 'c', role: 'ROLE_USER', parts: [{ text: 'hi' }] };
  const { task } = (await node.rpc('SendMessage', { message })).result;
  const holder = await node.submit('bot', script({ whoami: true }, { hang: true }));
  const [{ headers }] = JSON.parse((await node.task(holder.id, ({ reply }) => reply)).reply).servers;
  const toolsToken = headers[0].value.replace('Bearer ', '');
  const requests = validRequests({ task: task.id, hook: receiver.url, cwd: makeProject({ a: '' }).cwd, toolsToken });

  const pool = new Pool(node.url);
  defer(() => pool.destroy());
  async function send({ path, token, query }, spoilt) {
    const { statusCode, body } = await pool.request({
      ...(query ? { method: 'GET', path: targetOf(path, spoilt) } : { method: 'POST', path, body: spoilt }),
      headers: {
        authorization: `Bearer ${token}`,
        'content-type': 'application/json',
        accept: 'application/json, text/event-stream',
      },
    });
    const reply = await body.text();
    const about = `${path} answered ${reply.slice(0, 300)} to ${inspect(query ? spoilt : String(spoilt).replace(/x{99,}/, '…'))}`;
    assert.ok(statusCode < 500 && !/-32603|"internal"/.test(reply), about);
    if (statusCode >= 400 || /^[^{]*\{[^{]*"error":\{/.test(reply))
      assert.match(reply, /"(message|error)":"[^"]{5}/, about);
  }

  for (const request of requests) await send(request, request.query ?? JSON.stringify(request.body));
  const byStructure = fc.oneof(
    ...requests.map((request) => {
      const all = spoilers(request.query ?? request.body);
      return fc.nat(all.length - 1).map((at) => [request, request.query ? all[at]() : JSON.stringify(all[at]())]);
    }),
  );
  // A changed byte in a URL or a path could name something else.
  const plain = requests.filter(({ body }) => body && !/http:|image_url|"cwd"/.test(JSON.stringify(body)));
  const byBytes = fc
    .tuple(fc.constantFrom(...plain), fc.nat(), fc.nat(4), fc.uint8Array({ maxLength: 3 }))
    .map(([request, place, cut, added]) => {
      const bytes = Buffer.from(JSON.stringify(request.body));
      const at = place % bytes.length;
      return [request, Buffer.concat([bytes.subarray(0, at), added, bytes.subarray(at + cut)])];
    });
  const cases = fc.sample(fc.oneof(byStructure, byStructure, byBytes), { seed: 11, numRuns: RUNS, unbiased: true });
  for (const [request, spoilt] of cases) await send(request, spoilt);
  assert.equal((await node.run('bot', 'still here')).reply, 'echo: still here');
});

test.run();
