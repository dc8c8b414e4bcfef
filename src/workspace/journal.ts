// Makes an apply or an undo whole or not at all: the steps are on disk before the first is taken.
import { mkdir, rm } from 'node:fs/promises';
import { join } from 'node:path';
import * as z from 'zod';
import { MeshError, messageOf } from '../base/errors.ts';
import { changeSchema, reversed } from './changes.ts';
import { flush, LEFT_BY_A_CRASH, namesIn, readJson, removeMatching, replaceFile, statOf } from './disk.ts';
import { conflictError } from './merge.ts';
import { keyOf } from './records.ts';
import { rewrite, takenSteps } from './rewrite.ts';
import type { Store, Stores } from './store.ts';

const appliedSchema = z.object({ version: z.literal(1), steps: z.array(changeSchema), conflicts: z.array(z.string()) });
const intentSchema = appliedSchema.extend({
  operation: z.enum(['apply', 'undo']),
  task: z.string(),
  root: z.string(),
  keep: z.string(),
  idLength: z.int(),
});
export type Intent = z.output<typeof intentSchema>;

/** What applying the task did to the tree; undefined if it is not applied. */
export function appliedBy(store: Store, task: string): Promise<z.output<typeof appliedSchema> | undefined> {
  return readJson(store.records.fileOf(keyOf(task), 'applied'), appliedSchema);
}

/** The caller allows one operation at a time for each project. */
export class Journal {
  constructor(
    private readonly directory: string,
    private readonly stores: Stores,
  ) {}

  /** For when the node starts. */
  async unfinishedProjects(): Promise<string[]> {
    await removeMatching(this.directory, LEFT_BY_A_CRASH);
    return namesIn(this.directory);
  }

  async carryOut(project: string, intent: Intent): Promise<void> {
    await mkdir(this.directory, { recursive: true, mode: 0o700 });
    await replaceFile(join(this.directory, project), JSON.stringify(intent));
    const failure = await this.#finish(project, intent);
    if (failure) throw failure;
  }

  /** Finishes or rolls back what a crash left. Returns it if it was finished. */
  async settle(project: string): Promise<Intent | undefined> {
    const intent = await readJson(join(this.directory, project), intentSchema);
    // The tree may be on a disk that is not mounted yet.
    if (!intent || !statOf(intent.root)) return undefined;
    const store = this.stores.of(project, intent.idLength);
    // If the outcome is on record, only the intent's removal was cut short, and the files are the user's again.
    const isRecorded = ((await appliedBy(store, intent.task)) !== undefined) === (intent.operation === 'apply');
    const failure = await store.use(() => this.#finish(project, intent, isRecorded ? [] : intent.steps));
    return failure ? undefined : intent;
  }

  /** Returns why it rolled back, if it did. If that fails too it throws, and the intent stays for another try. */
  async #finish(project: string, intent: Intent, left = intent.steps): Promise<MeshError | undefined> {
    const { operation, task, root, keep, steps, conflicts } = intent;
    const store = this.stores.of(project, intent.idLength);
    const target = { store, root, keep };
    const failure = await rewrite(target, left, 'forward').then(
      (path) => (path === undefined ? undefined : conflictError([path], 'It was edited just now; try again.')),
      (cause: unknown) =>
        new MeshError(
          'bad_workspace',
          `Cannot write to ${root}: ${messageOf(cause)}. Nothing was changed. Fix that and try again.`,
          { cause },
        ),
    );
    const record = store.records.fileOf(keyOf(task), 'applied');
    if (failure) await rewrite(target, reversed(await takenSteps(target, left)), 'back');
    else if (operation === 'apply') await replaceFile(record, JSON.stringify({ version: 1, steps, conflicts }));
    else await rm(record, { force: true });
    await rm(join(this.directory, project));
    // An intent that came back after a power cut could roll back a finished apply.
    await flush(this.directory);
    return failure;
  }
}
