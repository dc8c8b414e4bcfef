// A process tree ends with its first process. For `--keep`, a shell stays behind in the command's place.
import type { Readable } from 'node:stream';

const SCRIPT = `mark=$1; shift; "$@"; code=$?
printf '\\0%s %03d' "$mark" $code; printf '\\0%s %03d' "$mark" $code >&2
while sleep 86400; do :; done`;

/** The program and arguments that run `argv`, write `mark` and its exit code to both outputs, and then wait. */
export function lingering(mark: string, argv: string[]): { program: string; args: string[] } {
  return { program: '/bin/sh', args: ['-c', SCRIPT, 'sh', mark, ...argv] };
}

/** Passes on text until the stream ends, or until `mark`: then it gives the exit code, and drops whatever follows. */
export function readUntilMark(
  stream: Readable,
  mark: string | undefined,
  onText: (text: string) => void,
): Promise<number | undefined> {
  const opening = `\0${mark} `;
  let held = '';
  return new Promise((resolve) => {
    const read = (chunk: string): void => {
      const text = held + chunk;
      const whole = text.indexOf(opening);
      const last = text.lastIndexOf('\0');
      // A read may end in the middle of the mark.
      const start = whole >= 0 ? whole : last >= 0 && opening.startsWith(text.slice(last)) ? last : text.length;
      if (start > 0) onText(text.slice(0, start));
      held = text.slice(start);
      if (held.length < opening.length + 3) return;
      stream.off('data', read).resume();
      resolve(Number(held.slice(opening.length, opening.length + 3)));
      held = '';
    };
    stream.setEncoding('utf8').on('data', mark === undefined ? onText : read);
    stream.once('close', () => {
      if (held) onText(held);
      resolve(undefined);
    });
  });
}
