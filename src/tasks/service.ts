import { randomUUID } from 'node:crypto';
import type { Readable } from 'node:stream';
import { MeshError } from '../base/errors.ts';
import type { ProjectConfig } from '../config/schema.ts';
import type { SlotFile } from '../workspace/slot-files.ts';
import type { Changes } from './changes.ts';
import type { Dispatch } from './dispatch.ts';
import type { Answer } from './event.ts';
import type { Journal } from './journal.ts';
import { addressOf, matching, type Preferences, place, unknownAddress } from './placement.ts';
import type { FileRange, Offer } from './runner.ts';
import type { TaskOptions, TaskSpec } from './spec.ts';
import type { Facts, Task } from './task.ts';

export interface TaskRequest extends Pick<TaskSpec, 'door' | 'can_ask' | 'archive'> {
  address: string | undefined;
  prompt: string;
  options?: TaskOptions;
  /** A conversation to go on with, or a caller's name for a new one. */
  context?: string | undefined;
  /** A task whose conversation must be the one that goes on. */
  continues?: Task | undefined;
  /** Where the caller stands. The git tree around it travels, or else `directory`. */
  workspace?: { cwd: string; directory?: string | undefined; include: string[] } | undefined;
  retry?: boolean | undefined;
  /** Cancel the conversation's unfinished tasks instead of waiting for them. */
  interrupt?: boolean | undefined;
  alias?: string | undefined;
  caller?: Facts['caller'];
}

export interface ServiceParts {
  journal: Journal;
  dispatch: Dispatch;
  changes: Changes;
  name: string;
  defaultAgent: string | undefined;
  projects: Record<string, ProjectConfig>;
}

// A cancel usually lands in milliseconds. One for a node that is away stays pending, and the caller is told so.
const CANCEL_WAIT_MS = 5000;

/** Starts with the time, so that the index of contexts grows at one end. */
function newContextId(): string {
  const time = Date.now().toString(16).padStart(12, '0');
  return `${time.slice(0, 8)}-${time.slice(8)}-7${randomUUID().slice(15)}`;
}

function titleOf(prompt: string): string {
  return /\S[^\r\n]{0,119}/u.exec(prompt)?.[0] ?? '';
}

function cannotContinue({ spec, facts, askedHere, state }: Task): MeshError {
  const address = addressOf({ agent: spec.agent, node: facts.executorName });
  let why = state === 'rejected' ? 'never began' : `is with ${address}, and can go on only there`;
  if (!askedHere || spec.door !== 'operator') why = `can go on only where it began: ${spec.door}@${facts.originName}`;
  return new MeshError('bad_request', `That conversation ${why}.`);
}

/** What every door calls to start, cancel and answer tasks. */
export class TaskService {
  accepting = true;

  constructor(private readonly parts: ServiceParts) {}

  offers(): Offer[] {
    return this.parts.dispatch.offers();
  }

  /** Resolves once the task is on disk. */
  async submit(request: TaskRequest): Promise<Task> {
    const { journal, changes, dispatch, name, projects } = this.parts;
    const { can_ask, archive, workspace, prompt, continues } = request;
    const title = titleOf(prompt);
    if (!title) throw new MeshError('bad_request', 'The prompt is empty. Say what the agent should do.');
    if (!this.accepting)
      throw new MeshError('node_stopped', 'This node is stopping. Send the task once it is up again.');

    const context = continues?.spec.context ?? request.context;
    const ids = { id: randomUUID(), context: context ?? newContextId(), door: request.door };
    const tree =
      workspace && (await changes.locate(workspace.cwd, workspace.directory ?? continues?.record.root ?? undefined));
    if (!tree && workspace?.include.length) {
      throw new MeshError(
        'bad_request',
        'There is no tree to include files from. Run inside a git tree, or give --workspace.',
      );
    }
    if (!tree && request.options?.keep) {
      throw new MeshError('bad_request', '--keep holds a slot, and only a task with a tree has one. Give --workspace.');
    }
    const previous = context === undefined ? undefined : this.#previous(ids, request.address);
    if (continues && !previous) throw cannotContinue(continues);
    const address = previous ? undefined : (request.address ?? this.#defaultAddress());
    const preferences = { project: tree?.name, warm: tree && journal.latest(tree.root)?.record.executor };
    const choose = (): Offer => this.#place(address, previous, preferences);
    let offer = choose();

    const facts: Partial<Facts> = { address, retry: request.retry, caller: request.caller };
    let manifest: TaskSpec['tree'];
    if (tree) {
      const include = [...workspace.include, ...(projects[tree.name]?.include ?? [])];
      if (previous && !previous.finished) facts.follows = { task: previous.id, cwd: workspace.cwd, include };
      else {
        const taken = await changes.snapshot(ids, tree, include);
        manifest = taken.manifest;
        Object.assign(facts, taken.facts);
        // Other tasks may have been placed while the snapshot was taken.
        offer = choose();
      }
    }
    const model = request.options?.model ?? previous?.spec.model;
    const unsent = !offer.healthy || facts.follows ? true : undefined;
    const task = journal.create(
      {
        spec: { ...request.options, model, ...ids, agent: offer.agent, title, can_ask, archive, tree: manifest },
        origin: journal.self,
        executor: offer.key,
        alias: request.alias ?? null,
        root: tree?.root ?? null,
        facts: { ...facts, unsent, originName: name, executorName: offer.node },
      },
      prompt,
    );
    if (request.interrupt) this.#interrupt(task);
    dispatch.carry(task);
    await task.durable();
    return task;
  }

  /** Takes a task from another node. Asking again returns the same task, so it starts at most once. */
  host(origin: { key: string; name: string }, spec: TaskSpec, prompt: string, cancelled = false): Task {
    const { journal, dispatch, name } = this.parts;
    const known = journal.find(spec.id);
    if (known?.record.origin === origin.key && known.runsHere) return known;
    if (known) throw new MeshError('forbidden', `Task ${spec.id} belongs to another node.`);
    const facts = { originName: origin.name, executorName: name, cancelRequested: cancelled || undefined };
    const task = journal.create(
      { spec, origin: origin.key, executor: journal.self, alias: null, root: null, facts },
      prompt,
    );
    dispatch.carry(task);
    return task;
  }

  /** Resolves when the task has ended, or when the cancel is stored and cannot be delivered yet. */
  async cancel(task: Task): Promise<void> {
    if (task.kept) {
      await this.parts.dispatch.runnerOf(task).release(task);
      return task.note({ released: true });
    }
    if (task.state === 'canceled' || task.facts.released) return;
    if (task.finished) throw new MeshError('task_ended', `Task ${task.id} has already ended: it is ${task.state}.`);
    task.note({ cancelRequested: true });
    await task.durable();
    const reachable = this.offers().some((offer) => offer.key === task.record.executor && offer.healthy);
    if (reachable || task.facts.unsent) await task.until(() => task.finished, { ms: CANCEL_WAIT_MS });
  }

  /** `by` names the node whose operator or caller answered. */
  async answer(task: Task, answer: Answer, by = this.parts.name): Promise<void> {
    await this.parts.dispatch.runnerOf(task).answer(task, answer, by);
    const isOpen = (): boolean => task.progress.approvals.some(({ id }) => id === answer.approval);
    await task.until(() => !isOpen(), { ms: CANCEL_WAIT_MS });
  }

  files(task: Task, glob: string): Promise<SlotFile[]> {
    return this.parts.dispatch.runnerOf(task).files(task, glob);
  }

  readFile(task: Task, range: FileRange): Promise<Readable> {
    return this.parts.dispatch.runnerOf(task).readFile(task, range);
  }

  #interrupt(successor: Task): void {
    for (const task of this.parts.journal.open()) {
      const isEarlier = task !== successor && task.conversation === successor.conversation;
      if (isEarlier && task.spec.agent === successor.spec.agent) task.note({ cancelRequested: true });
    }
  }

  /** The latest task of this conversation with the agent at `address`. */
  #previous(ids: Pick<TaskSpec, 'context' | 'door'>, address: string | undefined): Task | undefined {
    const { journal } = this.parts;
    const meant = address === undefined ? undefined : matching(address, this.offers());
    for (const task of journal.conversation(journal.self, ids)) {
      if (task.facts.supersededBy || task.state === 'rejected') continue;
      if (!meant || meant.some(({ key, agent }) => key === task.record.executor && agent === task.spec.agent))
        return task;
    }
    return undefined;
  }

  #defaultAddress(): string {
    const offers = this.offers();
    const names = new Set(offers.map((offer) => offer.agent));
    const address = this.parts.defaultAgent ?? (names.size === 1 ? offers[0]?.agent : undefined);
    if (address === undefined) throw unknownAddress(undefined, offers);
    return address;
  }

  #place(address: string | undefined, previous: Task | undefined, preferences: Preferences): Offer {
    const offers = this.offers();
    const offer = previous
      ? offers.find(({ key, agent }) => key === previous.record.executor && agent === previous.spec.agent)
      : place(address ?? '', offers, preferences);
    if (offer) return offer;
    throw unknownAddress(
      previous ? addressOf({ agent: previous.spec.agent, node: previous.facts.executorName }) : address,
      offers,
    );
  }
}
