// Reads what an ACP tool call would do. Every agent words this differently.
import type { ToolCallUpdate } from '@agentclientprotocol/sdk';
import { createTwoFilesPatch, FILE_HEADERS_ONLY } from 'diff';
import { z } from 'zod';
import type { Action } from '../policy/action.ts';

export interface ToolDescription {
  action: Action;
  title: string;
  /** The exact command, or a unified diff. It is the agent's text: escape it for wherever it is shown. */
  detail: string;
}

const text = z.string().optional().catch(undefined);
const inputSchema = z
  .object({ command: text, cwd: text, workdir: text, directory: text, file_path: text, filepath: text, url: text })
  .catch({});

export function describeToolCall(call: ToolCallUpdate): ToolDescription {
  const input = inputSchema.parse(call.rawInput);
  const title = call.title ?? call.name ?? 'an unnamed tool';
  const raw = call.rawInput === undefined ? title : JSON.stringify(call.rawInput, null, 2);
  const diffs = (call.content ?? []).filter((item) => item.type === 'diff');
  const named = [...(call.locations ?? []), ...diffs].map(({ path }) => path);
  const paths = [...new Set([...named, input.file_path ?? input.filepath ?? []].flat())];
  if (call.kind === 'execute') {
    const command = input.command ?? title;
    const cwd = input.cwd ?? input.workdir ?? input.directory;
    return { action: { kind: 'execute', command, cwd }, title, detail: command };
  }
  if (call.kind === 'fetch') return { action: { kind: 'fetch', url: input.url }, title, detail: raw };
  if (call.kind === 'read' || call.kind === 'edit' || call.kind === 'delete') {
    const patches = diffs.map(({ path, oldText, newText }) =>
      createTwoFilesPatch(path, path, oldText ?? '', newText, undefined, undefined, {
        headerOptions: FILE_HEADERS_ONLY,
      }),
    );
    return { action: { kind: call.kind, paths }, title, detail: patches.join('') || raw };
  }
  return { action: { kind: 'other', name: call.name ?? title }, title, detail: raw };
}
