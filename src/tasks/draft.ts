// Turns a request into a task: which conversation it belongs to, which node gets it, and which files go along.
import { MeshError } from '../base/errors.ts';
import type { ProjectConfig } from '../config/schema.ts';
import type { Manifest } from '../workspace/manifest.ts';
import type { GivenFile } from './attachment.ts';
import type { Changes } from './changes.ts';
import type { Dispatch } from './dispatch.ts';
import type { Facts } from './facts.ts';
import { newContextId, newTaskId } from './ids.ts';
import type { Journal } from './journal.ts';
import { matching, place, unknownAddress } from './placement.ts';
import type { NewTask } from './rows.ts';
import type { Offer } from './runner.ts';
import type { TaskOptions, TaskSpec } from './spec.ts';
import type { Task } from './task.ts';

export interface TaskRequest
  extends Pick<TaskSpec, 'door' | 'can_ask' | 'archive' | 'lineage' | 'a2a'>,
    Pick<Facts, 'retry' | 'caller' | 'parent' | 'step'> {
  address: string | undefined;
  /** The name of the pipeline whose plan the prompt is. It runs here, and needs no address. */
  pipeline?: string;
  prompt: string;
  files?: GivenFile[] | undefined;
  /** A request with the key of an earlier one gets that one's task, if their digests are the same. */
  once?: { key: string; digest: string } | undefined;
  options?: TaskOptions;
  /** A conversation to go on with, or a caller's name for a new one. */
  context?: string | undefined;
  /** A task whose conversation must be the one that goes on. */
  continues?: Task | undefined;
  /** Cancel the conversation's unfinished tasks instead of waiting for them. */
  interrupt?: boolean | undefined;
  /** Where the caller stands. The git tree around it travels, or else `directory`. */
  workspace?: { cwd: string; directory?: string | undefined; include: string[] } | undefined;
  /** A subtask's files, which come from its parent's slot. */
  lent?: { root: string; name: string; snapshot(task: string): Promise<Manifest> } | undefined;
  alias?: string | undefined;
  /** What it writes is committed together with the task. */
  onCreate?(task: Task): void;
}

export interface DraftParts {
  journal: Journal;
  dispatch: Dispatch;
  changes: Changes;
  name: string;
  defaultAgent: string | undefined;
  projects: Record<string, ProjectConfig>;
}

type Ids = Pick<TaskSpec, 'id' | 'context' | 'door'>;
type Executor = Pick<Offer, 'agent' | 'key' | 'node' | 'healthy'>;

interface Luggage {
  root: string;
  name: string;
  pack(ids: Ids, previous: Task | undefined): Promise<{ manifest?: Manifest; facts?: Partial<Facts> }>;
}

function cannotContinue({ spec, facts, askedHere, state, address }: Task, door: string): MeshError {
  let why = state === 'rejected' ? 'never began' : `is with ${address}, and can go on only there`;
  if (!askedHere || spec.door !== door) why = `can go on only where it began: ${spec.door}@${facts.originName}`;
  return new MeshError('bad_request', `That conversation ${why}.`);
}

/** The latest task of this conversation with the agent at `address`. */
function previousOf(ids: Ids, address: string | undefined, { journal, dispatch }: DraftParts): Task | undefined {
  const meant = address === undefined ? undefined : matching(address, dispatch.offers());
  for (const task of journal.conversation(journal.self, ids)) {
    if (task.facts.supersededBy || task.state === 'rejected') continue;
    if (!meant || meant.some((offer) => isWhere(task, offer))) return task;
  }
  return undefined;
}

const isWhere = (task: Task, { key, agent }: Offer): boolean =>
  key === task.record.executor && agent === task.spec.agent;

function defaultAddress({ dispatch, defaultAgent }: DraftParts): string {
  const offers = dispatch.offers();
  const address =
    defaultAgent ?? (new Set(offers.map((offer) => offer.agent)).size === 1 ? offers[0]?.agent : undefined);
  if (address === undefined) throw unknownAddress(undefined, offers);
  return address;
}

async function luggageOf(
  { workspace, lent, continues }: TaskRequest,
  { changes, projects }: DraftParts,
): Promise<Luggage | undefined> {
  if (lent) return { ...lent, pack: async ({ id }) => ({ manifest: await lent.snapshot(id) }) };
  const tree =
    workspace && (await changes.locate(workspace.cwd, workspace.directory ?? continues?.record.root ?? undefined));
  if (!tree && workspace?.include.length) {
    throw new MeshError(
      'bad_request',
      'There is no tree to include files from. Run inside a git tree, or give --workspace.',
    );
  }
  if (!tree) return undefined;
  const include = [...workspace.include, ...(projects[tree.name]?.include ?? [])];
  return {
    ...tree,
    pack: async (ids, previous) =>
      previous && !previous.finished
        ? { facts: { follows: { task: previous.id, cwd: workspace.cwd, include }, unsent: true } }
        : changes.snapshot(ids, tree, include),
  };
}

export async function draftTask(request: TaskRequest, parts: DraftParts): Promise<NewTask> {
  const { journal, dispatch, name } = parts;
  const { door, can_ask, archive, lineage, continues, options, pipeline, retry, caller, parent, step } = request;
  const title = /\S[^\r\n]{0,119}/u.exec(pipeline ?? request.prompt)?.[0];
  if (!title) throw new MeshError('bad_request', 'The prompt is empty. Say what the agent should do.');
  const luggage = await luggageOf(request, parts);
  if (!luggage && options?.keep) {
    throw new MeshError('bad_request', '--keep holds a slot, and only a task with a tree has one. Give --workspace.');
  }

  const context = continues?.spec.context ?? request.context;
  const ids = { id: newTaskId(), context: context ?? newContextId(), door };
  const previous = context === undefined ? undefined : previousOf(ids, request.address, parts);
  if (continues && !previous) throw cannotContinue(continues, door);
  const address = previous || pipeline ? undefined : (request.address ?? defaultAddress(parts));
  const preferences = { project: luggage?.name, warm: luggage && journal.latest(luggage.root)?.record.executor };
  const choose = (): Executor => {
    if (pipeline) return { agent: 'pipeline', key: journal.self, node: name, healthy: true };
    const offers = dispatch.offers();
    const offer = previous ? offers.find((each) => isWhere(previous, each)) : place(address ?? '', offers, preferences);
    if (!offer) throw unknownAddress(previous?.address ?? address, offers);
    return offer;
  };

  // An unknown address fails before the snapshot, and the choice is made after it, when loads may have changed.
  if (luggage) choose();
  const packed = luggage && (await luggage.pack(ids, previous));
  const { agent, key, node, healthy } = choose();
  const model = options?.model ?? previous?.spec.model;
  const [first, attached] = [context === undefined || undefined, request.files?.length ? true : undefined];
  return {
    spec: {
      ...{ id: ids.id, context: ids.context, door, agent, title, can_ask, archive, lineage, first, attached },
      a2a: request.a2a,
      tree: packed?.manifest,
      ...options,
      model,
    },
    origin: journal.self,
    executor: key,
    alias: request.alias ?? null,
    root: luggage?.root ?? null,
    facts: {
      originName: name,
      executorName: node,
      ...{ address, retry, caller, parent, step },
      requestDigest: request.once?.digest,
      pipeline: pipeline ? true : undefined,
      unsent: healthy ? undefined : true,
      ...packed?.facts,
    },
  };
}
