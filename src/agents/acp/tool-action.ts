// Reads what an ACP tool call would do. Every agent words this differently.
import { basename } from 'node:path';
import type { Diff, ToolCallUpdate } from '@agentclientprotocol/sdk';
import { FILE_HEADERS_ONLY, formatPatch, structuredPatch } from 'diff';
import { parse, type WordPart } from 'unbash';
import * as z from 'zod';
import { shellWord } from '../../base/text.ts';
import { MESH_SERVER, MESH_TOOLS } from '../../config/mesh-tools.ts';
import { type Action, MAX_COMMAND } from '../../policy/action.ts';

export interface ToolDescription {
  action: Action;
  title: string;
  /** The exact command, or a unified diff. It is the agent's text: escape it for wherever it is shown. */
  detail: string;
}

const maybe = <T>(schema: z.ZodType<T>) => schema.optional().catch(undefined);
const text = maybe(z.string());
const inputSchema = z
  .object({
    command: maybe(z.union([z.string(), z.array(z.string()).transform((argv) => argv.map(shellWord).join(' '))])),
    ...{ cwd: text, workdir: text, directory: text, directories: maybe(z.array(z.string())), parentDir: text },
    ...{ file_path: text, filepath: text, filePath: text, notebook_path: text, path: text },
    ...{ url: text, server: text, tool: text, replace_all: maybe(z.boolean()), replaceAll: maybe(z.boolean()) },
  })
  .catch({});
type Input = z.output<typeof inputSchema>;
const metaSchema = z
  .object({
    toolName: text,
    is_mcp_tool_call: maybe(z.boolean()),
    'gemini-cli': maybe(z.object({ mcp: z.object({ server_name: z.string(), tool_name: z.string() }) })),
  })
  .catch({});
type Meta = z.output<typeof metaSchema>;
/** opencode gives no server, only a title of `SERVER_TOOL`. */
const INERT_NAMES = ['todowrite', ...MESH_TOOLS.map((tool) => `${MESH_SERVER}_${tool}`)];
const record = z.record(z.string(), z.unknown());

/**
 * Lays an update, or a permission request, over what is known of a call. Input and locations are kept where the
 * update has none: opencode's requests leave out the file to read and the directory to run in.
 */
export function mergeToolCall(known: ToolCallUpdate | undefined, update: ToolCallUpdate): ToolCallUpdate {
  const given = Object.entries(update).filter(
    ([key, value]) => value != null && !(key === 'locations' && !update.locations?.length),
  );
  const [before, after] = [known?.rawInput, update.rawInput].map((input) => record.safeParse(input).data);
  const input = before && after ? { rawInput: { ...before, ...after } } : {};
  return { ...known, ...Object.fromEntries(given), ...input, toolCallId: update.toolCallId };
}

export function describeToolCall(call: ToolCallUpdate): ToolDescription {
  const title = call.title ?? call.name ?? 'an unnamed tool';
  const input = inputSchema.parse(call.rawInput);
  const whole = call.rawInput == null ? undefined : JSON.stringify(call.rawInput);
  const fallback = [title, whole, ...textsOf(call)].filter(Boolean).join('\n');
  const action = actionOf(call, title, input, whole);
  if (action.kind === 'execute') {
    const where = action.cwd ? ` [in ${action.cwd}]` : '';
    return {
      action,
      title: (title.includes(action.command) ? action.command : title) + where,
      detail: typedIn(input.command)?.line ?? (action.doubt ? fallback : action.command),
    };
  }
  const diffs = diffsOf(call);
  if (!('paths' in action) || diffs.length === 0) return { action, title, detail: fallback };
  const shown = new Set(diffs.map(({ path }) => path));
  const notes = [
    ...action.paths.filter((path) => !shown.has(path)).map((path) => `Also changes or moves ${path}\n`),
    ...(input.replace_all || input.replaceAll ? ['Replaces every occurrence\n'] : []),
  ];
  // Codex calls every patch "Edit files".
  const named = action.paths.some((path) => title.includes(basename(path)))
    ? title
    : `${title}: ${action.paths.join(', ')}`;
  return { action, title: named, detail: [...notes, ...diffs.map(unified)].join('') };
}

function actionOf(call: ToolCallUpdate, title: string, input: Input, whole: string | undefined): Action {
  const meta = metaSchema.parse(call._meta);
  const name = call.name ?? meta.toolName ?? title;
  const tool = { kind: 'other', name, input: whole } as const;
  const served = servedBy(call.name ?? meta.toolName, meta, input);
  if (served) return { ...tool, name: served.join('_'), inert: isMeshTool(...served) };

  const diffs = diffsOf(call);
  const given = [input.file_path, input.filepath, input.filePath, input.notebook_path, input.path];
  const paths = [
    ...new Set(
      [...(call.locations ?? []), ...diffs].map(({ path }) => path).concat(given.filter((path) => path !== undefined)),
    ),
  ];
  switch (call.kind) {
    case 'execute':
      return commandOf(call, title, input);
    case 'search':
      return { kind: 'read', paths: paths.length > 0 ? paths : ['.'] };
    case 'read':
    case 'delete':
      return { kind: call.kind, paths };
    case 'move':
      return { kind: 'edit', paths, removed: paths };
    case 'edit':
      return { kind: 'edit', paths, removed: diffs.filter(isDeletion).map(({ path }) => path) };
    case 'fetch': {
      // Gemini names its URLs only in the title.
      const [only, second] = title.split(/[\s"]+/).filter((word) => word.includes('://'));
      return { kind: 'fetch', url: input.url ?? (only && !second ? only : `several or no URLs: ${title}`) };
    }
    case 'think':
      return { ...tool, inert: true };
    case 'switch_mode':
      return { ...tool, doubt: "changes the agent's own mode, which may stop it asking" };
    default:
      return outsideDirectory(call, title, input) ?? { ...tool, inert: INERT_NAMES.includes(name) };
  }
}

/** The MCP server and tool, from what the agent says of a call. A title will not do: a model writes some of those. */
function servedBy(name: string | undefined, meta: Meta, input: Input): [string, string] | undefined {
  if (meta.is_mcp_tool_call) return [`${input.server}`, `${input.tool}`];
  const gemini = meta['gemini-cli']?.mcp;
  if (gemini) return [gemini.server_name, gemini.tool_name];
  const [, server, tool] = /^mcp__(.+?)__(.+)$/s.exec(name ?? '') ?? [];
  return server && tool ? [server, tool] : undefined;
}

/** These need no approval, since the node judges each delegation itself. */
const isMeshTool = (server: string, tool: string) => server === MESH_SERVER && MESH_TOOLS.some((own) => own === tool);

/** opencode asks about leaving its directory, and then about the call. An MCP tool's arguments cannot set a title. */
function outsideDirectory(call: ToolCallUpdate, title: string, input: Input): Action | undefined {
  const { command, directories, filepath, parentDir } = input;
  if (!call.locations?.length) return undefined;
  if (filepath && title === parentDir) return { kind: 'read', paths: [filepath] };
  if (!directories || title !== command) return undefined;
  // A directory that the command does not lead to is the one in which it runs.
  const unnamed = /\.\.|[~$]/.test(command) ? undefined : directories.find((path) => !command.includes(path));
  return { kind: 'execute', command, cwd: input.workdir ?? unnamed };
}

function commandOf(call: ToolCallUpdate, title: string, input: Input): Action {
  if (input.command !== undefined) {
    const cwd = input.workdir ?? input.directory ?? input.cwd;
    const typed = typedIn(input.command);
    if (typed) return { ...typing(typed), cwd };
    return { kind: 'execute', command: title.startsWith(input.command) ? input.command : scriptIn(input.command), cwd };
  }
  // Gemini sends no input. Its title is the command, and "[in DIR] (why)" comes as content or ends the title.
  const [note] = textsOf(call);
  const [command = '', ...places] = (note ? `${title} ${note}` : title).split(
    / (?=\[(?:in|current working directory) )/,
  );
  const [decoration, cwd, rest = ''] =
    /^\[(?:in ([^\]]*)|current working directory [^\]]*)\]( \(.*\))?(?: \[background\])?$/s.exec(places[0] ?? '') ?? [];
  if (decoration && places.length === 1 && !rest.includes('] (') && (!note || command === title)) {
    return { kind: 'execute', command, cwd };
  }
  return { kind: 'execute', command: title, doubt: 'does not say clearly what it runs, or where' };
}

/**
 * Codex sends the whole command line of its shell, and rules are written for the script in it. The model can choose
 * the shell, so any but the system's bash or zsh stays in view, to be judged as a program.
 */
function scriptIn(command: string): string {
  const [, argument] = /^(?:\/usr)?\/bin\/(?:bash|zsh) -l?c (.+)$/s.exec(command) ?? [];
  const script = literalWord(argument);
  return script === undefined || /^[-+]/.test(script) ? command : script;
}

interface Typed {
  line: string;
  /** Undefined if it cannot be read from the line. */
  keys: string | undefined;
}

/** Codex words its input to a running program as a command line. */
function typedIn(line = ''): Typed | undefined {
  const [, argument] = /^write_stdin --session-id \d+ (.+)$/s.exec(line) ?? [];
  return argument === undefined ? undefined : { line, keys: literalWord(argument) };
}

/**
 * The program may be a shell, so what is typed is judged as commands too. Only whole lines can be: a later write
 * would finish the rest, and a key such as Tab or Backspace would rewrite them. A last Ctrl-C or Ctrl-D is harmless.
 */
function typing({ line, keys }: Typed): Extract<Action, { kind: 'execute' }> {
  // biome-ignore lint/suspicious/noControlCharactersInRegex: these are the keys
  const lines = keys?.replace(/[\x03\x04]$/, '');
  const isWhole = lines !== undefined && /^$|(?<!\\)\n$/.test(lines) && !/[^\P{Cc}\n]/u.test(lines);
  const doubt = isWhole ? undefined : 'types part of a line, or control keys, into a running program';
  return { kind: 'execute', command: `${line}\n${lines ?? ''}`, doubt };
}

/** What a shell makes of `argument`, if it is one word with nothing to expand. */
function literalWord(argument: string | undefined): string | undefined {
  if (!argument || argument.length > MAX_COMMAND) return undefined;
  const { commands, errors } = parse(`: ${argument}`);
  const only = commands[0]?.command;
  const [word] = only?.type === 'Command' ? only.suffix : [];
  const isWhole = !errors?.length && word?.type === 'Word' && word.text === argument;
  return isWhole && (word.parts ?? []).every(isLiteral) ? word.value : undefined;
}

const isLiteral = (part: WordPart): boolean =>
  part.type === 'DoubleQuoted' ? part.parts.every(isLiteral) : part.type === 'Literal' || part.type === 'SingleQuoted';

const diffsOf = (call: ToolCallUpdate) => (call.content ?? []).filter((item) => item.type === 'diff');
const isDeletion = (diff: Diff) => diff._meta?.kind === 'delete';

function textsOf(call: ToolCallUpdate): string[] {
  return (call.content ?? []).flatMap((item) =>
    item.type === 'content' && item.content.type === 'text' ? item.content.text : [],
  );
}

function unified(diff: Diff): string {
  const { path, oldText, newText } = diff;
  const [from, to] = [oldText == null ? '/dev/null' : path, isDeletion(diff) ? '/dev/null' : path];
  // The shortest diff takes quadratic time, so past these limits all of both texts is shown.
  const patch = structuredPatch(from, to, oldText ?? '', newText, undefined, undefined, {
    context: 3,
    maxEditLength: 1000,
    timeout: 500,
  });
  if (patch) return formatPatch(patch, FILE_HEADERS_ONLY);
  const [removed, added] = [marked('-', oldText ?? ''), marked('+', newText)];
  const range = (lines: string[]) => `${Math.min(lines.length, 1)},${lines.length}`;
  return `--- ${from}\n+++ ${to}\n@@ -${range(removed)} +${range(added)} @@\n${removed.join('')}${added.join('')}`;
}

function marked(sign: string, content: string): string[] {
  const lines = content.match(/[^\n]*\n|[^\n]+/g) ?? [];
  return lines.map((line) => sign + (line.endsWith('\n') ? line : `${line}\n\\ No newline at end of file\n`));
}
