import { existsSync, readFileSync } from 'node:fs';
import type { ServerResponse } from 'node:http';
import type { Socket } from 'node:net';

// A TLS connection holds about 50 KB, so a full lobby holds about 50 MB.
const MOST_STRANGERS = 1024;
// One reply that is leaving and the request after it. A stranger who sends more is not reading.
const MOST_UNANSWERED = 2;
const LIMITS_FILE = '/proc/self/limits';

interface Stranger {
  socket: Socket;
  unanswered: number;
}

/** The same for a connection and for the TLS socket on top of it. */
const endsOf = ({ remotePort, localAddress, localPort }: Socket): string =>
  `${remotePort} ${localAddress} ${localPort}`;

/** A quarter of the descriptors at most, so that agents, git and links keep theirs. Node has 10,240 or more on macOS. */
function roomForStrangers(): number {
  const limits = existsSync(LIMITS_FILE) ? readFileSync(LIMITS_FILE, 'utf8') : '';
  const descriptors = Number(/^Max open files +(\d+)/m.exec(limits)?.[1] ?? Number.POSITIVE_INFINITY);
  return Math.min(MOST_STRANGERS, descriptors / 4);
}

/**
 * The connections that have shown no credential yet. When it is full, the address that has the most loses its oldest.
 * So a flood never shuts the door, and costs callers at other addresses nothing.
 */
export class Lobby {
  /** Each address's connections, the oldest first. */
  readonly #byAddress = new Map<string | undefined, Map<string, Stranger>>();
  #size = 0;

  constructor(private readonly room = roomForStrangers()) {}

  enter(socket: Socket): void {
    if (this.#size >= this.room) this.#evict();
    const [address, ends] = [socket.remoteAddress, endsOf(socket)];
    const strangers = this.#byAddress.getOrInsert(address, new Map());
    // The system has reused the port, so an earlier connection from it is over.
    if (strangers.delete(ends)) this.#size--;
    strangers.set(ends, { socket, unanswered: 0 });
    this.#size++;
    socket.once('close', () => strangers.get(ends)?.socket === socket && this.#remove(address, ends));
  }

  /** The connection has shown a credential, and is no longer counted. */
  admit(socket: Socket): void {
    if (this.#find(socket)) this.#remove(socket.remoteAddress, endsOf(socket));
  }

  /** Whether to answer a request. Replies that nobody reads would pile up in memory, so their sender is hung up on. */
  allows(socket: Socket, response: ServerResponse): boolean {
    const stranger = this.#find(socket);
    if (stranger) {
      response.once('finish', () => stranger.unanswered--);
      if (++stranger.unanswered > MOST_UNANSWERED) socket.destroy();
    }
    return !socket.destroyed;
  }

  #find(socket: Socket): Stranger | undefined {
    return this.#byAddress.get(socket.remoteAddress)?.get(endsOf(socket));
  }

  #evict(): void {
    const [address, strangers] = this.#byAddress.entries().reduce((a, b) => (b[1].size > a[1].size ? b : a));
    const [oldest] = strangers;
    if (!oldest) return;
    oldest[1].socket.destroy();
    this.#remove(address, oldest[0]);
  }

  #remove(address: string | undefined, ends: string): void {
    const strangers = this.#byAddress.get(address);
    if (strangers?.delete(ends)) this.#size--;
    if (strangers?.size === 0) this.#byAddress.delete(address);
  }
}
