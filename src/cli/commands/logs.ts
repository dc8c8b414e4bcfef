import { createReadStream, existsSync, readFileSync, watchFile } from 'node:fs';
import { MeshError } from '../../base/errors.ts';
import type { Invocation } from '../command.ts';
import { plain, print } from '../terminal.ts';

const linesOf = (log: Buffer): string[] => log.toString().split('\n').slice(0, -1);

/** A full disk can leave half an entry, with the next one on the same line. */
function entriesIn(line: string): unknown[] {
  return line.split(/(?=\{"level":"\w+","time")/).flatMap((entry) => {
    try {
      return [JSON.parse(entry)];
    } catch {
      return [];
    }
  });
}

function follow(path: string, from: number): void {
  let printed = from;
  watchFile(path, { interval: 200 }, ({ size }) => {
    const start = size < printed ? 0 : printed;
    printed = size;
    if (size <= start) return;
    createReadStream(path, { start, end: size - 1, encoding: 'utf8' }).on('data', (text) =>
      process.stdout.write(plain(String(text))),
    );
  });
}

export async function logs(invocation: Invocation<{ lines: string; follow?: boolean }>): Promise<void> {
  const { home, options, json, show } = invocation;
  if (json && options.follow)
    throw new MeshError('bad_request', '--follow prints a JSON object a line already. Leave out --json.');
  if (!existsSync(home.log))
    throw new MeshError('not_found', `No node has run in ${home.directory} yet, so there is no log.`);
  const [log, count] = [readFileSync(home.log), Number(options.lines)];
  const latest = linesOf(log);
  const older = latest.length < count && existsSync(home.olderLog) ? linesOf(readFileSync(home.olderLog)) : [];
  const lines = [...older, ...latest].slice(-count);
  show(json && lines.flatMap(entriesIn), () => print(lines.join('\n')));
  if (options.follow) follow(home.log, log.length);
}
