// A process tree ends with its first process. For `--keep`, a shell stays behind in the command's place.
import { once } from 'node:events';
import { finished, type Readable } from 'node:stream';
import type { Child } from './child.ts';

// It waits with a builtin, so that it has no process of its own.
const SCRIPT = `mark=$1; shift; printf .; read -r _; "$@" </dev/null; code=$?
printf '\\0%s %03d' "$mark" $code; printf '\\0%s %03d' "$mark" $code >&2
read -r _`;
// Seldom, since each look reads the list of all processes.
const LOOK_EVERY_MS = 30_000;

/** The program and arguments that run `argv`, write `mark` and its exit code to both outputs, and then wait. */
export function lingering(mark: string, argv: string[]): { program: string; args: string[] } {
  return { program: '/bin/sh', args: ['-c', SCRIPT, 'sh', mark, ...argv] };
}

/** Lets the command of a `lingering` child start. What this gives says whether anything that it started still runs. */
export async function begin(child: Child): Promise<() => Promise<boolean>> {
  await Promise.race([once(child.stdout, 'readable'), child.exited]);
  child.stdout.read(1);
  const own = await child.processes();
  child.stdin.write('\n');
  return async () => !(await child.processes()).isSubsetOf(own);
}

/** The shell holds one of the pool's places, so it stays no longer than the jobs that it is there for. */
export function endWithJobs(child: Child, hasJobs: () => Promise<boolean>): void {
  const timer = setInterval(async () => (await hasJobs()) || child.kill(), LOOK_EVERY_MS).unref();
  void child.exited.then(() => clearInterval(timer));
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
    // Unlike 'close', this is also heard from a stream that has ended already.
    finished(stream, () => {
      if (held) onText(held);
      resolve(undefined);
    });
  });
}
