import type { Readable, Writable } from 'node:stream';
import type { AnyMessage, Stream } from '@agentclientprotocol/sdk';
import { MeshError } from '../../base/errors.ts';
import type { Limits } from '../../config/schema.ts';
import type { Reply } from '../../net/calls.ts';
import { nestsDeeperThan } from '../../net/http.ts';

const [NEWLINE, OPEN_BRACE] = [0x0a, 0x7b];

/** A banner with no newline of its own comes glued to the front of the next message. */
function readMessage(line: Buffer): AnyMessage | undefined {
  const start = line[0] === OPEN_BRACE ? 0 : line.indexOf('{"jsonrpc"');
  try {
    const message = JSON.parse(line.toString('utf8', Math.max(0, start)));
    return message?.jsonrpc === '2.0' ? message : undefined;
  } catch {
    return undefined;
  }
}

/**
 * An agent's stdio as a stream for the ACP SDK, which answers the agent's requests. Lines that are not protocol are
 * skipped. What every task needs goes past the SDK, which spends a turn of the event loop on each message: our own
 * requests leave by `send`, and their replies and the session updates go to `direct`.
 */
export function acpStream(
  stdio: { stdin: Writable; stdout: Readable },
  limits: Pick<Limits, 'agent_frame' | 'nesting'>,
  direct: { onUpdate(params: unknown): void; onReply(reply: Reply): void },
): Stream & { send(message: object): void } {
  const { stdin, stdout } = stdio;
  const readable = new ReadableStream<AnyMessage>({
    start(controller): void {
      let [pieces, size]: [Buffer[], number] = [[], 0];
      const refuse = (what: string): void => {
        stdout.destroy();
        controller.error(new MeshError('too_large', `The agent sent a message ${what}.`));
      };
      stdout.on('data', (chunk: Buffer) => {
        for (let start = 0; start < chunk.length; ) {
          const end = chunk.indexOf(NEWLINE, start);
          const piece = chunk.subarray(start, end < 0 ? undefined : end);
          size += piece.length;
          if (size > limits.agent_frame) return refuse(`of over ${limits.agent_frame} bytes (limits.agent_frame)`);
          if (end < 0) return void pieces.push(piece);
          const line = pieces.length > 0 ? Buffer.concat([...pieces, piece]) : piece;
          [pieces, size, start] = [[], 0, end + 1];
          if (nestsDeeperThan(line, limits.nesting)) {
            if (!line.includes('"jsonrpc"')) continue;
            return refuse(`nested deeper than ${limits.nesting} levels (limits.nesting)`);
          }
          const message = readMessage(line);
          if (!message) continue;
          if (!('method' in message)) direct.onReply(message);
          else if (message.method === 'session/update') direct.onUpdate(message.params);
          else controller.enqueue(message);
        }
        if ((controller.desiredSize ?? 0) < -1000) stdout.pause();
      });
      stdout.once('end', () => controller.close());
    },
    pull: () => void stdout.resume(),
    cancel: () => void stdout.removeAllListeners('data').removeAllListeners('end').resume(),
  });
  // A dead agent is reported by its exit, which says more than a broken pipe.
  stdin.on('error', () => undefined);
  let unsent = '';
  const flush = (): void => {
    stdin.write(unsent);
    unsent = '';
  };
  const send = (message: object): void => {
    if (!unsent) setImmediate(flush);
    unsent += `${JSON.stringify(message)}\n`;
  };
  return { readable, writable: new WritableStream({ write: send }), send };
}
