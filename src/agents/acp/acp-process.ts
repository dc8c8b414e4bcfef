import { setTimeout as pause } from 'node:timers/promises';
import * as acp from '@agentclientprotocol/sdk';
import * as z from 'zod';
import { MeshError } from '../../base/errors.ts';
import { VERSION } from '../../base/version.ts';
import type { AgentConfig } from '../../config/agents.ts';
import type { VendorMethod } from '../../config/presets.ts';
import type { Limits } from '../../config/schema.ts';
import { Calls } from '../../net/calls.ts';
import type { Child } from '../processes/child.ts';
import { describeExit, Tail } from '../processes/exit.ts';
import { acpStream } from './acp-stream.ts';

/** Whoever is prompting a session hears what the agent says and asks in it. */
export interface Listener {
  update(update: unknown): void;
  permit(request: acp.RequestPermissionRequest, withdrawn: AbortSignal): Promise<acp.RequestPermissionResponse>;
  readFile(request: acp.ReadTextFileRequest): Promise<acp.ReadTextFileResponse>;
  writeFile(request: acp.WriteTextFileRequest): Promise<void>;
}

const refusal = z.object({ code: z.number().optional(), message: z.string(), data: z.unknown().optional() });
const AUTH_REQUIRED = -32000;
// After its output closes, an agent has this long to exit with a status of its own.
const EXIT_GRACE_MS = 1000;

/** One running ACP agent and the connection to it. */
export class AcpProcess {
  readonly listeners = new Map<string, Listener>();
  capabilities: acp.AgentCapabilities = {};
  readonly #connection: acp.ClientConnection;
  readonly #stderr = new Tail();
  readonly #calls: Calls;

  constructor(
    readonly agent: AgentConfig,
    readonly child: Child,
    limits: Limits,
  ) {
    child.stderr.setEncoding('utf8').on('data', (text: string) => this.#stderr.add(text));
    const onUpdate = (params: unknown): void => {
      const { sessionId = '', update } = (params ?? {}) as Partial<acp.SessionNotification>;
      this.listeners.get(sessionId)?.update(update);
    };
    const stream = acpStream(child, limits, { onUpdate, onReply: (reply) => this.#calls.receive(reply) });
    this.#calls = new Calls(stream.send, (error) => this.#explainRefusal(error));
    this.#connection = acp
      .client({ name: 'a2a-mesh' })
      .onRequest('session/request_permission', ({ params, signal }) => this.#listener(params).permit(params, signal))
      .onRequest('fs/read_text_file', ({ params }) => this.#listener(params).readFile(params))
      .onRequest('fs/write_text_file', ({ params }) => this.#listener(params).writeFile(params))
      .connect(stream);
    void this.#connection.closed.then(() => this.#calls.end(this.#explainEnd()));
  }

  get alive(): boolean {
    return !this.#connection.signal.aborted;
  }

  async initialize(): Promise<void> {
    // File calls are answered but not advertised: some agents cannot create a file when they are.
    const reply = await this.request('initialize', {
      protocolVersion: acp.PROTOCOL_VERSION,
      clientCapabilities: {},
      clientInfo: { name: 'a2a-mesh', version: VERSION },
    });
    if (reply?.protocolVersion !== acp.PROTOCOL_VERSION) {
      const versions = `ACP version ${reply?.protocolVersion}, and a2a-mesh speaks ${acp.PROTOCOL_VERSION}`;
      throw new MeshError('agent_failed', `${this.agent.name} speaks ${versions}. Upgrade the older of the two.`);
    }
    this.capabilities = reply.agentCapabilities ?? {};
  }

  request<Method extends acp.AgentRequestMethod>(
    method: Method,
    params: acp.AgentRequestParamsByMethod[Method],
  ): Promise<acp.AgentRequestResponsesByMethod[Method]>;
  request(method: 'session/set_model', params: { sessionId: string; modelId: string }): Promise<unknown>;
  request(method: VendorMethod, params: object): Promise<unknown>;
  request(method: string, params: unknown): Promise<unknown> {
    return this.#calls.request(method, params);
  }

  cancel(sessionId: string): void {
    this.#connection.agent.notify('session/cancel', { sessionId }).catch(() => undefined);
  }

  #listener({ sessionId }: { sessionId: string }): Listener {
    const listener = this.listeners.get(sessionId);
    if (!listener) throw acp.RequestError.invalidParams(undefined, 'no task is running in that session');
    return listener;
  }

  #explainRefusal(error: unknown): MeshError {
    const { name, preset } = this.agent;
    const { code, message, data } = refusal.safeParse(error).data ?? { message: JSON.stringify(error) };
    const said = (data ? `${message} ${JSON.stringify(data)}` : message).slice(0, 2000);
    if (code !== AUTH_REQUIRED) return new MeshError('agent_failed', `${name} reported an error: ${said}`);
    const fix = preset?.loginHint ? `run \`${preset.loginHint}\`` : 'log in';
    return new MeshError(
      'agent_login',
      `${name} is not logged in (${said}). On its machine, ${fix}, or put a key in its \`env\`.`,
    );
  }

  async #explainEnd(): Promise<MeshError> {
    const { reason } = this.#connection.signal;
    if (!(reason instanceof MeshError)) await Promise.race([this.child.exited, pause(EXIT_GRACE_MS)]);
    await this.child.kill();
    if (reason instanceof MeshError) return reason;
    return new MeshError('agent_crashed', describeExit(this.agent.name, await this.child.exited, this.#stderr));
  }
}
