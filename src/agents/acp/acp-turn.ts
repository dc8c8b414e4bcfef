import { setTimeout as pause } from 'node:timers/promises';
import type { ContentBlock, PromptResponse } from '@agentclientprotocol/sdk';
import { type ErrorCode, failureOf, MeshError } from '../../base/errors.ts';
import { attachmentBlocks, type PlacedFile } from '../attachments.ts';
import type { Running } from '../processes/warm.ts';
import { findAutoloads, workspaceInstructions } from '../processes/workspace-settings.ts';
import { LONGEST_TIMER_MS, orAbort, type Turn } from '../turn.ts';
import { TurnListener, tokenCount } from './acp-listener.ts';
import type { AcpProcess } from './acp-process.ts';
import { setModel } from './models.ts';
import type { Session } from './sessions.ts';

// Real agents stop within 60 ms. The wait lets them save the conversation before their process is ended.
const CANCEL_GRACE_MS = 1000;
const PRINTED_SHOWN = 300;

const CUT_SHORT = new Map<unknown, [ErrorCode, string]>([
  ['max_tokens', ['token_limit', 'reached its token limit before it finished']],
  ['max_turn_requests', ['call_limit', 'reached its limit of model calls before it finished']],
  ['refusal', ['agent_refused', 'refused to go on']],
  ['cancelled', ['agent_failed', 'stopped before it finished']],
]);

/** Sends the prompt to a warm ACP agent, in the conversation's session. */
export async function runPrompt(turn: Turn, files: PlacedFile[] = []): Promise<void> {
  const { warm, control } = turn;
  const wasWarm = warm.spawned;
  let attempt = new Attempt(turn, files);
  try {
    await attempt.run();
  } catch (error) {
    // A warm process may be on its way out as a task comes. One that has read of the prompt may have begun on it.
    if (!wasWarm || failureOf(error).code !== 'agent_crashed' || attempt.prompted) throw error;
    attempt = new Attempt(turn, files);
    await attempt.run();
  } finally {
    if (control.signal.aborted) await warm.retire();
    if (!attempt.parked) turn.site.tidy?.();
  }
}

/** One try at a turn, in one process. */
class Attempt {
  /** Its session lives on, and will tidy the directory. */
  parked = false;
  prompted = false;
  readonly #listener: TurnListener;
  #silence: NodeJS.Timeout | undefined;

  constructor(
    private readonly turn: Turn,
    private readonly files: PlacedFile[],
  ) {
    this.#listener = new TurnListener(turn, () => this.#silence?.refresh());
  }

  async run(): Promise<void> {
    const { task, agent, site, control, report } = this.turn;
    const { signal } = control;
    this.#silence = setTimeout(() => this.#onSilence(), Math.min(agent.idle_timeout, LONGEST_TIMER_MS));
    try {
      const { process, sessions } = await orAbort(connect(this.turn), signal);
      const session = await orAbort(sessions.open(this.turn), signal);
      try {
        const model = task.spec.model ?? agent.model;
        if (model) await orAbort(setModel(process, session.id, session.models, model), signal);
        const before = site.exclusive && !task.spec.keep ? await process.child.processes() : undefined;
        process.listeners.set(session.id, this.#listener);
        await this.#prompt(process, session).finally(
          () => before && !signal.aborted && process.child.endLeftovers(before),
        );
      } finally {
        process.listeners.delete(session.id);
        session.onClose = site.tidy;
        this.parked = process.alive;
        if (this.parked) sessions.park(session, this.#listener.changed);
        if (this.prompted) report.model = session.models.current;
      }
    } finally {
      clearTimeout(this.#silence);
      this.#silence = undefined;
      await this.#listener.close();
    }
  }

  #onSilence(): void {
    const { agent, desk, warm, control } = this.turn;
    if (this.#listener.calls.anyOpen || desk.waiting || !warm.spawned) return void this.#silence?.refresh();
    const limit = `${agent.idle_timeout / 1000} s (agents.${agent.name}.idle_timeout)`;
    const printed = warm.printed.trim().slice(-PRINTED_SHOWN);
    const clue = printed && ` It last printed: ${printed}`;
    control.abort(new MeshError('timeout', `${agent.name} was silent for ${limit}, so it was stopped.${clue}`));
  }

  async #prompt(process: AcpProcess, session: Session): Promise<void> {
    const { task, control, committed } = this.turn;
    await committed;
    control.signal.throwIfAborted();
    const prompt = [
      ...textBlocks(this.turn, session),
      ...attachmentBlocks(this.files, process.capabilities.promptCapabilities),
    ];
    // Until it has had a prompt, this session must not take the place of the one that holds the conversation.
    task.jot({ session: session.id });
    session.isNew = false;
    this.prompted = true;
    const ids = task.spec.a2a;
    const sentBefore = process.child.sent;
    const prompting = process.request('session/prompt', {
      sessionId: session.id,
      prompt,
      _meta: ids && { a2a: { taskId: ids.task ?? task.id, contextId: task.spec.context, messageId: ids.message } },
    });
    const reply = await orAbort(prompting, control.signal).catch(async (error) => {
      if (process.child.mostRead <= sentBefore) {
        this.prompted = false;
        task.jot({ session: this.turn.session });
      }
      if (!control.signal.aborted) throw error;
      process.cancel(session.id);
      await Promise.race([prompting.catch(() => undefined), pause(CANCEL_GRACE_MS)]);
      throw error;
    });
    checkReply(this.turn, reply);
  }
}

async function connect(turn: Turn): Promise<Running> {
  const { task, agent, site, warm } = turn;
  const found = findAutoloads(agent.preset, site.boundary, turn.cwd);
  const shown = found.find((autoload) => autoload.shown);
  if (!warm.shieldFrom(found.map(({ identity }) => identity))) {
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
  const launch = { command: agent.command, args: agent.args, cwd: site.boundary, autoloads: found, countsInput: true };
  const running = await warm.connect(agent, turn.limits, (stop) => turn.spawn(launch, stop));
  // Only in a repository that the node made, and it makes a new one for each task.
  if (task.spec.tree && found.length > 0) await turn.skipHidden(found);
  return running;
}

/** The prompt, and for a new session what it would otherwise not know. */
function textBlocks(turn: Turn, { isNew }: Session): ContentBlock[] {
  const { agent, site, cwd, warm, output, prompt } = turn;
  if (!isNew) return [{ type: 'text', text: prompt }];
  const texts = [workspaceInstructions(agent.preset, site.root, cwd, warm.shielded) + prompt];
  if (turn.session !== undefined) {
    const text = `${agent.name} could not load the earlier conversation, so it is given only the latest prompts and replies.`;
    output.event({ type: 'notice', text });
    texts.push(turn.recap());
  }
  const whole = texts.join('\n\n');
  if (whole !== prompt) output.event({ type: 'prompt', prompt: turn.secrets.mask(whole) });
  return texts.map((text) => ({ type: 'text', text }));
}

function checkReply({ agent, desk, report }: Turn, reply: PromptResponse | null): void {
  const usage = (reply as { usage?: { totalTokens?: unknown } } | null)?.usage;
  const tokens = usage && tokenCount.safeParse(usage.totalTokens).data;
  if (typeof tokens === 'number') report.usage = { ...report.usage, tokens };
  const reason = reply?.stopReason;
  if (reason === 'end_turn') return;
  if (reason === 'cancelled' && desk.lastDenial) {
    throw new MeshError('denied', `${agent.name} stopped when a request was refused: ${desk.lastDenial}.`);
  }
  const unknown = `stopped for a reason that ACP does not have: ${JSON.stringify(reason ?? null).slice(0, 100)}`;
  const [code, why] = CUT_SHORT.get(reason) ?? ['agent_failed', unknown];
  throw new MeshError(code, `${agent.name} ${why}.`);
}
