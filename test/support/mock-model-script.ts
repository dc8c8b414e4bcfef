// What the scripted model does next. It keeps no state, because agents also call it for titles and summaries:
// the prompt carries the steps, and the tool results after that prompt say how many have been played.
import { isAbsolute, join } from 'node:path';

export type Step =
  | { write: string; text: string }
  | { read: string }
  | { shell: string }
  /** Codex alone: leaves a command running in a terminal. */
  | { terminal: string }
  /** Writes to the latest of those. */
  | { type: string }
  /** Calls the tool whose name ends so, as in `mesh_delegate`. */
  | { mcp: string; input?: object }
  /** Answers with each match of this pattern in the request, which shows what has reached the model. */
  | { recall: string };
export type Tool = { name: string; namespace?: string; schema?: { properties?: object } };
/** A request, whatever its wire format. `turns` holds the user's texts and the tools' results, in order. */
export type Conversation = { turns: ({ text: string } | { result: string })[]; tools: Tool[] };
export type Move = { text: string } | { tool: string; namespace?: string; input: object };

// Hex, since agents give their own meaning to @, / and quotes in a prompt.
const SCRIPT = /play-([0-9a-f]+)-now/g;
// Codex asks only to leave its own read-only sandbox.
const UNCONFINED = { sandbox_permissions: 'require_escalated', justification: 'It may write.' };

/** A prompt that makes the model take these steps, then answer "Done." and a line for each tool's result. */
export const promptFor = (...steps: Step[]) => `Please play-${Buffer.from(JSON.stringify(steps)).toString('hex')}-now`;

/** Message content is either text or a list of parts. */
export const textOf = (content) =>
  Array.isArray(content) ? content.map((part) => part.text ?? '').join('\n') : content;

export function nextMove({ turns, tools }: Conversation, request: string): Move {
  const scriptIn = (turn) => [...(turn.text ?? '').matchAll(SCRIPT)].at(-1)?.[1];
  const start = turns.findLastIndex(scriptIn);
  if (start < 0 || tools.length === 0) return { text: 'Nothing to play.' };
  const steps = JSON.parse(Buffer.from(scriptIn(turns[start]), 'hex').toString());
  const results = turns.slice(start).flatMap((turn) => ('result' in turn ? [turn.result] : []));
  const step = steps[results.length];
  if (!step) return { text: ['Done.', ...results].join('\n') };
  if ('recall' in step) return { text: ['Done.', ...(request.match(new RegExp(step.recall, 'g')) ?? [])].join('\n') };
  const move = (() => {
    if ('mcp' in step) return callServer(step, [...tools, ...deferredIn(request)]);
    if ('terminal' in step || 'type' in step) return useTerminal(step, tools, results);
    return 'shell' in step ? runCommand(step.shell, tools, UNCONFINED) : useFile(step, tools, turns);
  })();
  return move ?? { text: `No tool for ${JSON.stringify(step)} among ${tools.map((tool) => tool.name)}.` };
}

/** Calls the first tool whose name matches, with those of the candidate arguments that its schema knows. */
function call(tools: Tool[], name: RegExp, candidates: object): Move | undefined {
  const tool = tools.find((offered) => name.test(offered.name));
  const known = Object.entries(candidates).filter(([key]) => key in (tool?.schema?.properties ?? {}));
  return tool && { tool: tool.name, input: Object.fromEntries(known) };
}

/** Claude gives the model only the names of MCP tools, until it searches for them. */
const deferredIn = (request: string): Tool[] => [...request.matchAll(/(?<=\\n)mcp__\w+/g)].map(([name]) => ({ name }));

function callServer({ mcp, input = {} }, tools: Tool[]): Move | undefined {
  const tool = tools.find(({ name, namespace }) => [namespace, name].join('_').replace(/_+/g, '_').endsWith(mcp));
  return tool && { tool: tool.name, namespace: tool.namespace, input };
}

function runCommand(command: string, tools: Tool[], more = {}) {
  const options = { description: 'A scripted command', is_background: false, yield_time_ms: 30_000 };
  return call(tools, /^(bash|run_shell_command|exec_command)$/i, { command, cmd: command, ...options, ...more });
}

function useTerminal(step, tools: Tool[], results: string[]) {
  if ('terminal' in step) return runCommand(step.terminal, tools, { ...UNCONFINED, tty: true, yield_time_ms: 250 });
  const id = results.map((result) => /session ID (\d+)/.exec(result)?.[1]).findLast(Boolean);
  return call(tools, /^write_stdin$/, { session_id: Number(id), chars: step.type, yield_time_ms: 30_000 });
}

function useFile(step, tools: Tool[], turns) {
  const given = step.write ?? step.read;
  // Qwen takes only absolute paths, and tells the model where it works.
  const directory = turns.map((turn) => /working in the directory: (.+)/.exec(turn.text ?? '')?.[1]).findLast(Boolean);
  const path = directory && !isAbsolute(given) ? join(directory, given) : given;
  const input = { filePath: path, file_path: path, content: step.text };
  // Codex has no file tools: it reads with its shell, and takes a patch given to its shell as an edit.
  if ('read' in step) {
    return call(tools, /^read(_file)?$/i, input) ?? runCommand(`cat '${path.replaceAll("'", "'\\''")}'`, tools);
  }
  const added = step.text.replace(/\n$/, '').replace(/^/gm, '+');
  const patch = `apply_patch <<'PATCH'\n*** Begin Patch\n*** Add File: ${path}\n${added}\n*** End Patch\nPATCH`;
  return call(tools, /^write(_file)?$/i, input) ?? runCommand(patch, tools);
}
