import { access, constants } from 'node:fs/promises';
import { join, resolve } from 'node:path';
import { setTimeout as pause } from 'node:timers/promises';
import { getSystemErrorMap } from 'node:util';
import { makeDirectories } from '../../base/directories.ts';
import { failureOf, MeshError, messageOf } from '../../base/errors.ts';
import type { TaskView } from '../../tasks/view.ts';
import type { SlotFile } from '../../workspace/slot-files.ts';
import { taskPath } from '../client.ts';
import { EXIT, type Invocation } from '../command.ts';
import { download, type Outcome } from '../download.ts';
import { PartialFiles } from '../partial-files.ts';
import { some } from '../report.ts';
import { counted, oneLine, print, say, sized } from '../terminal.ts';

// Enough to hide a distant link's round trips behind one another.
const AT_ONCE = 8;
const TRIES_WHILE_CHANGING = 3;
const PROGRESS_EVERY_MS = 1000;
const RETRY_MS = 300;

interface Fetched {
  path: string;
  bytes: number;
  outcome: Outcome | 'failed';
  /** Why it is not here. */
  reason?: string | undefined;
  /** The task wrote to it again while it was being copied. */
  outdated?: true;
}

const REASONS: Partial<Record<Outcome, string>> = {
  'in the way': 'a local file is in the way. Move it, or use --to DIR',
  changing: 'the task kept rewriting it. Try again',
};

/** The system's words without the path, so that files with one trouble share a line. */
const reasonOf = (error: unknown): string =>
  getSystemErrorMap().get((error as NodeJS.ErrnoException).errno ?? 0)?.[1] ?? messageOf(error);

async function prepare(directory: string): Promise<void> {
  try {
    makeDirectories(directory);
    await access(directory, constants.W_OK);
  } catch (error) {
    throw new MeshError('bad_request', `Cannot copy into ${directory} (${reasonOf(error)}). Use another --to DIR.`);
  }
}

function showProgress(text: string): void {
  if (process.stderr.isTTY) process.stderr.write(`${text.padEnd(24)}\r`);
  else say(text);
}

function report({ show }: Invocation, directory: string, files: Fetched[]): void {
  const names = (those: Fetched[]): string => some(those.map(({ path }) => oneLine(path))).join(', ');
  const troubles = Map.groupBy(files, ({ reason = '' }) => reason);
  troubles.delete('');
  const lines = [...troubles].map(([reason, those]) => `Not copied: ${names(those)} (${oneLine(reason)})`);
  for (const line of some(lines)) say(line);
  if (lines.length > 0) process.exitCode = EXIT.failed;
  const outdated = files.filter((file) => file.outdated);
  if (outdated.length > 0) say(`Still being written, so the copy may be only the start: ${names(outdated)}`);
  const copied = files.filter((file) => file.outcome === 'copied');
  const bytes = copied.reduce((sum, file) => sum + file.bytes, 0);
  const here = files.filter((file) => file.outcome === 'already here').length;
  const summary = `Copied ${counted(copied.length, 'file')} (${sized(bytes)}) to ${directory}.`;
  show({ directory, files }, () => print(here > 0 ? `${summary} Already here: ${here}.` : summary));
}

export async function fetch(invocation: Invocation<{ to?: string }>): Promise<void> {
  const { client, args, options } = invocation;
  const [name = '', glob = ''] = args;
  const task = await client.get<TaskView>(taskPath(name));
  const directory = resolve(options.to ?? task.workspace ?? '.');
  const parts = new PartialFiles();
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
  const list = (): Promise<SlotFile[]> => client.get(`${taskPath(task.id, '/files')}?${new URLSearchParams({ glob })}`);

  /** One file that cannot be had does not stop the rest. */
  async function copy(file: SlotFile): Promise<Fetched> {
    const { path, bytes } = file;
    const open = (offset: number): ReturnType<typeof client.open> =>
      client.open(
        `${taskPath(task.id, '/file')}?${new URLSearchParams({ path, bytes: `${bytes}`, offset: `${offset}` })}`,
      );
    const onBytes = (count: number): void => {
      received.set(path, count);
      isWaiting = false;
    };
    try {
      const outcome = await acrossLinks(() => download(file, join(directory, path), parts, { open, onBytes }));
      onBytes(bytes);
      return { path, bytes, outcome, reason: REASONS[outcome] };
    } catch (error) {
      if (failureOf(error).code === 'node_down') throw error;
      return { path, bytes, outcome: 'failed', reason: reasonOf(error) };
    }
  }

  const matched = await acrossLinks(list);
  if (matched.length === 0) {
    const passedOver = 'Links, mounts and files that a later task has changed are passed over';
    const next = `\`a2a-mesh show ${name}\` lists what it wrote`;
    throw new MeshError('not_found', `That task left no file that matches ${glob}. ${passedOver}. ${next}.`);
  }
  await prepare(directory);
  const total = matched.reduce((sum, file) => sum + file.bytes, 0);
  const progress = setInterval(() => {
    const sum = received.values().reduce((soFar, count) => soFar + count, 0);
    if (!isWaiting) showProgress(`${sized(sum)} of ${sized(total)}`);
  }, PROGRESS_EVERY_MS).unref();

  const results = new Map<string, Fetched>();
  const versions = new Map<string, number>();
  for (let [files, tries] = [matched, 1]; files.length > 0; tries++) {
    const queue = files.values();
    const worker = async (): Promise<void> => {
      for (const file of queue) {
        versions.set(file.path, file.modified);
        results.set(file.path, await copy(file));
      }
    };
    await Promise.all(Array.from({ length: AT_ONCE }, worker));
    const isChanging = ({ path }: SlotFile): boolean => results.get(path)?.outcome === 'changing';
    files = tries < TRIES_WHILE_CHANGING && files.some(isChanging) ? (await acrossLinks(list)).filter(isChanging) : [];
  }
  clearInterval(progress);
  await parts.tidy();

  // Half a checkpoint passes the same check as a log that has grown, so the user is told of both.
  for (const { path, modified } of await list().catch(() => [])) {
    const result = results.get(path);
    if (result?.outcome === 'copied' && modified !== versions.get(path)) result.outdated = true;
  }
  report(invocation, directory, [...results.values()]);
}
