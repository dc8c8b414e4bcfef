import { type ErrorCode, MeshError } from './errors.ts';

const decoder = new TextDecoder('utf-8', { fatal: true });

/** Refuses other encodings, where a lenient decoder would change the text without a word. `source` names the bytes. */
export function utf8(bytes: Uint8Array, source: string, code: ErrorCode = 'bad_request'): string {
  try {
    return decoder.decode(bytes);
  } catch {
    throw new MeshError(code, `${source} is not UTF-8 text. Save or send it as UTF-8.`);
  }
}

/** `text` as one word of a shell command. */
export function shellWord(text: string): string {
  return /^[\w@%+:,./-]+$/.test(text) ? text : `'${text.replaceAll("'", "'\\''")}'`;
}
