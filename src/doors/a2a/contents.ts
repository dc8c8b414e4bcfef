import { LongText } from '../../net/long-text.ts';
import type { Entry } from '../../tasks/event.ts';
import type { Task } from '../../tasks/task.ts';
import type { Artifact, Contents, Dialect, Message, Part } from './dialect.ts';
import { outlineOf } from './outline.ts';

type FileEntry = Extract<Entry, { type: 'file' }>;

// Anything longer is read from disk again when its turn comes, so that a reply holds one large file at a time.
const HELD_CHARS = 1 << 16;
const LONGEST_DATA_CHARS = 1 << 20;

export const replyArtifact = (text: string | LongText): Artifact => ({
  id: 'reply',
  index: 0,
  name: 'reply',
  part: { text },
});

/** Only an object can be a data part in every dialect. */
function dataIn({ media_type, bytes }: FileEntry): Part | undefined {
  if (media_type !== 'application/json' || !bytes || bytes.length > LONGEST_DATA_CHARS) return undefined;
  try {
    const data: unknown = JSON.parse(Buffer.from(bytes, 'base64').toString());
    // Too deep a value can be read but not written.
    return JSON.stringify(data).startsWith('{') ? { data } : undefined;
  } catch {
    return undefined;
  }
}

function later(text: string | undefined, read: () => string | undefined): string | LongText | undefined {
  return text && text.length > HELD_CHARS ? new LongText(() => [read() ?? '']) : text;
}

const fileAt = (task: Task, seq: number): FileEntry | undefined =>
  [task.entry(seq)].find((entry) => entry?.type === 'file');

export function fileArtifact(task: Task, entry: FileEntry): Artifact {
  const { seq, name, media_type, url } = entry;
  const index = (task.progress.files?.indexOf(seq) ?? 0) + 1;
  const bytes = later(entry.bytes, () => fileAt(task, seq)?.bytes);
  const id = `file-${index}`;
  return { id, index, name: name ?? id, part: dataIn(entry) ?? { file: { name, media_type, bytes, url } } };
}

export function artifactsOf(task: Task): Artifact[] {
  const { replyLength, files = [] } = task.progress;
  const shown = files.flatMap((seq) =>
    [fileAt(task, seq)].flatMap((entry) => (entry ? fileArtifact(task, entry) : [])),
  );
  return replyLength > 0 ? [replyArtifact(task.replyToSend()), ...shown] : shown;
}

/** The caller's latest messages. They are left out unless asked for, since they repeat the prompt. */
export function historyOf(task: Task, length = 0): Message[] | undefined {
  if (length === 0) return undefined;
  const answers = (task.facts.answers ?? []).map(({ id, text }): Message => ({ id, role: 'user', parts: [{ text }] }));
  if (answers.length >= length) return answers.slice(-length);
  const text = later(task.prompt(), () => task.prompt());
  const files = task.attachments().map(({ bytes, ...label }, index) => ({
    file: { ...label, bytes: later(bytes, () => task.attachment(index)?.bytes) },
  }));
  const parts = [{ text: text ?? '' }, ...files];
  return [{ id: task.spec.a2a?.message ?? task.id, role: 'user', parts }, ...answers];
}

/** The whole task, as `dialect` spells it. */
export function wireTask(task: Task, dialect: Dialect, historyLength?: number): object {
  const artifacts = artifactsOf(task);
  const contents: Contents = {
    artifacts: artifacts.length > 0 ? artifacts : undefined,
    history: historyOf(task, historyLength),
  };
  return dialect.task(outlineOf(task, dialect), contents);
}
