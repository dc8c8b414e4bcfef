// A caller's files go into the agent's private HOME: any agent can read them there, and no result includes them.
import { isUtf8 } from 'node:buffer';
import { existsSync, mkdirSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import type * as acp from '@agentclientprotocol/sdk';
import { ATTACHMENTS } from '../policy/places.ts';
import type { Attachment } from '../tasks/attachment.ts';
import type { Task } from '../tasks/task.ts';
import { atGuardedPath } from './processes/guarded-directory.ts';
import type { Turn } from './turn.ts';

export interface PlacedFile extends Attachment {
  path: string;
}

// Larger content would fill the model's context or be refused by its API. The agent can still read the file in pieces.
const LONGEST_TEXT_BYTES = 256 * 1024;
const LONGEST_MEDIA_BASE64 = 5 * 1024 * 1024;
// With a number in front, this many characters of any script fit the 255 bytes of a file's name.
const NAME_CHARS = 60;

const folderOf = (task: Task): string => join(ATTACHMENTS, task.id);

/** One harmless path segment that keeps the end of the caller's name, and so its extension. */
function fileNames(files: Attachment[]): string[] {
  const taken = new Set<string>();
  return files.map(({ name = '', media_type = '' }, index) => {
    const given = name.split(/[/\\]/).at(-1) || `file.${/\/(\w{2,4})$/.exec(media_type)?.[1] ?? 'bin'}`;
    const tail = [...given.slice(-2 * NAME_CHARS).replace(/[^\p{L}\p{M}\p{N}._-]/gu, '_')].slice(-NAME_CHARS).join('');
    let safe = tail.replace(/^[.-]/, '_');
    while (taken.has(safe.normalize().toLowerCase())) safe = `${index + 1}-${safe}`;
    taken.add(safe.normalize().toLowerCase());
    return safe;
  });
}

function place(task: Task, home: string): PlacedFile[] {
  const files = task.attachments();
  const names = fileNames(files);
  task.note({ attachedIn: home });
  mkdirSync(home, { recursive: true, mode: 0o700 });
  return files.map((file, index) => {
    const relative = join(folderOf(task), names[index] ?? '');
    atGuardedPath(home, relative, (path) => writeFileSync(path, file.bytes, { encoding: 'base64', flag: 'wx' }));
    return { ...file, path: join(home, relative) };
  });
}

const listOf = (files: PlacedFile[]): string =>
  `These files came with the message:\n${files.map(({ path }) => path).join('\n')}`;

/** Runs the turn with the task's files in place. A command finds them in A2A_MESH_FILES. */
export function withAttachments(
  turn: Turn,
  home: string,
  run: (turn: Turn, files?: PlacedFile[]) => Promise<void>,
): Promise<void> {
  const { task, agent, site } = turn;
  if (!task.spec.attached) return run(turn);
  const files = place(task, home);
  if (agent.mode !== 'command') return run(turn, files);
  const environment = { env: { ...site.launch.env, A2A_MESH_FILES: join(home, folderOf(task)) } };
  return run({
    ...turn,
    prompt: agent.shell ? turn.prompt : `${turn.prompt}\n\n${listOf(files)}`,
    spawn: (what, signal) => turn.spawn({ ...what, ...environment }, signal),
  });
}

function blockOf(file: PlacedFile, takes: acp.PromptCapabilities): acp.ContentBlock[] {
  const { bytes: data, media_type: mimeType = '', path } = file;
  if (data.length > LONGEST_MEDIA_BASE64) return [];
  // These are the kinds of image that models take.
  if (/^image\/(png|jpeg|gif|webp)$/.test(mimeType)) return takes.image ? [{ type: 'image', data, mimeType }] : [];
  if (mimeType.startsWith('audio/')) return takes.audio ? [{ type: 'audio', data, mimeType }] : [];
  const content = Buffer.from(data, 'base64');
  if (!takes.embeddedContext || content.length > LONGEST_TEXT_BYTES || !isUtf8(content)) return [];
  const resource = { uri: pathToFileURL(path).href, mimeType: file.media_type, text: content.toString() };
  return [{ type: 'resource', resource }];
}

function asPlainText(block: acp.ContentBlock): acp.ContentBlock {
  if (block.type !== 'resource' || !('text' in block.resource)) return block;
  return { type: 'text', text: `The content of ${block.resource.uri}:\n${block.resource.text}` };
}

/** What follows the prompt's text: where the files are, and the content of those that the agent takes directly. */
export function attachmentBlocks(files: PlacedFile[], takes: acp.PromptCapabilities = {}): acp.ContentBlock[] {
  if (files.length === 0) return [];
  const blocks = files.flatMap((file) => blockOf(file, takes));
  // Gemini drops the images from a prompt that also has a resource, so beside them a file's text goes as plain text.
  const hasMedia = blocks.some(({ type }) => type !== 'resource');
  return [{ type: 'text', text: listOf(files) }, ...(hasMedia ? blocks.map(asPlainText) : blocks)];
}

/** They stay for as long as their task does, since a later turn may come back to them. */
export function forgetAttachments(task: Task): void {
  const home = task.facts.attachedIn;
  if (home && existsSync(home))
    atGuardedPath(home, folderOf(task), (path) => rmSync(path, { recursive: true, force: true }));
}
