// A scripted ACP agent. A prompt that is a JSON array is played as steps; any other prompt is echoed.
// Flags: --load (keeps conversations in HOME), --close, --logged-out, --mute, --models, --stdio-mcp, --one-id.
// With SCRIPTS in its environment, a JSON list of [pattern, steps], the first pattern that a prompt matches decides.
import { execSync, spawn } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { appendFileSync, existsSync, mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { dirname, join, resolve } from 'node:path';
import { createInterface } from 'node:readline';
import { setTimeout as pause } from 'node:timers/promises';

const has = (flag) => process.argv.includes(`--${flag}`);
const instance = randomUUID();
const sessions = new Map();
const replies = new Map();
const send = (message) => process.stdout.write(`${JSON.stringify({ jsonrpc: '2.0', ...message })}\n`);
const update = (session, value) => send({ method: 'session/update', params: { sessionId: session.id, update: value } });
const say = (session, text) =>
  update(session, { sessionUpdate: 'agent_message_chunk', content: { type: 'text', text } });
const historyFile = (id) => join(process.env.HOME, `${id}.json`);

function call(session, method, params) {
  const id = randomUUID();
  send({ id, method, params: { sessionId: session.id, ...params } });
  return new Promise((settle) => replies.set(id, settle));
}

const OPTIONS = [
  { optionId: 'always', name: 'Always', kind: 'allow_always' },
  { optionId: 'yes', name: 'Yes', kind: 'allow_once' },
  { optionId: 'no', name: 'No', kind: 'reject_once' },
];

const steps = {
  say: (session, step) => say(session, step.say.repeat(step.times ?? 1)),
  chunks(session, step) {
    for (let index = 0; index < step.chunks; index++) say(session, `${index},`);
  },
  update: (session, step) => update(session, step.update),
  raw: (_, step) => process.stdout.write(step.raw.repeat(step.times ?? 1)),
  write(session, step) {
    mkdirSync(dirname(resolve(session.cwd, step.write)), { recursive: true });
    writeFileSync(resolve(session.cwd, step.write), step.text);
  },
  shell: (session, step) => say(session, execSync(`(${step.shell}) 2>&1 || true`, { cwd: session.cwd }).toString()),
  daemon: (session, step) =>
    spawn('sh', ['-c', step.daemon], { cwd: session.cwd, detached: true, stdio: 'ignore' }).unref(),
  mark: (_, step) => appendFileSync(step.mark, 'x'),
  async wait(session, step) {
    while (!existsSync(step.wait) && !session.cancelled) await pause(10);
  },
  sleep: (_, step) => pause(step.sleep),
  hang: () => new Promise(() => undefined),
  crash(_, step) {
    console.error(step.crash);
    process.exit(7);
  },
  fail(_, step) {
    throw new Error(step.fail);
  },
  whoami: (session) => say(session, JSON.stringify({ instance, sessions: sessions.size, ...session })),
  async ask(session, step) {
    const toolCall = step.edit
      ? { kind: 'edit', title: step.ask, locations: [{ path: resolve(session.cwd, step.ask) }] }
      : { kind: 'execute', title: step.ask, rawInput: { command: step.ask } };
    const options = step.options ?? OPTIONS;
    const { result } = await call(session, 'session/request_permission', {
      toolCall: { toolCallId: randomUUID(), ...toolCall },
      options,
    });
    say(session, `[${result.outcome.optionId ?? result.outcome.outcome}]`);
  },
  /** Says the result as one line of JSON. `$prompt` in an argument stands for the whole prompt, and `quote` adds a file to `text`. */
  async tool(session, { tool, quote, ...input }) {
    const { callTool } = await import('./mcp-step.mjs');
    if (input.prompt === '$prompt') input.prompt = session.prompt;
    if (quote) input.text += readFileSync(resolve(session.cwd, quote), 'utf8');
    say(session, `${JSON.stringify(await callTool(session.servers[0], tool, input))}\n`);
  },
  async call(session, step) {
    const { error } = await call(session, step.call, { ...step.params, path: resolve(session.cwd, step.params.path) });
    say(session, error ? `[error ${error.code}]` : '[done]');
  },
};

function stepsFor(prompt) {
  if (prompt.startsWith('[')) return JSON.parse(prompt);
  const scripted = JSON.parse(process.env.SCRIPTS ?? '[]').find(([pattern]) => new RegExp(pattern).test(prompt));
  return scripted?.[1] ?? [{ say: `echo: ${prompt}` }];
}

function open(id, { cwd, mcpServers: servers }, history) {
  sessions.set(id, { id, cwd, servers, history, model: 'small' });
  const options = ['small', 'large'].map((value) => ({ value, name: value.toUpperCase() }));
  const model = { id: 'model', name: 'Model', category: 'model', type: 'select', currentValue: 'small', options };
  return { sessionId: id, configOptions: has('models') ? [model] : undefined };
}

const methods = {
  initialize: () => ({
    protocolVersion: 1,
    agentCapabilities: {
      loadSession: has('load'),
      sessionCapabilities: has('close') ? { close: {} } : {},
      mcpCapabilities: { http: !has('stdio-mcp') },
    },
  }),
  'session/new'(params) {
    if (has('logged-out')) throw Object.assign(new Error('Authentication required'), { code: -32000 });
    return open(has('one-id') ? 'the-session' : randomUUID(), params, []);
  },
  'session/load'({ sessionId, ...params }) {
    const reply = open(sessionId, params, JSON.parse(readFileSync(historyFile(sessionId), 'utf8')));
    say(sessions.get(sessionId), 'replayed history');
    return reply;
  },
  'session/set_mode': () => ({}),
  'session/close': ({ sessionId }) => sessions.delete(sessionId) && {},
  'session/cancel': ({ sessionId }) => Object.assign(sessions.get(sessionId), { cancelled: true }),
  'session/set_config_option': ({ sessionId, value }) =>
    Object.assign(sessions.get(sessionId), { model: value }) && { configOptions: [] },
  async 'session/prompt'({ sessionId, prompt: [{ text }] }) {
    const session = sessions.get(sessionId);
    session.prompt = text;
    session.history.push(text.slice(0, 100));
    if (has('load')) writeFileSync(historyFile(sessionId), JSON.stringify(session.history));
    for (const step of stepsFor(text)) {
      if (step.stop) return { stopReason: step.stop };
      await steps[Object.keys(step)[0]](session, step);
      if (session.cancelled) return { stopReason: 'cancelled' };
    }
    return { stopReason: 'end_turn' };
  },
};

createInterface({ input: process.stdin }).on('line', async (line) => {
  const message = JSON.parse(line);
  if (has('mute')) return;
  if (!message.method) return replies.get(message.id)?.(message);
  try {
    const result = await methods[message.method](message.params);
    if (message.id !== undefined) send({ id: message.id, result });
  } catch (error) {
    send({
      id: message.id,
      error: { code: Number.isInteger(error.code) ? error.code : -32603, message: error.message },
    });
  }
});
