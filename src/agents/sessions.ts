import type * as acp from '@agentclientprotocol/sdk';
import { failureOf, MeshError } from '../base/errors.ts';
import type { AcpProcess } from './acp-process.ts';
import { type Models, modelsOf } from './models.ts';
import type { Turn } from './turn.ts';

export interface Session {
  id: string;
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
  /** The least recently used first. */
  readonly #idle = new Map<string, Session>();
  readonly #closing = new Map<string, Promise<unknown>>();

  constructor(private readonly process: AcpProcess) {}

  /** `previous` is the conversation's session, if it has had one. A new id means that it could not be loaded. */
  async open({ cwd, session: previous }: Turn): Promise<Session> {
    const idle = previous === undefined ? undefined : this.#idle.get(previous);
    if (idle?.cwd === cwd) {
      this.#idle.delete(idle.id);
      return idle;
    }
    if (idle) this.#close(idle);
    const { preset } = this.process.agent;
    const params = { cwd, mcpServers: [], _meta: preset?.sessionMeta };
    const reply =
      (previous && (await this.#load(previous, params))) || (await this.process.request('session/new', params));
    if (typeof reply?.sessionId !== 'string') {
      throw new MeshError('agent_failed', `${this.process.agent.name} opened a session but gave it no id.`);
    }
    if (preset?.sessionMode) {
      await this.process.request('session/set_mode', { sessionId: reply.sessionId, modeId: preset.sessionMode });
    }
    return { id: reply.sessionId, cwd, models: modelsOf(reply), idleSince: 0 };
  }

  park(session: Session): void {
    session.idleSince = performance.now();
    this.#idle.set(session.id, session);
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

  async #load(sessionId: string, params: acp.NewSessionRequest): Promise<acp.NewSessionResponse | undefined> {
    if (!this.process.capabilities.loadSession) return undefined;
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
    this.#idle.delete(session.id);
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
