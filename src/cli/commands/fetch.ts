import { resolve } from 'node:path';
import { setTimeout as pause } from 'node:timers/promises';
import { failureOf, MeshError } from '../../base/errors.ts';
import type { TaskView } from '../../tasks/view.ts';
import type { SlotFile } from '../../workspace/slot-files.ts';
import { taskPath } from '../client.ts';
import { EXIT, type Invocation } from '../command.ts';
import { download, type Outcome } from '../download.ts';
import { some } from '../report.ts';
import { counted, oneLine, print, say, sized } from '../terminal.ts';

// Enough to hide a distant link's round trips behind one another.
const AT_ONCE = 8;
const TRIES_WHILE_CHANGING = 3;
const PROGRESS_EVERY_MS = 1000;
const RETRY_MS = 300;

const TROUBLES: [Outcome, string][] = [
  ['in the way', 'Not copied, as a local file is in the way (use --to DIR)'],
  ['changing', 'Not copied, as the task kept rewriting them (try again)'],
];

export async function fetch({ client, args, options, show }: Invocation<{ to?: string }>): Promise<void> {
  const [name = '', glob = ''] = args;
  const task = await client.get<TaskView>(taskPath(name));
  const directory = resolve(options.to ?? task.workspace ?? '.');
  const received = new Map<string, number>();
  let isWaiting = false;

  async function acrossLinks<T>(work: () => Promise<T>): Promise<T> {
    for (;;) {
      try {
        return await work();
      } catch (error) {
        if (failureOf(error).code !== 'peer_down') throw error;
        if (!isWaiting) say(`Waiting for ${task.node} to come back. What has arrived is kept, also after Ctrl-C.`);
        isWaiting = true;
        await pause(RETRY_MS);
      }
    }
  }
  const list = (): Promise<SlotFile[]> =>
    acrossLinks(() => client.get(`${taskPath(task.id, '/files')}?${new URLSearchParams({ glob })}`));
  const copy = (file: SlotFile): Promise<Outcome> =>
    download(file, directory, {
      open: ({ path, bytes }, offset) =>
        client.open(
          `${taskPath(task.id, '/file')}?${new URLSearchParams({ path, bytes: `${bytes}`, offset: `${offset}` })}`,
        ),
      onBytes(count): void {
        received.set(file.path, count);
        isWaiting = false;
      },
    });

  const matched = await list();
  if (matched.length === 0) {
    throw new MeshError(
      'not_found',
      `That task left no file that matches ${glob}. \`a2a-mesh show ${name}\` lists what it wrote.`,
    );
  }
  const total = matched.reduce((sum, file) => sum + file.bytes, 0);
  const progress = setInterval(() => {
    if (!isWaiting) say(`${sized([...received.values()].reduce((sum, count) => sum + count, 0))} of ${sized(total)}`);
  }, PROGRESS_EVERY_MS).unref();

  const results = new Map<string, { path: string; bytes: number; outcome: Outcome }>();
  for (let [files, tries] = [matched, 1]; files.length > 0; tries++) {
    const queue = files.values();
    const worker = async (): Promise<void> => {
      for (const file of queue)
        results.set(file.path, { path: file.path, bytes: file.bytes, outcome: await acrossLinks(() => copy(file)) });
    };
    await Promise.all(Array.from({ length: AT_ONCE }, worker));
    const isChanging = ({ path }: SlotFile): boolean => results.get(path)?.outcome === 'changing';
    files = tries < TRIES_WHILE_CHANGING && files.some(isChanging) ? (await list()).filter(isChanging) : [];
  }
  clearInterval(progress);

  const files = [...results.values()];
  const those = (outcome: Outcome): typeof files => files.filter((file) => file.outcome === outcome);
  for (const [outcome, words] of TROUBLES.filter(([trouble]) => those(trouble).length > 0)) {
    say(`${words}: ${some(those(outcome).map(({ path }) => oneLine(path))).join(', ')}`);
    process.exitCode = EXIT.failed;
  }
  const copied = those('copied');
  const bytes = copied.reduce((sum, file) => sum + file.bytes, 0);
  const already = those('already here').length > 0 ? ` ${those('already here').length} had come before.` : '';
  show({ directory, files }, () =>
    print(`Copied ${counted(copied.length, 'file')} (${sized(bytes)}) to ${directory}.${already}`),
  );
}
