// An agent that breaks the protocol, over a hop: whatever the executor makes of it, the origin must be able to read.
import assert from 'node:assert/strict';
import { fileURLToPath } from 'node:url';
import * as fc from 'fast-check';
import { script, scripted, startMesh } from '../support/nodes.ts';
import { perFile, test } from '../support/suite.ts';

const FRAME = 2 ** 18;
const unruly = (replies = {}, settings = {}) => ({
  command: process.execPath,
  acp_args: [fileURLToPath(new URL('unruly-agent.mjs', import.meta.url))],
  env: { REPLIES: JSON.stringify(replies) },
  ...settings,
});
const stuck = (command) => ({ command: 'sh', acp_args: ['-c', command], idle_timeout: 2 });
const greeting = (capabilities) => ({ initialize: `{"protocolVersion":1,"agentCapabilities":${capabilities}}` });
const mesh = perFile(() =>
  startMesh({
    a: {},
    b: {
      limits: { agent_frame: FRAME, task_output: 8 * FRAME },
      agents: {
        bot: scripted(),
        wild: unruly(),
        // With no sandbox, whose own processes would hold its output open.
        bare: unruly({}, { trust: 'unrestricted' }),
        confused: stuck(`echo '{"jsonrpc":"2.0","id":"other","result":{}}'; exec sleep 600`),
        grumbling: stuck('exec yes retrying 3>&1 >&2'),
        chatty: stuck('exec yes Log in:'),
        newer: unruly({ initialize: '{"protocolVersion":2}' }),
        blank: unruly({ initialize: 'null' }),
        nameless: unruly({ 'session/new': '{}' }),
        odd: unruly(greeting('{"loadSession":"no","promptCapabilities":null,"sessionCapabilities":7}')),
        resuming: unruly({
          ...greeting('{"sessionCapabilities":{"resume":{}}}'),
          'session/new': '{"sessionId":"s$N","modes":{"currentModeId":"careful"}}',
        }),
      },
    },
  }),
);

const line = (message) => `${JSON.stringify({ jsonrpc: '2.0', ...message })}\n`;
const updating = (update) => ({ method: 'session/update', params: { sessionId: '$SESSION', update } });
const saying = (text) => updating({ sessionUpdate: 'agent_message_chunk', content: { type: 'text', text } });
const calling = (method, params) => ({ id: 'r$N', method, params: { sessionId: '$SESSION', ...params } });
const asking = (toolCall) =>
  calling('session/request_permission', {
    toolCall: { toolCallId: 't', ...toolCall },
    options: ['allow_once', 'reject_once'].map((kind) => ({ optionId: kind, name: kind, kind })),
  });
const RISKY = asking({ kind: 'execute', title: 'sudo true', rawInput: { command: 'sudo true' } });
const out = (message, more = {}) => ({ out: line(message), ...more });

const content = [
  { type: 'diff', path: '/etc/a', oldText: 'a', newText: 'b' },
  { type: 'content', content: { type: 'text', text: 'why' } },
];
const call = { toolCallId: 't', title: 'x', name: 'n', kind: 'edit', status: 'pending', content };
const image = { type: 'image', data: 'AAAA', mimeType: 'image/png' };
const model = { id: 'm', category: 'model', currentValue: 'a', options: [{ value: 'a', name: 'A' }] };
const VALID = [
  saying('hi'),
  updating({ sessionUpdate: 'agent_message_chunk', content: image, _meta: { usage: { totalTokens: 1 } } }),
  updating({
    sessionUpdate: 'agent_message_chunk',
    content: { type: 'resource', resource: { uri: 'a:b', text: 't' } },
  }),
  updating({ sessionUpdate: 'agent_thought_chunk', content: { type: 'text', text: 'hm' } }),
  updating({ sessionUpdate: 'tool_call', ...call, locations: [{ path: 'a' }], rawInput: { command: ['ls'] } }),
  updating({ sessionUpdate: 'tool_call_update', toolCallId: 't', name: 'n' }),
  updating({ sessionUpdate: 'plan', entries: [{ content: 'a', status: 'pending' }] }),
  updating({ sessionUpdate: 'usage_update', used: 1, size: 2, cost: { amount: 1, currency: 'USD' } }),
  updating({ sessionUpdate: 'config_option_update', configOptions: [model] }),
  asking({}),
  asking(call),
  RISKY,
  calling('fs/read_text_file', { path: '/etc/hosts', line: 1, limit: 1 }),
  calling('fs/write_text_file', { path: 'note', content: 'text' }),
  { method: '$/cancel_request', params: { requestId: 'r1' } },
  { id: '$ID', result: { stopReason: 'end_turn', usage: { totalTokens: 1 } } },
  { id: '$ID', error: { code: -32603, message: 'no', data: { why: 'because' } } },
];
const ODD = [undefined, null, 0, -1, 0.5, 1e308, '$HUGE', true, '', '\0', '\ud800', 'constructor', [], [null], {}];

const placesIn = (value, path = []) =>
  Object.entries(value instanceof Object ? value : {}).flatMap(([key, inner]) => [
    [...path, key],
    ...placesIn(inner, [...path, key]),
  ]);
function withValue(message, path, value) {
  const copy = structuredClone(message);
  path.slice(0, -1).reduce((inner, key) => inner[key], copy)[path.at(-1)] = value;
  return { out: line(copy).replace('"$HUGE"', '1e999') };
}
const valid = fc.constantFrom(...VALID);
const mutated = valid.chain((message) =>
  fc.tuple(fc.constantFrom(...placesIn(message)), fc.constantFrom(...ODD)).map((how) => withValue(message, ...how)),
);
const garbled = fc
  .tuple(valid, fc.nat(150), fc.string({ unit: fc.nat(255).map(String.fromCharCode) }))
  .map(([message, at, bytes]) => ({
    out: line(message).slice(0, at) + bytes + line(message).slice(at),
    encoding: 'latin1',
  }));
const anyStep = fc.oneof(
  { arbitrary: mutated, weight: 6 },
  garbled,
  valid.map((message) => out(message)),
);

test('whatever an agent sends, its task ends with a known cause, and the next task and others go on', async () => {
  const [a] = await mesh();
  const go = a.signal('go');
  const other = await a.submit('bot', script({ wait: go.path }, { say: 'fine' }));
  const runs = await fc.sample(fc.array(anyStep, { minLength: 4, maxLength: 12 }), {
    seed: Number(process.env.SEED ?? 11),
    numRuns: Number(process.env.RUNS ?? 40),
  });
  for (const steps of runs) {
    // The pause for an answer lets the node get to the requests before the turn ends.
    const prompt = script(...steps, { out: `\n${line(calling('made/up', {}))}` }, { report: 1 });
    const { id, error } = await a.run('wild', prompt);
    assert.match(error?.code ?? 'none', /^(none|agent_failed)$/, `${error?.message}\n${prompt}`);
    assert.equal((await a.events(id)).at(-1).type, 'ended', prompt);
  }
  go.raise();
  assert.equal((await a.finished(other.id)).reply, 'fine');
});

test('a malformed field is left out, and the rest of its message counts', async () => {
  const [a] = await mesh();
  const announced = updating({ sessionUpdate: 'tool_call', toolCallId: 't', name: 5, content: [{ type: 'diff' }] });
  const { id } = await a.submit('wild', script(out(announced), out(asking({})), { report: 1 }));
  const [{ id: approval, title }] = (await a.task(id, ({ state }) => state === 'input-required')).approvals;
  assert.equal(title, 'an unnamed tool');
  await a.api(`/api/approvals/${approval}`, { allow: true });
  assert.match((await a.finished(id)).reply, /"optionId":"allow_once"/);

  const huge = {
    out: '{"jsonrpc":"2.0","id":"$ID","result":{"stopReason":"end_turn","usage":{"totalTokens":1e999}}}\n',
  };
  const { state, usage } = await a.run('wild', script(huge));
  assert.deepEqual([state, usage ?? null], ['completed', null]);
  const files = [{ name: 'a.txt', bytes: 'AAAA' }];
  assert.equal((await a.run('odd', script(), { files })).state, 'completed');
});

test('an agent that breaks the protocol or a limit fails its own task, with the cause', async () => {
  const [a] = await mesh();
  const open = updating({ sessionUpdate: 'tool_call', toolCallId: 't$N', title: '', rawInput: '$PAD' });
  const cases = [
    ['newer', [], /speaks ACP version 2, and a2a-mesh speaks 1/],
    ['blank', [], /named no ACP version/],
    ['nameless', [], /gave it no usable id/],
    ['bare', [{ close: true }], /closed its output/],
    ['confused', [], /silent for 2 s .*unknown id "other"/],
    ['grumbling', [], /silent for 2 s .*retrying/s],
    ['chatty', [], /silent for 2 s .*Log in:/s],
  ];
  const inTurn = [
    [[out({ id: '$ID', result: { stopReason: 'constructor' } })], /does not have: "constructor"/],
    [[out({ id: '$ID', error: 'plain words' })], /reported an error: "plain words"/],
    [[out({ id: '$ID', result: '$PAD' }, { pad: FRAME })], /limits\.agent_frame/],
    [[out(open, { pad: FRAME / 2, times: 1e9 })], /limits\.task_output/],
    [[{ deaf: true }, out({ id: '$N', method: '$PAD' }, { pad: 9999, times: 1e9 })], /without reading the answers/],
  ];
  const fails = async (agent, steps, cause) =>
    assert.match((await a.run(agent, script(...steps))).error.message, cause);
  const oneByOne = async () => {
    for (const [steps, cause] of inTurn) await fails('wild', steps, cause);
  };
  await Promise.all([oneByOne(), ...cases.map((each) => fails(...each))]);
  const justUnder = await a.run('wild', script(out(saying('$PAD'), { pad: FRAME - 200, times: 8 })));
  assert.deepEqual([justUnder.state, justUnder.reply.length], ['completed', 8 * (FRAME - 200)]);
});

test("a message past a limit fails its own task, and not the others in the agent's process", async () => {
  const [a] = await mesh();
  const deep = JSON.parse(`${'['.repeat(100)}${']'.repeat(100)}`);
  for (const [step, cause] of [
    [out(saying('$PAD'), { pad: 4 * FRAME }), /limits\.agent_frame/],
    [out(updating(deep)), /limits\.nesting/],
  ]) {
    // It waits for three messages: the other task's session, its prompt, and its cancel.
    const { id } = await a.submit('wild', script(out(saying('>')), { report: 3 }));
    await a.task(id, ({ reply }) => reply === '>');
    assert.match((await a.run('wild', script(step, { report: 1 }))).error.message, cause);
    assert.equal((await a.finished(id)).state, 'completed');
  }
});

test('a flood of questions is cut at 100, and a cancel answers those that are open with "cancelled"', async () => {
  const [a] = await mesh();
  const { id } = await a.submit('wild', script(out(RISKY, { times: 103 }), { report: 104 }));
  const { approvals, denied } = await a.task(id, (task) => task.denied.length === 3);
  assert.deepEqual([approvals.length, denied[0].reason], [100, '100 of its questions are open already']);
  await a.api(`/api/tasks/${id}/cancel`, {});
  const heard = JSON.parse((await a.finished(id)).reply).map(({ method, result }) => method ?? result.outcome.outcome);
  assert.deepEqual(heard, [...Array(3).fill('selected'), 'session/cancel', ...Array(100).fill('cancelled')]);
});

test("the agent's requests get the protocol's own answers", async () => {
  const [a] = await mesh();
  const { id, directory } = await a.run('wild', script());
  const requests = [
    calling('fs/write_text_file', { path: `${directory}/note`, content: 'one\ntwo\n' }),
    calling('fs/read_text_file', { path: `${directory}/note`, line: 2 }),
    calling('fs/read_text_file', { path: `${directory}/missing` }),
    calling('fs/read_text_file', { path: 7 }),
    calling('terminal/create', { command: 'ls' }),
    { ...RISKY, params: { ...RISKY.params, sessionId: 'unknown' } },
  ];
  const steps = requests.map((request, index) => out({ ...request, id: index }));
  const { reply } = await a.run('wild', script(...steps, { report: steps.length }), { continue: id });
  const answers = JSON.parse(reply).sort((first, second) => first.id - second.id);
  assert.deepEqual(
    answers.map(({ result, error }) => error?.code ?? result),
    [{}, { content: 'two\n' }, -32002, -32602, -32601, { outcome: { outcome: 'cancelled' } }],
  );
});

test('a task is not failed by an agent that was leaving as it came, nor run again by one that may have begun', async () => {
  const [a] = await mesh();
  const say = script(out(saying('hi')));
  const first = await a.run('wild', script({ leave: 1 }));
  assert.equal((await a.run('wild', script({ leave: 0 }))).state, 'completed');
  assert.equal((await a.run('wild', say)).reply, 'hi');
  const { id } = await a.run('wild', script({ leave: 0 }));
  assert.match((await a.run('wild', say, { continue: id })).error.message, /exited/);

  // This agent cannot load a conversation, so it is told what was said.
  const { reply, notices } = await a.run('wild', script({ methods: true }), { continue: first.id });
  assert.match(JSON.parse(reply).at(-1).params.prompt[1].text, /no longer hold.*User:\n\[\{"leave":1\}\]/s);
  assert.match(notices[0], /could not load the earlier conversation/);
});

test('a session is resumed where it cannot be loaded, and a mode that the agent took lasts only for its turn', async () => {
  const [a] = await mesh();
  const reckless = out(updating({ sessionUpdate: 'current_mode_update', currentModeId: 'reckless' }));
  const { id } = await a.run('resuming', script(reckless));
  const sent = async (...steps) =>
    JSON.parse((await a.run('resuming', script({ methods: true }, ...steps), { continue: id })).reply)
      .slice(1)
      .map(({ method, params }) => [method.replace('session/', ''), params.modeId].join(' ').trim());
  assert.deepEqual(await sent({ leave: 0 }), ['new', 'prompt', 'set_mode careful', 'prompt']);
  assert.equal((await a.run('resuming', script(), { continue: id })).error.code, 'agent_crashed');
  assert.deepEqual(await sent(), ['resume', 'prompt']);
});

test('a request whose id would come back rounded fails its task, which would otherwise wait for ever', async () => {
  const [a] = await mesh();
  const { error } = await a.run('wild', script(out({ ...calling('made/up', {}), id: 2 ** 53 }), { report: 1 }));
  assert.match(error.message, /id as a string/);
});

test('a follow-up that an exiting agent never read goes to a new process, with or without a sandbox', async () => {
  const [a] = await mesh();
  // The longer prompt does not fit in a pipe.
  for (const [agent, padding] of Object.entries({ wild: 0, bare: 200_000 })) {
    const exit = a.signal(`exit-${agent}`);
    const first = await a.run(agent, script({ doze: exit.path }));
    const { id } = await a.submit(agent, script(out(saying('hé'))) + ' '.repeat(padding), { continue: first.id });
    await a.task(id, ({ state }) => state === 'working');
    exit.raise();
    const { error, reply } = await a.finished(id);
    assert.deepEqual([error, reply], [null, 'hé']);
  }
});

test.run();
