import type { Readable, Writable } from 'node:stream';
import type { AnyMessage, Stream } from '@agentclientprotocol/sdk';
import { type ErrorCode, MeshError } from '../../base/errors.ts';
import { jsonLine } from '../../base/json-line.ts';
import type { Limits } from '../../config/schema.ts';
import type { Reply } from '../../net/calls.ts';
import { shapeOf } from '../../net/json-shape.ts';
import { hasInexactId } from '../../net/request-id.ts';
import { Backlog } from './backlog.ts';
import { Lines } from './lines.ts';

export interface Receiver {
  onUpdate(params: unknown): void;
  onReply(reply: Reply): void;
  /** The end of the last line in a read that was not protocol. */
  onNoise(text: string): void;
  /** A message was past a limit. Says whether a task in that session took the blame. */
  onRefused(sessionId: string, error: MeshError): boolean;
}

const OPEN_BRACE = 0x7b;
const MARK = Buffer.from('"jsonrpc"');
const MOST_QUEUED = 1000;
const NOISE_SHOWN = 200;
// Ample for any log, and little enough that an endless one does not take the node from its other tasks.
const NOISE_BYTES_PER_MS = 2048;
const NOISE_LINE_BYTES = 16;

/** Stops reading for as long as `bytes` of noise are worth. */
export function throttle(stream: Readable, bytes: number): void {
  if (bytes < NOISE_BYTES_PER_MS) return;
  stream.pause();
  setTimeout(() => stream.resume(), bytes / NOISE_BYTES_PER_MS);
}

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
 * requests leave by `send`, and their replies and the session updates go to `receiver`.
 */
export function acpStream(
  { stdin, stdout }: { stdin: Writable; stdout: Readable },
  limits: Pick<Limits, 'agent_frame' | 'nesting'>,
  receiver: Receiver,
): Stream & { send(message: object): void } {
  const backlog = new Backlog(limits.agent_frame);
  const lines = new Lines(limits.agent_frame, (start) =>
    refuse(start, `of over ${limits.agent_frame} bytes (limits.agent_frame)`),
  );
  let toSdk: ReadableStreamDefaultController<AnyMessage>;

  /** A message that names its session fails only that task. Any other may be a reply, so it ends the connection. */
  function refuse(line: Buffer, what: string, code: ErrorCode = 'too_large'): void {
    const error = new MeshError(code, `The agent sent a message ${what}.`);
    const [, sessionId] = /"params": ?\{ ?"sessionId": ?"([^"]*)"/.exec(line.toString('utf8', 0, 4096)) ?? [];
    if (sessionId === undefined || !receiver.onRefused(sessionId, error)) throw error;
  }

  /** Says whether the line was protocol. */
  function deliver(line: Buffer): boolean {
    if (!line.includes(MARK)) return false;
    if (shapeOf(line).nesting > limits.nesting) {
      refuse(line, `nested deeper than ${limits.nesting} levels (limits.nesting)`);
      return true;
    }
    const message = readMessage(line);
    if (!message) return false;
    if (!('method' in message)) receiver.onReply(message);
    else if (message.method === 'session/update') receiver.onUpdate(message.params);
    else if (hasInexactId(message))
      refuse(line, 'with an id past 2^53 - 1. It must send such an id as a string', 'agent_failed');
    else if ('id' in message || message.method === '$/cancel_request') {
      if ('id' in message) backlog.asked(line.length);
      toSdk.enqueue(message);
    }
    return true;
  }

  function read(chunk: Buffer): void {
    const noise: Buffer[] = [];
    for (const line of lines.of(chunk)) if (!deliver(line)) noise.push(line);
    const last = noise.findLast((line) => line.length > 0);
    if (last) receiver.onNoise(`${last.subarray(-NOISE_SHOWN)}\n`);
    if ((toSdk.desiredSize ?? 0) < -MOST_QUEUED) stdout.pause();
    else if (noise.length > 0) throttle(stdout, chunk.length + noise.length * NOISE_LINE_BYTES);
  }

  const readable = new ReadableStream<AnyMessage>({
    start(controller): void {
      toSdk = controller;
      // An agent that exits at once, having written nothing, may be gone by now.
      if (stdout.readableEnded) controller.close();
      stdout.once('end', () => controller.close());
      stdout.on('data', (chunk: Buffer) => {
        try {
          read(chunk);
        } catch (error) {
          stdout.removeAllListeners('data').removeAllListeners('end').destroy();
          controller.error(error);
        }
      });
    },
    pull: () => void stdout.resume(),
    cancel: () => void stdout.removeAllListeners('data').removeAllListeners('end').resume(),
  });

  // One write for each turn of the event loop, since waking the agent costs more than the message.
  let unsent = '';
  const flush = (): void => {
    if (unsent) stdin.write(unsent);
    unsent = '';
  };
  const send = (message: object): void => {
    if (!unsent) setImmediate(flush);
    unsent += jsonLine(message);
  };
  const writable = new WritableStream<AnyMessage>({
    write(answer): void {
      const text = jsonLine(answer);
      // After a cancel, the agent must hear of that before it hears that its questions are closed.
      flush();
      stdin.write(text, backlog.answered(text.length));
    },
  });
  return { readable, writable, send };
}
