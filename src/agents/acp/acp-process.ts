import { finished } from 'node:stream/promises';
import { setTimeout as pause } from 'node:timers/promises';
import * as acp from '@agentclientprotocol/sdk';
import * as z from 'zod';
import { failureOf, MeshError } from '../../base/errors.ts';
import { TurnoverMap } from '../../base/turnover-map.ts';
import { VERSION } from '../../base/version.ts';
import type { AgentConfig } from '../../config/agents.ts';
import type { VendorMethod } from '../../config/presets.ts';
import type { Limits } from '../../config/schema.ts';
import { Calls } from '../../net/calls.ts';
import type { Child } from '../processes/child.ts';
import { describeExit, Tail } from '../processes/exit.ts';
import { CANCELLED } from './acp-listener.ts';
import { acpStream, throttle } from './acp-stream.ts';

/** Whoever is prompting a session hears what the agent says and asks in it. */
export interface Listener {
  update(update: unknown): void;
  fail(error: MeshError): void;
  permit(request: acp.RequestPermissionRequest, withdrawn: AbortSignal): Promise<acp.RequestPermissionResponse>;
  readFile(request: acp.ReadTextFileRequest): Promise<acp.ReadTextFileResponse>;
  writeFile(request: acp.WriteTextFileRequest): Promise<void>;
}

const refusal = z.object({ code: z.number().optional(), message: z.string(), data: z.unknown().optional() });
const flag = z.boolean().catch(false);
const flags = <Shape extends z.ZodRawShape>(shape: Shape) => z.object(shape).optional().catch(undefined);
// As the protocol asks, a malformed capability counts as absent.
const greeting = z.object({
  protocolVersion: z.int(),
  agentCapabilities: flags({
    loadSession: flag,
    promptCapabilities: flags({ image: flag, audio: flag, embeddedContext: flag }),
    mcpCapabilities: flags({ http: flag }),
    sessionCapabilities: flags({ close: flags({}), resume: flags({}) }),
  }),
});
const AUTH_REQUIRED = -32000;
// After its output closes, an agent has this long to exit with a status of its own.
const EXIT_GRACE_MS = 1000;

/** One running ACP agent and the connection to it. */
export class AcpProcess {
  readonly listeners = new TurnoverMap<string, Listener>();
  capabilities: acp.AgentCapabilities = {};
  readonly #connection: acp.ClientConnection;
  /** The end of what it printed besides the protocol, which usually says why it died or what it is waiting for. */
  readonly printed = new Tail();
  readonly #calls: Calls;
  readonly #send: (message: object) => void;

  constructor(
    readonly agent: AgentConfig,
    readonly child: Child,
    limits: Limits,
  ) {
    child.stderr
      .setEncoding('utf8')
      .on('data', (text: string) => throttle(child.stderr, this.printed.add(text).length));
    const stream = acpStream(child, limits, {
      onUpdate: (params) => {
        const { sessionId = '', update } = (params ?? {}) as Partial<acp.SessionNotification>;
        this.listeners.get(sessionId)?.update(update);
      },
      onReply: (reply) => {
        if (!this.#calls.receive(reply))
          this.printed.add(`(a reply with the unknown id ${JSON.stringify(reply.id)})\n`);
      },
      onRefused: (sessionId, error) => {
        this.listeners.get(sessionId)?.fail(error);
        return this.listeners.get(sessionId) !== undefined;
      },
      onNoise: (text) => this.printed.add(text),
    });
    this.#send = stream.send;
    this.#calls = new Calls(stream.send, (error) => this.#explainRefusal(error));
    this.#connection = acp
      .client({ name: 'a2a-mesh' })
      .onRequest(
        'session/request_permission',
        ({ params, signal }) => this.listeners.get(params.sessionId)?.permit(params, signal) ?? CANCELLED,
      )
      .onRequest('fs/read_text_file', ({ params }) => this.#fileCall(params, (listener) => listener.readFile(params)))
      .onRequest('fs/write_text_file', ({ params }) => this.#fileCall(params, (listener) => listener.writeFile(params)))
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
    const { name } = this.agent;
    const said = greeting.safeParse(reply).data;
    if (!said) throw new MeshError('agent_failed', `${name} named no ACP version. Check agents.${name}.acp_args.`);
    if (said.protocolVersion !== acp.PROTOCOL_VERSION) {
      const versions = `ACP version ${said.protocolVersion}, and a2a-mesh speaks ${acp.PROTOCOL_VERSION}`;
      throw new MeshError('agent_failed', `${name} speaks ${versions}. Upgrade the older of the two.`);
    }
    this.capabilities = said.agentCapabilities ?? {};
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
    this.#send({ jsonrpc: '2.0', method: 'session/cancel', params: { sessionId } });
  }

  async #fileCall<T>(
    request: { sessionId: string; path: string },
    call: (listener: Listener) => Promise<T>,
  ): Promise<T> {
    const listener = this.listeners.get(request.sessionId);
    if (!listener) throw acp.RequestError.invalidParams(undefined, 'no task is running in that session');
    return call(listener).catch((error) => {
      const { code, message } = failureOf(error);
      throw code === 'not_found'
        ? acp.RequestError.resourceNotFound(request.path)
        : acp.RequestError.internalError(undefined, message);
    });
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
    const { name } = this.agent;
    const { exited, stderr } = this.child;
    const gone = Promise.all([exited, finished(stderr).catch(() => undefined)]);
    const ended =
      reason instanceof MeshError
        ? undefined
        : await Promise.race([gone, pause(EXIT_GRACE_MS, undefined, { ref: false })]);
    await this.child.kill();
    if (reason instanceof MeshError) return reason;
    const how = ended ? describeExit(name, ended[0], this.printed) : `${name} closed its output, so it was stopped.`;
    return new MeshError('agent_crashed', how);
  }
}
