import type { Duplex } from 'node:stream';
import { JSONRPCServer } from 'json-rpc-2.0';
import type { z } from 'zod';
import { MeshError } from '../../base/errors.ts';
import type { Log } from '../../base/log.ts';
import { parse } from '../../base/parse.ts';
import { errorResponse } from './wire-error.ts';

function unknownService(name: string): never {
  throw new MeshError('not_found', `The peer does not offer ${name}. Upgrade a2a-mesh there.`);
}

/** The methods and streams that this node offers on every link. */
export class Services<Caller> {
  readonly calls: JSONRPCServer<Caller>;
  readonly #streams = new Map<string, (params: unknown, caller: Caller, stream: Duplex) => void | Promise<void>>();

  constructor(log: Log) {
    this.calls = new JSONRPCServer({
      errorListener: (_, error) => {
        if (error instanceof MeshError || (error as Error | undefined)?.name === 'AbortError') return;
        log.error({ err: error }, "a peer's call failed");
      },
    });
    this.calls.mapErrorToJSONRPCErrorResponse = errorResponse;
    this.calls.handleMethodNotFound = ({ method }) => unknownService(method);
  }

  handle<T>(method: string, schema: z.ZodType<T>, handler: (params: T, caller: Caller) => unknown): void {
    this.calls.addMethod(method, (params, caller) => handler(parse(schema, params), caller));
  }

  handleStream<T>(
    name: string,
    schema: z.ZodType<T>,
    handler: (params: T, caller: Caller, stream: Duplex) => void | Promise<void>,
  ): void {
    this.#streams.set(name, (params, caller, stream) => handler(parse(schema, params), caller, stream));
  }

  async acceptStream(name: string, params: unknown, caller: Caller, stream: Duplex): Promise<void> {
    await (this.#streams.get(name) ?? unknownService(name))(params, caller, stream);
  }
}
