import { hash } from 'node:crypto';
import { existsSync } from 'node:fs';
import { realpath, rm, stat } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { MeshError } from '../../base/errors.ts';
import type { Facts } from '../../tasks/facts.ts';
import type { Journal } from '../../tasks/journal.ts';
import { receivedOf } from '../../tasks/received.ts';
import type { Task } from '../../tasks/task.ts';
import { named } from '../../workspace/paths.ts';
import type { Assignee } from '../inheritance.ts';
import { type ArchiveParts, archiveSite, keptArchive } from './archive-site.ts';
import { Scratch } from './scratch.ts';
import type { Site } from './site.ts';
import type { HeldSlot, Slots } from './slots.ts';
import { type TreeParts, treeSite } from './tree-site.ts';

export interface SitesParts extends ArchiveParts, TreeParts {
  scratch: string;
  slots: Slots;
  journal: Journal;
}

export type Whereabouts = Pick<Facts, 'slot' | 'scratch' | 'session'>;

const folderOf = (task: Task): string => task.spec.tree?.name ?? 'workspace';

/** Finds each task its site: a slot if it brings files, else the directory of its agent's shared process. */
export class Sites {
  readonly #scratch: Scratch;

  constructor(private readonly parts: SitesParts) {
    this.#scratch = new Scratch(parts.scratch);
  }

  /** Where this task's conversation last ran on this node. */
  whereabouts(task: Task): Whereabouts {
    if (task.progress.started && (task.facts.slot ?? task.facts.scratch)) return task.facts;
    for (const earlier of task.spec.first ? [] : this.#conversation(task)) {
      if (earlier.facts.session ?? earlier.facts.slot ?? earlier.facts.scratch) return earlier.facts;
    }
    return {};
  }

  /** Returns the facts that will lead the conversation, or crash recovery, back to the site. */
  async take(
    task: Task,
    agent: Assignee | undefined,
    last: Whereabouts,
    signal: AbortSignal,
  ): Promise<[Site, Whereabouts]> {
    const { tree, archive, agent: name } = task.spec;
    const variant = agent?.narrowed ? `+${agent.trust}` : '';
    if (!tree && !archive) {
      const scratch = last.scratch ?? join(name + variant, task.id);
      const fixed = agent?.working_dir && (await realpath(agent.working_dir).catch(() => agent.working_dir));
      return [this.#sharedSite(task, variant, fixed, scratch), { scratch }];
    }
    const project = hash('sha256', `${task.record.origin} ${tree?.project}${variant}`).slice(0, 12);
    const family = `${name}-${project}`;
    const wanted = task.progress.started || last.slot?.startsWith(`${family}-`) ? last.slot : undefined;
    const slot = await this.#takeSlot(task, family, wanted, signal);
    const site = archive
      ? archiveSite(task, archive, project, slot, this.parts)
      : treeSite(task, project, slot, this.parts);
    return [site, { slot: slot.name }];
  }

  /** The directory that the task ran in, or is running in. */
  treeOf(task: Task): string {
    const { slot, executorName } = task.facts;
    if (!slot) throw new MeshError('bad_request', `Task ${task.id} has no slot: it took no tree, or has not started.`);
    const tree = this.parts.slots.treeOf(slot, folderOf(task));
    if (existsSync(tree)) return tree;
    throw new MeshError(
      'not_found',
      `${executorName} has collected that task's slot (limits.slot_disk). --keep holds one.`,
    );
  }

  async forget(task: Task): Promise<void> {
    if (task.spec.tree) await this.parts.trees.forget(receivedOf(task));
    if (task.spec.archive) await rm(keptArchive(this.parts.kept, task), { force: true });
    const { scratch } = task.facts;
    if (!scratch) return;
    for (const other of this.#conversation(task)) if (other.facts.scratch === scratch || !other.closed) return;
    await rm(join(this.parts.scratch, scratch), { recursive: true, force: true });
  }

  /** A slot's ignored files may hold any secret that has been there, so a task must have been sent them all. */
  async #takeSlot(task: Task, family: string, wanted: string | undefined, signal: AbortSignal): Promise<HeldSlot> {
    const { slots, trees } = this.parts;
    // One that has started is coming back for its own files.
    const received = task.spec.tree && !task.progress.started ? receivedOf(task) : undefined;
    const withheld = (name: string): string[] | undefined =>
      received ? trees.withheldFrom(received, slots.stateOf(name)) : [];
    const mayUse = (name: string): boolean => withheld(name)?.length === 0;
    if (wanted && slots.isHeld(wanted)) {
      task.append({ type: 'notice', text: "Waiting for another task to leave this conversation's slot." });
    }
    const request = {
      // Else a task with secrets would take the slot that conversations without them return to.
      family: received && trees.exposureOf(received).length > 0 ? `${family}-secrets` : family,
      folder: folderOf(task),
      conversation: task.conversation,
    };
    const slot = await slots.take({ ...request, wanted, mayUse }, signal);
    if (!wanted || mayUse(wanted)) return slot;
    const files = withheld(wanted);
    const cause = files
      ? `has held secrets from ${named(files)} that this task was not sent`
      : 'has a damaged record of the secrets that it has held';
    if (slots.reservedFor(wanted) === task.conversation) {
      slot.release();
      const advice = `${files ? 'Send the same secrets with --include, or ' : ''}\`cancel\` the task that keeps it.`;
      throw new MeshError('bad_request', `This conversation's kept slot ${cause}. ${advice}`);
    }
    task.append({ type: 'notice', text: `Going on in another slot, since the last one ${cause}.` });
    return slot;
  }

  *#conversation(task: Task): Generator<Task> {
    for (const other of this.parts.journal.conversation(task.record.origin, task.spec, task)) {
      if (other.runsHere && other.spec.agent === task.spec.agent) yield other;
    }
  }

  #sharedSite({ spec }: Task, variant: string, workingDirectory: string | undefined, scratch: string): Site {
    const [{ agent, id }, directories] = [spec, this.#scratch];
    const root = workingDirectory ?? join(this.parts.scratch, scratch);
    const boundary = workingDirectory ?? dirname(root);
    return {
      // The agent's usual process may be waiting for room that only this task's end would make.
      key: `shared/${agent}${variant}${spec.lineage?.holders.length ? '/awaited' : ''}`,
      exclusive: false,
      boundary,
      root,
      launch: { project: `shared${variant}`, readable: [], mounts: [], env: {} },
      async open(): Promise<string> {
        if (workingDirectory && !(await stat(root).catch(() => undefined))?.isDirectory()) {
          throw new MeshError(
            'bad_config',
            `${root} is not a directory. Create it, or change agents.${agent}.working_dir.`,
          );
        }
        return root;
      },
      setUp: workingDirectory ? undefined : () => directories.use(root, id),
      close: async () => ({}),
      tidy: workingDirectory ? undefined : () => directories.release(root, id),
      release: () => undefined,
    };
  }
}
