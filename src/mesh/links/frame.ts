// The binary messages of a link: one byte of kind, four of stream number, then the payload.
import { MeshError } from '../../base/errors.ts';

export const FRAME_BYTES = 64 * 1024;
const HEADER_BYTES = 5;
const KINDS = ['open', 'data', 'end', 'reset', 'credit', 'ack', 'free'] as const;

export interface Frame {
  kind: (typeof KINDS)[number];
  stream: number;
  payload: Buffer;
}

export function encodeFrame({ kind, stream, payload }: Frame): Buffer {
  const bytes = Buffer.allocUnsafe(HEADER_BYTES + payload.length);
  bytes[0] = KINDS.indexOf(kind);
  bytes.writeUInt32BE(stream, 1);
  payload.copy(bytes, HEADER_BYTES);
  return bytes;
}

export function decodeFrame(bytes: Buffer): Frame {
  const kind = KINDS[bytes[0] ?? -1];
  if (!kind || bytes.length < HEADER_BYTES) throw new MeshError('bad_request', 'The peer sent a malformed frame.');
  return { kind, stream: bytes.readUInt32BE(1), payload: bytes.subarray(HEADER_BYTES) };
}

/** The payload of `credit`, which counts bytes, and of `ack`, which counts data frames. */
export function countPayload(count: number): Buffer {
  const payload = Buffer.allocUnsafe(4);
  payload.writeUInt32BE(count);
  return payload;
}
