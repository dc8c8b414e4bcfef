// An ACP agent that does as it is told, however wrong. A prompt is a JSON list of steps, after which it ends its turn.
// In what it writes, "$SESSION" is its session, "$ID" the prompt's id and "$N" a count.
// REPLIES in its environment is a JSON object of methods, with the text of the result to give for each.
import { once } from 'node:events';
import { closeSync, existsSync } from 'node:fs';
import { createInterface } from 'node:readline';

const input = createInterface({ input: process.stdin });
const fixed = JSON.parse(process.env.REPLIES ?? '{}');
const heard = [];
let [sessions, count] = [0, 0];

const write = (bytes) => process.stdout.write(bytes) || once(process.stdout, 'drain');
const reply = (id, result) => write(`{"jsonrpc":"2.0","id":${id},"result":${result}}\n`);

const steps = {
  /** `pad` letters take the place of "$PAD". `encoding: 'latin1'` writes bytes that are not UTF-8. */
  async out({ out, times = 1, pad = 0, encoding = 'utf8' }, { id, sessionId }) {
    const text = out.replaceAll('$SESSION', sessionId).replaceAll('"$ID"', id).replaceAll('$PAD', 'x'.repeat(pad));
    for (let time = 0; time < times; time++) {
      await write(Buffer.from(text.replaceAll('$N', ++count), encoding));
    }
  },
  /** Waits until that many messages have come since the prompt, and says them. */
  async report({ report }, turn) {
    while (heard.length < turn.heardBefore + report) await once(input, 'line');
    const text = JSON.stringify(heard.slice(turn.heardBefore));
    const update = { sessionUpdate: 'agent_message_chunk', content: { type: 'text', text } };
    const params = { sessionId: turn.sessionId, update };
    await write(`${JSON.stringify({ jsonrpc: '2.0', method: 'session/update', params })}\n`);
  },
  /** Says the methods that it has been sent. */
  methods: (_, turn) => steps.report({ report: 0 }, { ...turn, heardBefore: 0 }),
  deaf: () => input.pause(),
  close: () => closeSync(1) || new Promise(() => {}),
  /** It exits with this code at the next message, as one does that is already on its way out. */
  leave: ({ leave }) => input.prependListener('line', () => process.exit(leave)),
  /** After its turn it reads nothing more, and exits once this file is there. */
  doze: ({ doze }) =>
    void setImmediate(() => {
      while (!existsSync(doze)) Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 10);
      process.exit();
    }),
};

input.on('line', async (line) => {
  const message = JSON.parse(line);
  const { id, method, params } = message;
  heard.push(message);
  if (!method || id === undefined) return;
  if (method in fixed) return reply(id, fixed[method].replaceAll('$N', ++sessions));
  if (method === 'initialize') return reply(id, '{"protocolVersion":1}');
  if (method !== 'session/prompt') return reply(id, `{"sessionId":"${process.pid}-${++sessions}"}`);
  const turn = { id, sessionId: params.sessionId, heardBefore: heard.length };
  for (const step of JSON.parse(params.prompt[0].text)) await steps[Object.keys(step)[0]](step, turn);
  await reply(id, '{"stopReason":"end_turn"}');
});
