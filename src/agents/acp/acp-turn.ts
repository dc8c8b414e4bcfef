import { setTimeout as pause } from 'node:timers/promises';
import { type ErrorCode, MeshError } from '../../base/errors.ts';
import { attachmentBlocks, type PlacedFile } from '../attachments.ts';
import type { Running } from '../processes/warm.ts';
import { findAutoloads, workspaceInstructions } from '../processes/workspace-settings.ts';
import { LONGEST_TIMER_MS, orAbort, type Turn } from '../turn.ts';
import { TurnListener } from './acp-listener.ts';
import type { AcpProcess } from './acp-process.ts';
import { setModel } from './models.ts';
import type { Session } from './sessions.ts';

// Real agents stop within 60 ms. The wait lets them save the conversation before their process is ended.
const CANCEL_GRACE_MS = 1000;

const CUT_SHORT: Record<string, [ErrorCode, string]> = {
  max_tokens: ['token_limit', 'reached its token limit before it finished'],
  max_turn_requests: ['call_limit', 'reached its limit of model calls before it finished'],
  refusal: ['agent_refused', 'refused to go on'],
  cancelled: ['agent_failed', 'stopped before it finished'],
};

/** Sends the prompt to a warm ACP agent, in the conversation's session. */
export async function runPrompt(turn: Turn, files: PlacedFile[] = []): Promise<void> {
  const { task, agent, site, warm, desk, control } = turn;
  const { signal } = control;
  let silence: NodeJS.Timeout | undefined;
  const listener = new TurnListener(turn, () => silence?.refresh());
  const onSilence = (): void => {
    if (listener.calls.size > 0 || desk.waiting || !warm.spawned) return void silence?.refresh();
    const limit = `${agent.idle_timeout / 1000} s (agents.${agent.name}.idle_timeout)`;
    control.abort(new MeshError('timeout', `${agent.name} was silent for ${limit}, so it was stopped.`));
  };
  silence = setTimeout(onSilence, Math.min(agent.idle_timeout, LONGEST_TIMER_MS));
  try {
    const { process, sessions } = await orAbort(connect(turn), signal);
    const session = await orAbort(sessions.open(turn), signal);
    session.onClose = site.tidy;
    task.jot({ session: session.id });
    try {
      const model = task.spec.model ?? agent.model;
      if (model) await orAbort(setModel(process, session.id, session.models, model), signal);
      turn.report.model = session.models.current;
      const before = site.exclusive && !task.spec.keep ? await process.child.processes() : undefined;
      process.listeners.set(session.id, listener);
      await prompt(turn, process, session, files).finally(() => before && process.child.endLeftovers(before));
    } finally {
      process.listeners.delete(session.id);
      sessions.park(session);
    }
  } finally {
    clearTimeout(silence);
    silence = undefined;
    if (signal.aborted) await warm.retire();
  }
}

async function connect(turn: Turn): Promise<Running> {
  const { task, agent, site, warm } = turn;
  const found = findAutoloads(agent.preset, site.boundary, turn.cwd);
  const shown = found.find((autoload) => autoload.shown);
  const ownIndex = Boolean(task.spec.tree);
  // Each task gets a new git index, in which hidden files are marked as the process starts.
  const afresh = ownIndex && found.length > 0 && !shown;
  const identities = found.map(({ identity }) => identity);
  if (!warm.shieldFrom(identities, afresh)) {
    await warm.retire();
    throw new MeshError(
      'agent_failed',
      `${found[0]?.path} appeared while ${agent.name} was busy, and only a new process can be kept from it. Run the task again.`,
    );
  }
  if (shown && agent.preset?.distrust === 'what it sees') {
    const text = `${agent.name} has no mesh tools here: it starts MCP servers only if it may also load ${shown.path}.`;
    turn.output.event({ type: 'notice', text });
  }
  const launch = { command: agent.command, args: agent.args, cwd: site.boundary, autoloads: { found, ownIndex } };
  return warm.connect(agent, turn.limits, (stop) => turn.spawn(launch, stop));
}

async function prompt(turn: Turn, process: AcpProcess, session: Session, files: PlacedFile[]): Promise<void> {
  const { task, agent, desk, control } = turn;
  await turn.committed;
  control.signal.throwIfAborted();
  const text =
    (session.id === turn.session
      ? ''
      : workspaceInstructions(agent.preset, turn.site.root, turn.cwd, turn.warm.shielded)) + turn.prompt;
  if (text !== turn.prompt) turn.output.event({ type: 'prompt', prompt: turn.secrets.mask(text) });
  const ids = task.spec.a2a;
  const prompting = process.request('session/prompt', {
    sessionId: session.id,
    prompt: [{ type: 'text', text }, ...attachmentBlocks(files, process.capabilities.promptCapabilities)],
    _meta: ids && { a2a: { taskId: ids.task ?? task.id, contextId: task.spec.context, messageId: ids.message } },
  });
  const reply = await orAbort(prompting, control.signal).catch(async (error) => {
    if (!control.signal.aborted) throw error;
    process.cancel(session.id);
    await Promise.race([prompting.catch(() => undefined), pause(CANCEL_GRACE_MS)]);
    throw error;
  });
  const tokens = (reply as { usage?: { totalTokens?: unknown } } | null)?.usage?.totalTokens;
  if (typeof tokens === 'number') turn.report.usage = { ...turn.report.usage, tokens };
  if (reply?.stopReason === 'end_turn') return;
  if (reply?.stopReason === 'cancelled' && desk.lastDenial) {
    throw new MeshError('denied', `${agent.name} stopped when a request was refused: ${desk.lastDenial}.`);
  }
  const [code = 'agent_failed', why = 'stopped for no known reason'] = CUT_SHORT[reply?.stopReason] ?? [];
  throw new MeshError(code, `${agent.name} ${why}.`);
}
