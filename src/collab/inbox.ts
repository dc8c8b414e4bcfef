// Agents that work together: inboxes, the heartbeat and pipelines, all as users of the task service.
import { randomUUID } from 'node:crypto';
import * as z from 'zod';
import { failureOf, MeshError } from '../base/errors.ts';
import type { Log } from '../base/log.ts';
import { NAME } from '../config/values.ts';
import type { Mesh } from '../mesh/mesh.ts';
import type { Database } from '../store/database.ts';
import { addressOf, matching, place, unknownAddress } from '../tasks/placement.ts';
import type { TaskService } from '../tasks/service.ts';
import type { Task } from '../tasks/task.ts';

export interface Message {
  id: string;
  /** An agent's address, or the person at a node. */
  sender: string;
  text: string;
}

const LONGEST_TEXT = 65_536;
const MOST_AT_ONCE = 20;
const MOST_WAITING = 1000;
const MOST_FROM_ONE_TASK = 32;
const RESEND_MS = 60_000;

const letterSchema = z.object({
  id: z.uuid(),
  agent: z.string().regex(NAME),
  /** The agent that wrote it, or null for the person. The receiver adds the node, which the link vouches for. */
  author: z.string().regex(NAME).nullable(),
  /** The program that sent it with the person's rights. */
  client: z.literal('mcp').optional(),
  text: z.string().max(LONGEST_TEXT),
});
type Letter = z.infer<typeof letterSchema>;

/** Messages for agents. One is kept by its sender until the receiver has it on disk, and its id keeps it from coming twice. */
export class Inbox {
  readonly #sentBy = new WeakMap<Task, number>();
  readonly #sending = new Set<string>();

  constructor(
    private readonly database: Database,
    private readonly mesh: Mesh,
    private readonly service: TaskService,
    private readonly log: Log,
  ) {
    mesh.handle('inbox.deliver', letterSchema, async (letter, key) => {
      this.#accept(letter, mesh.peers().find((peer) => peer.key === key)?.name ?? key.slice(0, 8));
      await database.durable();
      return {};
    });
    mesh.on('up', (key) => void this.#flush(key));
    mesh.on('removed', (key) => database.write('DELETE FROM outgoing_messages WHERE node = ?', key));
    setInterval(() => {
      for (const { key, healthy } of mesh.peers()) if (healthy) void this.#flush(key);
    }, RESEND_MS).unref();
  }

  /** Resolves once the message is on this node's disk. It is from a task, a program that the person runs, or the person. */
  async send(
    address: string,
    text: string,
    { author, client }: { author?: Task; client?: Letter['client'] },
  ): Promise<{ id: string; to: string }> {
    const offers = this.service.offers();
    const offer = place(
      address,
      matching(address, offers).filter(({ inbox }) => inbox),
    );
    if (!offer && matching(address, offers).length === 0) throw unknownAddress(address, offers);
    if (!offer)
      throw new MeshError('bad_request', `${address} has no inbox. Give it \`heartbeat: true\` in its node's config.`);
    if (!text.trim()) throw new MeshError('bad_request', 'The message is empty.');
    if (text.length > LONGEST_TEXT)
      throw new MeshError('too_large', `A message holds at most ${LONGEST_TEXT} characters.`);
    if (author) this.#countFrom(author);

    const letter = { id: randomUUID(), agent: offer.agent, author: author?.spec.agent ?? null, client, text };
    if (offer.local) this.#accept(letter, offer.node);
    else
      this.database.write(
        'INSERT INTO outgoing_messages VALUES (?, ?, ?)',
        letter.id,
        offer.key,
        JSON.stringify(letter),
      );
    await this.database.durable();
    if (!offer.local) void this.#flush(offer.key);
    return { id: letter.id, to: addressOf(offer) };
  }

  /** The oldest, as many as fit in one prompt. */
  unread(agent: string): Message[] {
    const rows = this.database.all<Message>(
      'SELECT id, sender, text FROM messages WHERE agent = ? AND read_at IS NULL ORDER BY rowid LIMIT ?',
      agent,
      MOST_AT_ONCE,
    );
    const messages: Message[] = [];
    let room = LONGEST_TEXT;
    for (const { id, sender, text: stored } of rows) {
      const text: string = JSON.parse(stored);
      room -= text.length;
      if (room >= 0) messages.push({ id, sender, text });
    }
    return messages;
  }

  countUnread(agent: string): number {
    const row = this.database.get<{ count: number }>(
      'SELECT count(*) AS count FROM messages WHERE agent = ? AND read_at IS NULL',
      agent,
    );
    return row?.count ?? 0;
  }

  markRead(ids: string[]): void {
    for (const id of ids)
      this.database.write(`UPDATE messages SET read_at = ?, text = '""' WHERE id = ?`, Date.now(), id);
  }

  forgetReadBefore(time: number): void {
    this.database.write('DELETE FROM messages WHERE read_at < ?', time);
  }

  #countFrom(author: Task): void {
    const count = (this.#sentBy.get(author) ?? 0) + 1;
    if (count > MOST_FROM_ONE_TASK)
      throw new MeshError('rate_limited', `A task may leave ${MOST_FROM_ONE_TASK} messages.`);
    this.#sentBy.set(author, count);
  }

  #accept({ id, agent, author, client, text }: Letter, node: string): void {
    if (this.database.get('SELECT 1 FROM messages WHERE id = ?', id)) return;
    if (!this.service.offers().some((offer) => offer.local && offer.inbox && offer.agent === agent))
      throw new MeshError(
        'bad_request',
        `${agent} has no inbox now. Give it \`heartbeat: true\` in its node's config.`,
      );
    if (this.countUnread(agent) >= MOST_WAITING) {
      throw new MeshError(
        'queue_full',
        `${agent} has ${MOST_WAITING} unread messages. See \`a2a-mesh heartbeat\` on its node.`,
      );
    }
    const sender = author ? `${author}@${node}` : `${client ? `an ${client} client of ` : ''}the person at ${node}`;
    this.database.write('INSERT INTO messages VALUES (?, ?, ?, ?, NULL)', id, agent, sender, JSON.stringify(text));
  }

  /** In order. What is refused stays here for the next time, and does not hold up other agents' messages. */
  async #flush(key: string): Promise<void> {
    if (this.#sending.has(key)) return;
    this.#sending.add(key);
    const refusing = new Set<string>();
    const first = (): { letter: string } | undefined =>
      this.database.get(
        `SELECT letter FROM outgoing_messages WHERE node = ?
           AND letter ->> 'agent' NOT IN (SELECT value FROM json_each(?)) ORDER BY rowid LIMIT 1`,
        key,
        JSON.stringify([...refusing]),
      );
    for (let next = first(); next; next = first()) {
      const letter: Letter = JSON.parse(next.letter);
      try {
        await this.mesh.request(key, 'inbox.deliver', letter);
        this.database.write('DELETE FROM outgoing_messages WHERE id = ?', letter.id);
      } catch (error) {
        if (failureOf(error).code === 'peer_down') break;
        refusing.add(letter.agent);
        this.log.warn({ agent: letter.agent, ...failureOf(error) }, 'a message was refused, and will be sent again');
      }
    }
    this.#sending.delete(key);
  }
}
