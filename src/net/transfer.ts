// One HTTP request with a large body in either direction, on a connection of its own.
import { createReadStream } from 'node:fs';
import { stat } from 'node:fs/promises';
import type { Socket } from 'node:net';
import { unescape as percentDecode } from 'node:querystring';
import { addAbortSignal, Readable } from 'node:stream';
import type { Dispatcher } from 'undici';
import { MeshError, messageOf } from '../base/errors.ts';

/** A transfer has `stallMs` for each step of this size, so a slow drip fails as silence does. */
const STEP_BYTES = 32 * 1024;

/** The query and the userinfo may be credentials. */
const withoutSecrets = (url: URL): string => url.origin + url.pathname;

/** For a stream whose error also reaches the request or the body's reader, if there still is one. */
const ignore = (): void => {};

export interface SizeLimit {
  maxBytes: number;
  /** The config key behind `maxBytes`, if it is not the workspace's. */
  limitKey?: string;
}

export class Transfer {
  readonly #ended = new AbortController();
  readonly #signal = this.#ended.signal;
  readonly #stall: NodeJS.Timeout;
  #bytes = 0;

  constructor(
    private readonly url: URL,
    private readonly dial: (signal: AbortSignal) => Promise<Socket>,
    private readonly cancels: AbortSignal[],
    stallMs: number,
  ) {
    for (const cancel of cancels) {
      cancel.throwIfAborted();
      cancel.addEventListener('abort', () => this.#end(cancel.reason), { signal: this.#signal });
    }
    const stalled = new Error(`it stalled, moving less than ${STEP_BYTES / 1024} KiB in ${stallMs / 1000} s`);
    this.#stall = setTimeout(() => this.#end(stalled), stallMs).unref();
  }

  async download(limit: SizeLimit): Promise<Readable> {
    try {
      const { headers, body } = await this.#request({ method: 'GET' });
      this.#checkSize(Number(headers['content-length']), limit);
      return Readable.from(this.#received(body, limit), { objectMode: false }).once('close', () => this.#end());
    } catch (error) {
      throw this.#fail('download', error);
    }
  }

  async upload(file: string): Promise<void> {
    try {
      const { size } = await stat(file);
      const body = Readable.from(this.#sent(file), { objectMode: false });
      const response = await this.#request({ method: 'PUT', headers: { 'content-length': String(size) }, body });
      await response.body.dump();
      if (this.#bytes < size) throw new Error('the server answered before it had the whole file');
      this.#end();
    } catch (error) {
      throw this.#fail('upload', error);
    }
  }

  async post(headers: object, json: string | Iterable<string>): Promise<void> {
    try {
      const body = Readable.from(this.#paced(Readable.from(json, { objectMode: false })), { objectMode: false });
      const length = typeof json === 'string' && { 'content-length': String(Buffer.byteLength(json)) };
      await this.#request({ method: 'POST', headers: { ...headers, ...length }, body });
      this.#end();
    } catch (error) {
      throw this.#fail('notification', error);
    }
  }

  async #request(options: { method: string; headers?: object; body?: Readable }): Promise<Dispatcher.ResponseData> {
    // Loaded here because most nodes never make a transfer. Once bundled, it has only a default export.
    const { Client, buildConnector } = (await import('undici')).default;
    const { origin, pathname, search, username, password } = this.url;
    const socket = await this.dial(this.#signal);
    addAbortSignal(this.#signal, socket.on('error', ignore));
    // One request gains nothing from HTTP/2, and would be open to its resets and second tries.
    const secure = buildConnector({ allowH2: false });
    const client = new Client(origin, {
      connect: (target, done) => {
        if (socket.destroyed) done(new Error('the connection closed'), null);
        else if (target.protocol === 'https:') secure({ ...target, httpSocket: socket }, done);
        else queueMicrotask(() => done(null, socket));
      },
    });
    const login = Buffer.from(percentDecode(`${username}:${password}`)).toString('base64');
    const headers = { ...options.headers, ...((username || password) && { authorization: `Basic ${login}` }) };
    const response = await client.request({ ...options, headers, path: pathname + search, signal: this.#signal });
    response.body.on('error', ignore);
    const status = response.statusCode;
    if (status < 300) return response;
    throw new Error(`the server answered ${status}${status < 400 ? ', and redirects are not followed' : ''}`);
  }

  async *#received(body: Readable, limit: SizeLimit): AsyncGenerator<Buffer> {
    try {
      for await (const chunk of this.#paced(body)) {
        this.#checkSize(this.#bytes, limit);
        yield chunk;
      }
    } catch (error) {
      throw this.#fail('download', error);
    }
  }

  /** A generator, so that the file is opened only once there is a connection. */
  async *#sent(file: string): AsyncGenerator<Buffer> {
    yield* this.#paced(createReadStream(file));
  }

  async *#paced(source: AsyncIterable<Buffer>): AsyncGenerator<Buffer> {
    let step = 0;
    for await (const chunk of source) {
      this.#bytes += chunk.length;
      step += chunk.length;
      if (step >= STEP_BYTES) {
        step = 0;
        this.#stall.refresh();
      }
      yield chunk;
    }
  }

  #checkSize(bytes: number, { maxBytes, limitKey = 'limits.workspace_size' }: SizeLimit): void {
    if (bytes > maxBytes) {
      const where = withoutSecrets(this.url);
      throw new MeshError('too_large', `${where} is larger than ${maxBytes} bytes (${limitKey}).`);
    }
  }

  /** Ends the transfer, and gives the error to report for it. */
  #fail(direction: 'download' | 'upload' | 'notification', error: unknown): unknown {
    const cause = this.#signal.aborted ? this.#signal.reason : error;
    this.#end();
    if (this.cancels.some((cancel) => cancel.aborted) || cause instanceof MeshError) return cause;
    // A webhook's path is often its only credential.
    const where = direction === 'notification' ? this.url.origin : withoutSecrets(this.url);
    const [code, way] =
      direction === 'download' ? (['download_failed', 'from'] as const) : (['upload_failed', 'to'] as const);
    const what = `The ${direction} ${way} ${where}`;
    return new MeshError(code, `${what} failed: ${messageOf(cause)}. Check the URL and its server.`);
  }

  #end(reason?: unknown): void {
    clearTimeout(this.#stall);
    this.#ended.abort(reason);
  }
}
