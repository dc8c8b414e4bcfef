import { randomUUID } from 'node:crypto';
import type { AgentCapabilities, McpServer } from '@agentclientprotocol/sdk';
import { TurnoverMap } from '../base/turnover-map.ts';
import { MESH_SERVER } from '../config/mesh-tools.ts';
import type { PermissionMode } from '../config/modes.ts';
import type { Subtasks } from '../tasks/subtasks.ts';
import type { Task } from '../tasks/task.ts';

/** What a task's credential opens. */
export interface Toolbox {
  task: Task;
  subtasks(): Subtasks;
  mode(): PermissionMode;
}

export interface TurnTools {
  /** Lets `credential` act for this turn's task, and describes the MCP server that takes it. */
  open(credential: string, capabilities: AgentCapabilities): McpServer;
  close(): void;
}

export const newCredential = (): string => randomUUID() + randomUUID();

/** The mesh tools' credentials. Each is minted for one ACP session, and works only while a task runs in it. */
export class ToolAccess {
  readonly #open = new TurnoverMap<string, Toolbox>();

  constructor(
    private readonly url: () => string,
    /** The script that passes MCP from stdio to `url`, for agents that take no HTTP server. */
    private readonly relay: string,
  ) {}

  /** What a sandbox must show for the relay to run. */
  get programs(): string[] {
    return [process.execPath, this.relay];
  }

  find(credential: string): Toolbox | undefined {
    return this.#open.get(credential);
  }

  forTurn(toolbox: Toolbox): TurnTools {
    let [opened, isClosed] = ['', false];
    return {
      open: (credential, { mcpCapabilities }) => {
        this.#open.delete(opened);
        opened = credential;
        if (!isClosed) this.#open.set(credential, toolbox);
        const [url, value] = [this.url(), `Bearer ${credential}`];
        if (mcpCapabilities?.http)
          return { type: 'http', name: MESH_SERVER, url, headers: [{ name: 'Authorization', value }] };
        return {
          name: MESH_SERVER,
          command: process.execPath,
          args: [this.relay, url],
          env: [{ name: 'MESH_AUTHORIZATION', value }],
        };
      },
      close: () => {
        isClosed = true;
        this.#open.delete(opened);
      },
    };
  }
}
