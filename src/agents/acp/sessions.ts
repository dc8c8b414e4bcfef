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
  /** The mode that each turn starts in, and the one that the agent is in. */
  mode: { usual: string | undefined; current: string | undefined };
  /** It has had no prompt, and so knows nothing of its conversation. */
  isNew: boolean;
  idleSince: number;
  /** Runs once the agent is done with the session's directory. */
  onClose?: (() => void) | undefined;
}

export interface SessionChanges {
  mode?: string;
  configOptions?: unknown;
}

const LONGEST_ID = 1024;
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
    const session = reusable ?? (await this.#start(turn, credential, mcpServers));
    // A mode that a person allowed for one task, such as one that stops asking, must not last into the next.
    const { usual, current } = session.mode;
    if (usual !== undefined && current !== usual) {
      await this.process.request('session/set_mode', { sessionId: session.id, modeId: usual });
      session.mode.current = usual;
    }
    if (!reusable) await attachServers(this.process, session.id, mcpServers);
    return session;
  }

  park(session: Session, changed: SessionChanges): void {
    session.mode.current = changed.mode ?? session.mode.current;
    const models = changed.configOptions ? modelsOf(changed) : undefined;
    if (models?.option) session.models = models;
    session.idleSince = performance.now();
    this.#idle.set(session.conversation, session);
    const most = this.#canClose && this.#loadMethod ? IDLE_IF_LOADABLE : IDLE_OTHERWISE;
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

  get #loadMethod(): 'session/load' | 'session/resume' | undefined {
    const { loadSession, sessionCapabilities } = this.process.capabilities;
    return loadSession ? 'session/load' : sessionCapabilities?.resume ? 'session/resume' : undefined;
  }

  async #start(turn: Turn, credential: string, mcpServers: acp.McpServer[]): Promise<Session> {
    const { cwd, agent } = turn;
    const { conversation } = turn.task;
    const params = { cwd, mcpServers, _meta: agent.preset?.sessionMeta };
    const loaded = turn.session === undefined ? undefined : await this.#load(turn.session, params);
    const reply = loaded ?? (await this.process.request('session/new', params));
    const id = this.#claim(reply?.sessionId, conversation);
    const [enforced, given] = [agent.preset?.sessionMode, reply.modes?.currentModeId];
    const mode = enforced ? { usual: enforced, current: undefined } : { usual: given, current: given };
    return { id, conversation, credential, cwd, models: modelsOf(reply), mode, isNew: !loaded, idleSince: 0 };
  }

  /** Two running conversations under one id would get each other's replies. */
  #claim(id: unknown, conversation: string): string {
    const { name } = this.process.agent;
    if (typeof id !== 'string' || id.length > LONGEST_ID)
      throw new MeshError('agent_failed', `${name} opened a session but gave it no usable id.`);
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
    const method = this.#loadMethod;
    if (!method || this.#owners.has(sessionId)) return undefined;
    await this.#closing.get(sessionId);
    try {
      // The history that the agent replays meanwhile has no listener, so it is not taken for new output.
      return { ...(await this.process.request(method, { ...params, sessionId })), sessionId };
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
