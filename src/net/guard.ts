// The one way out: resolves a name once, checks every address, and connects only to those.
import { lookup } from 'node:dns/promises';
import { addAbortListener, once, setMaxListeners } from 'node:events';
import { connect, isIP, type Socket } from 'node:net';
import type { Readable } from 'node:stream';
import { errnoOf, MeshError, messageOf } from '../base/errors.ts';
import { classOf, isNeverDialled } from './address-class.ts';
import { withoutBrackets } from './ip.ts';
import { type PrivateTarget, readPrivateTarget } from './private-targets.ts';
import { type SizeLimit, Transfer } from './transfer.ts';

export interface GuardOptions {
  allowedPrivateTargets: readonly string[];
  /** Every address of a name. */
  resolve?: (name: string) => Promise<string[]>;
  /** Starts a connection to the first of these checked addresses that answers. */
  connect?: (addresses: string[], port: number) => Socket;
  /** How long a transfer may make no real progress. */
  stallMs?: number;
}

export interface Post {
  headers: Record<string, string>;
  body: string | Iterable<string>;
  /** The URL is from the operator's own config, and so may be private. */
  trusted?: boolean | undefined;
  signal: AbortSignal;
}

const STALL_MS = 30_000;
/** Node gives an address up when it tries the next, and its own 500 ms is less than a distant server needs. */
const NEXT_ADDRESS_MS = 1500;

export class Guard {
  readonly #targets: PrivateTarget[];
  readonly #options: Required<GuardOptions>;
  readonly #lookups = new Map<string, Promise<string[]>>();
  readonly #closed = new AbortController();

  constructor(options: GuardOptions) {
    this.#targets = options.allowedPrivateTargets.map(readPrivateTarget);
    this.#options = { resolve: resolveName, connect: connectToAny, stallMs: STALL_MS, ...options };
    setMaxListeners(0, this.#closed.signal);
  }

  /** Refuses a caller's URL early, with no connection. A transfer checks it again, as the answer may have changed. */
  async check(url: string): Promise<void> {
    const target = readUrl(url);
    await this.#admitUrl(target).catch((error) => {
      throw error instanceof MeshError ? error : refusal(messageOf(error));
    });
  }

  /** Like `check`, for a URL that is used much later: a name that does not resolve yet may do so by then. */
  async checkForLater(url: string): Promise<void> {
    await this.#admitUrl(readUrl(url)).catch((error) => {
      if (error instanceof MeshError) throw error;
    });
  }

  /** The stream fails with the same codes as the call. Read it at once: a pause counts as a stall. */
  async download(url: string, options: SizeLimit & { signal: AbortSignal }): Promise<Readable> {
    return this.#transfer(url, options.signal).download(options);
  }

  async upload(url: string, file: string, signal: AbortSignal): Promise<void> {
    await this.#transfer(url, signal).upload(file);
  }

  async post(url: string, { headers, body, trusted, signal }: Post): Promise<void> {
    await this.#transfer(url, signal, trusted).post(headers, body);
  }

  /** `signal` ends only the attempt. The connected socket is the caller's to close. */
  async dialPeer(host: string, port: number, signal: AbortSignal): Promise<Socket> {
    return this.#dial(() => this.#admit(withoutBrackets(host)), port, [signal, this.#closed.signal]);
  }

  /** Ends every transfer and every attempt to connect. */
  async close(): Promise<void> {
    this.#closed.abort(new MeshError('node_stopped', 'The node stopped.'));
  }

  #transfer(url: string, cancel: AbortSignal, trusted = false): Transfer {
    const target = readUrl(url);
    const admit = () => (trusted ? this.#admit(withoutBrackets(target.hostname)) : this.#admitUrl(target));
    const dial = (signal: AbortSignal) => this.#dial(admit, portOf(target), [signal]);
    return new Transfer(target, dial, [cancel, this.#closed.signal], this.#options.stallMs);
  }

  async #dial(admit: () => Promise<string[]>, port: number, signals: AbortSignal[]): Promise<Socket> {
    const socket = this.#options.connect(await unlessAborted(admit, signals), port);
    try {
      await unlessAborted(() => once(socket, 'connect'), signals);
      return socket;
    } catch (error) {
      socket.on('error', () => {}).destroy();
      // When several addresses fail, Node's error has no message of its own.
      throw error instanceof AggregateError ? error.errors[0] : error;
    }
  }

  /** A lookup cannot be stopped, and Node runs two at a time. So retries of a name that hangs share the one under way. */
  #resolve(name: string): Promise<string[]> {
    return this.#lookups.getOrInsertComputed(name, () =>
      this.#options.resolve(name).finally(() => this.#lookups.delete(name)),
    );
  }

  /** The addresses of `host`, unless one of them is closed under every policy. */
  async #admit(host: string): Promise<string[]> {
    const addresses = isIP(host) ? [host] : await this.#resolve(host);
    for (const address of addresses) {
      if (isNeverDialled(classOf(address))) throw refusal(`${describe(host, address)}, which is never allowed`);
    }
    return addresses;
  }

  async #admitUrl(url: URL): Promise<string[]> {
    const host = withoutBrackets(url.hostname);
    const addresses = await this.#admit(host);
    for (const address of addresses) {
      if (classOf(address) === 'public' || this.#targets.some((covers) => covers(host, portOf(url), address))) continue;
      throw refusal(`${describe(host, address)}. To allow it, list it in security.allowed_private_targets`);
    }
    return addresses;
  }
}

const refusal = (reason: string): MeshError => new MeshError('url_refused', `Refused to connect: ${reason}.`);
const portOf = (url: URL): number => Number(url.port || (url.protocol === 'https:' ? 443 : 80));

function describe(host: string, address: string): string {
  return `${host} ${host === address ? 'is' : `resolves to ${address},`} in the ${classOf(address)} range`;
}

function readUrl(text: string): URL {
  const url = URL.parse(text);
  if (url?.protocol === 'http:' || url?.protocol === 'https:') return url;
  throw refusal('expected a valid URL that starts with http:// or https://');
}

async function resolveName(name: string): Promise<string[]> {
  const answers = await lookup(name, { all: true }).catch((error) => {
    throw new Error(`the name ${name} does not resolve (${errnoOf(error)})`);
  });
  return answers.map((answer) => answer.address);
}

function connectToAny(addresses: string[], port: number): Socket {
  const answers = addresses.map((address) => ({ address, family: isIP(address) }));
  return connect({
    // Any name will do: it only makes Node ask `lookup`, and then try each answer in turn.
    host: 'checked.invalid',
    lookup: (_name, _options, done) => process.nextTick(done, null, answers),
    port,
    noDelay: true,
    autoSelectFamily: true,
    autoSelectFamilyAttemptTimeout: NEXT_ADDRESS_MS,
  });
}

/** Stops waiting at the first abort, for work such as a lookup that cannot itself be stopped. */
async function unlessAborted<T>(work: () => Promise<T>, signals: AbortSignal[]): Promise<T> {
  for (const signal of signals) signal.throwIfAborted();
  const aborted = Promise.withResolvers<never>();
  using listeners = new DisposableStack();
  for (const signal of signals) listeners.use(addAbortListener(signal, () => aborted.reject(signal.reason)));
  return await Promise.race([aborted.promise, work()]);
}
