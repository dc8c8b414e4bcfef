import type * as acp from '@agentclientprotocol/sdk';
import { failureOf, MeshError } from '../../base/errors.ts';
import { newCredential } from '../tool-access.ts';
import type { Turn } from '../turn.ts';
import type { AcpProcess } from './acp-process.ts';
import { type Models, modelsOf } from './models.ts';
import { attachServers } from './session-servers.ts';

export interface Session {
  id: string;
  conversation: string;
  /** For the mesh tools. */
  credential: string;
  cwd: string;
  models: Models;
  idleSince: number;
  /** Runs once the agent is done with the session's directory. */
  onClose?: (() => void) | undefined;
}

// A session can cost 140 MB, and one that can be loaded again costs little to close.
const IDLE_IF_LOADABLE = 8;
// Closing any other loses its conversation, so that waits for old age or a crowd.
const IDLE_OTHERWISE = 20_000;
const STALE_BEFORE_REPLACING = 32;

/** The ACP sessions of one process, one for each conversation. */
export class Sessions {
  /** Set when only a new process would free the sessions that nobody uses. */
  clogged = false;
  /** By conversation, the least recently used first. An agent's ids may come round again in its next process. */
  readonly #idle = new Map<string, Session>();
  /** The conversation that each open session belongs to. */
  readonly #owners = new Map<string, string>();
  readonly #slotCredential = newCredential();
  readonly #closing = new Map<string, Promise<unknown>>();

  constructor(private readonly process: AcpProcess) {}

  /** The conversation's session: as it was left, loaded again, or else new. */
  async open(turn: Turn): Promise<Session> {
    const { task, cwd, agent, site } = turn;
    const idle = this.#idle.get(task.conversation);
    if (idle && idle.cwd !== cwd) this.#close(idle);
    // The directory stays in use, so it is not tidied.
    else if (idle && task.facts.afresh) this.#close({ ...idle, onClose: undefined });
    const reusable = this.#idle.get(task.conversation);
    // opencode keeps the first session's servers for all sessions in a directory, so those in a slot share a credential.
    const credential = reusable?.credential ?? (site.exclusive ? this.#slotCredential : newCredential());
    const mcpServers = agent.mesh_tools ? [turn.tools.open(credential, this.process.capabilities)] : [];
    this.#idle.delete(task.conversation);
    if (reusable) return reusable;

    const params = { cwd, mcpServers, _meta: agent.preset?.sessionMeta };
    const loaded = turn.session === undefined ? undefined : await this.#load(turn.session, params);
    if (turn.session !== undefined && !loaded) {
      turn.output.event({
        type: 'notice',
        text: `${agent.name} could not load the earlier conversation, so it starts afresh.`,
      });
      turn.session = undefined;
    }
    const reply = loaded ?? (await this.process.request('session/new', params));
    const id = this.#claim(reply?.sessionId, task.conversation);
    if (agent.preset?.sessionMode)
      await this.process.request('session/set_mode', { sessionId: id, modeId: agent.preset.sessionMode });
    await attachServers(this.process, id, mcpServers);
    return { id, conversation: task.conversation, credential, cwd, models: modelsOf(reply), idleSince: 0 };
  }

  park(session: Session): void {
    session.idleSince = performance.now();
    this.#idle.set(session.conversation, session);
    const most = this.#canClose && this.process.capabilities.loadSession ? IDLE_IF_LOADABLE : IDLE_OTHERWISE;
    if (this.#idle.size <= most) return;
    const [oldest] = this.#idle.values();
    if (oldest && this.#canClose) this.#close(oldest);
    else this.clogged = true;
  }

  closeIdleFor(ms: number): void {
    const stale = [...this.#idle.values()].filter((session) => performance.now() - session.idleSince > ms);
    if (this.#canClose) for (const session of stale) this.#close(session);
    else this.clogged ||= stale.length >= STALE_BEFORE_REPLACING;
  }

  /** The process has gone, and its sessions with it. */
  drop(): void {
    for (const session of this.#idle.values()) session.onClose?.();
    this.#idle.clear();
  }

  get #canClose(): boolean {
    return Boolean(this.process.capabilities.sessionCapabilities?.close);
  }

  /** Two running conversations under one id would get each other's replies. */
  #claim(id: unknown, conversation: string): string {
    const { name } = this.process.agent;
    if (typeof id !== 'string') throw new MeshError('agent_failed', `${name} opened a session but gave it no id.`);
    const owner = this.#owners.get(id);
    if (owner !== undefined && owner !== conversation && !this.#idle.delete(owner)) {
      throw new MeshError(
        'agent_failed',
        `${name} gave two conversations one session id. Set agents.${name}.max_tasks to 1.`,
      );
    }
    this.#owners.set(id, conversation);
    return id;
  }

  async #load(sessionId: string, params: acp.NewSessionRequest): Promise<acp.NewSessionResponse | undefined> {
    if (!this.process.capabilities.loadSession || this.#owners.has(sessionId)) return undefined;
    await this.#closing.get(sessionId);
    try {
      // The history that the agent replays meanwhile has no listener, so it is not taken for new output.
      return { ...(await this.process.request('session/load', { ...params, sessionId })), sessionId };
    } catch (error) {
      if (failureOf(error).code === 'agent_failed') return undefined;
      throw error;
    }
  }

  #close(session: Session): void {
    this.#idle.delete(session.conversation);
    this.#owners.delete(session.id);
    session.onClose?.();
    if (!this.#canClose) return;
    const closing = this.process
      .request('session/close', { sessionId: session.id })
      .catch(() => {
        this.clogged = true;
      })
      .then(() => this.#closing.delete(session.id));
    this.#closing.set(session.id, closing);
  }
}
