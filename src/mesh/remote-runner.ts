import type { Readable } from 'node:stream';
import { pipeline } from 'node:stream/promises';
import { setTimeout as pause } from 'node:timers/promises';
import * as z from 'zod';
import { failureOf, MeshError, messageOf } from '../base/errors.ts';
import { compiled, parse } from '../base/parse.ts';
import type { Changes } from '../tasks/changes.ts';
import { type Answer, type Ended, type Entry, entrySchema } from '../tasks/event.ts';
import type { Journal } from '../tasks/journal.ts';
import type { FileRange, Offer, Runner } from '../tasks/runner.ts';
import type { Task } from '../tasks/task.ts';
import type { Result } from '../workspace/manifest.ts';
import { type SlotFile, slotFileSchema } from '../workspace/slot-files.ts';
import type { Mesh } from './mesh.ts';

// An honest page is cut at about 128 KiB, and is never empty: the executor waits for an event.
const pageSchema = compiled(z.array(z.unknown()).min(1).max(10_000).pipe(z.array(entrySchema)));
const filesSchema = z.array(slotFileSchema);
const [FIRST_RETRY_LINK_MS, LONGEST_RETRY_LINK_MS] = [50, 2000];
// Storing a result can fail for a reason that the user then mends, such as a full disk.
const RETRY_STORE_MS = 5000;
// An executor counts only its agent's output against the limit. The copy here pays for each event too, and for the
// node's own words, so it is allowed twice as much and then some.
const [EVENT_CHARS, SPARE_CHARS] = [64, 2 ** 20];

/** A task's start holds the origin's own prompt, and its end comes once. */
function costOf(task: Task, entry: Entry): number {
  if (entry.type === 'ended' || (entry.type === 'started' && !task.progress.started)) return 0;
  return 'text' in entry ? EVENT_CHARS + entry.text.length : JSON.stringify(entry).length;
}

function readReply<T>(task: Task, schema: z.ZodType<T>, reply: unknown): T {
  try {
    return parse(schema, reply);
  } catch (error) {
    const what = `${task.facts.executorName} sent a reply that cannot be read (${messageOf(error)})`;
    throw new MeshError('bad_result', `${what}. Run \`a2a-mesh doctor\` there, and upgrade the older node.`);
  }
}

/** The origin's side of a task on a peer: it copies the executor's log by asking for the events after its last. */
export class RemoteRunner implements Runner {
  /** Open tasks sent from here, for each agent on each peer. A peer's report of its load leaves them out. */
  readonly #sent = new Map<string, number>();

  constructor(
    private readonly mesh: Mesh,
    journal: Journal,
    private readonly changes: Changes,
  ) {
    const isSentTo = (peer: string, task: Task | undefined): task is Task =>
      Boolean(task?.askedHere) && task?.record.executor === peer;
    const showLink = (peer: string): void => {
      for (const task of journal.open()) if (isSentTo(peer, task) && !task.facts.unsent) this.#showLink(task);
    };
    mesh.on('up', showLink).on('down', showLink);
    mesh.handleStream(
      'task.snapshot',
      z.object({ id: z.string(), request: z.unknown() }),
      ({ id, request }, peer, stream) => {
        const task = journal.find(id);
        if (!isSentTo(peer, task) || task.closed) throw new MeshError('not_found', `Task ${id} is not open here.`);
        return pipeline(changes.serve(task, request), stream);
      },
    );
    mesh.handle('task.wanted', z.object({ ids: z.array(z.uuid()) }), async ({ ids }, peer) => {
      const tasks = ids.map((id) => journal.find(id)).filter((task) => isSentTo(peer, task));
      const wanted = tasks.filter((task) => !task.closed).map((task) => task.id);
      await tasks[0]?.durable();
      return wanted;
    });
  }

  offers(): Offer[] {
    return this.mesh.peers().flatMap(({ key, name: node, labels, projects, healthy, agents, load }) =>
      agents.map(({ name, ...offer }) => ({
        agent: name,
        ...offer,
        key,
        node,
        labels,
        projects,
        local: false,
        healthy,
        load: (Object.hasOwn(load, name) ? (load[name] ?? 0) : 0) + (this.#sent.get(`${key} ${name}`) ?? 0),
      })),
    );
  }

  async run(task: Task): Promise<Ended | undefined> {
    const { executor } = task.record;
    const line = `${executor} ${task.spec.agent}`;
    this.#sent.set(line, (this.#sent.get(line) ?? 0) + 1);
    this.#showLink(task);
    let cancelling = false;
    const forwardCancel = (): void => {
      if (!task.facts.cancelRequested || cancelling) return;
      cancelling = true;
      const send = (): Promise<unknown> => this.mesh.request(executor, 'task.cancel', { spec: task.spec });
      // Whatever stops this for good stops the copying too, which reports it.
      task
        .durable()
        .then(() => this.#acrossLinks(task, send))
        .catch(() => undefined);
    };
    const unwatch = task.watch(forwardCancel);
    try {
      // The task and its executor are on disk before the executor hears of it.
      await task.durable();
      forwardCancel();
      return await this.#copy(task);
    } finally {
      unwatch();
      this.#sent.set(line, (this.#sent.get(line) ?? 1) - 1);
    }
  }

  async answer(task: Task, answer: Answer): Promise<void> {
    await this.mesh.request(task.record.executor, 'task.answer', { id: task.id, answer });
  }

  async release(task: Task): Promise<void> {
    await this.#acrossLinks(task, () => this.mesh.request(task.record.executor, 'task.release', { id: task.id }));
  }

  async files(task: Task, glob: string): Promise<SlotFile[]> {
    const reply = await this.mesh.request(task.record.executor, 'task.files', { id: task.id, glob });
    return readReply(task, filesSchema, reply);
  }

  readFile(task: Task, range: FileRange): Promise<Readable> {
    return this.mesh.open(task.record.executor, 'task.file', { id: task.id, range });
  }

  async #copy(task: Task): Promise<Ended | undefined> {
    const { executor } = task.record;
    const next = (): Promise<unknown> =>
      task.progress.seq > 0
        ? this.mesh.request(executor, 'task.events', { id: task.id, after: task.progress.seq })
        : this.mesh.request(executor, 'task.start', {
            spec: task.spec,
            prompt: task.prompt(),
            files: task.spec.attached && task.attachments(),
            cancelled: task.facts.cancelRequested,
          });
    let room = 2 * this.mesh.quota.taskOutput + SPARE_CHARS - task.progress.replyLength;
    while (!task.closed) {
      for (const entry of readReply(task, pageSchema, await this.#acrossLinks(task, next))) {
        this.#check(task, entry);
        room -= costOf(task, entry);
        if (room < 0) this.#cutOff(task);
        if (entry.type === 'ended' && entry.state === 'rejected' && entry.seq === 1) return entry;
        if (entry.type === 'ended' && entry.result) await this.#bringHome(task, entry.result);
        task.append(entry);
      }
    }
    return undefined;
  }

  #showLink(task: Task): void {
    task.waitFor(this.mesh.isUp(task.record.executor) ? undefined : `${task.facts.executorName} to come back`);
  }

  #check(task: Task, entry: Entry): void {
    if (!task.closed && entry.seq === task.progress.seq + 1) return;
    throw new MeshError('bad_result', `${task.facts.executorName} sent event ${entry.seq} after ${task.progress.seq}.`);
  }

  #cutOff(task: Task): never {
    task.note({ cancelRequested: true });
    const what = `${task.facts.executorName} sent far more output than ${this.mesh.quota.taskOutput} bytes`;
    throw new MeshError('too_large', `${what}. If that is meant, raise limits.task_output on this node too.`);
  }

  async #bringHome(task: Task, result: Result): Promise<void> {
    const receive = (): Promise<void> =>
      this.changes.receive(task, result, (request) =>
        this.mesh.open(task.record.executor, 'task.result', { id: task.id, request }),
      );
    for (;;) {
      try {
        return await this.#acrossLinks(task, receive);
      } catch (error) {
        const { code, message } = failureOf(error);
        if ((code !== 'internal' && code !== 'git_failed') || task.facts.cancelRequested) throw error;
        task.waitFor(`the result to be stored. The last try failed: ${message}`);
        await pause(RETRY_STORE_MS);
      }
    }
  }

  /** Repeats `call` until a link lasts long enough to carry it. Losing a link never fails a task. */
  async #acrossLinks<T>(task: Task, call: () => Promise<T>): Promise<T> {
    for (let ms = FIRST_RETRY_LINK_MS; ; ms = Math.min(2 * ms, LONGEST_RETRY_LINK_MS)) {
      try {
        return await call();
      } catch (error) {
        if (failureOf(error).code !== 'peer_down') throw error;
      }
      // A peer may break a call off each time and stay up.
      await pause(ms);
      await this.mesh.whenUp(task.record.executor, new AbortController().signal);
    }
  }
}
