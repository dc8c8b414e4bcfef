// Fetches a result, checks it, and stores it.
import { MeshError } from '../base/errors.ts';
import type { Limits } from '../config/schema.ts';
import { countedChanges } from './changes.ts';
import { requireHeld, type Sent } from './holdings.ts';
import { checkChanges, collideIn, growthOf, surveyTree } from './inspect.ts';
import type { Fetch, FileChange, Result } from './manifest.ts';
import { commitsSince, INDEX_PACK, withBoundary } from './pack.ts';
import { capped, checkTotals } from './quota.ts';
import { keyOf, type Store } from './store.ts';

/** `surveyTree` refuses these itself, and can say where they are. */
const STRICT = '--strict=hasDot=ignore,hasDotdot=ignore,hasDotgit=ignore';
/** These say nothing against the result. */
const LOCAL_TROUBLE = /No space left|quota exceeded|Permission denied|Read-only file system|not on the PATH/;

function refusal(complaint: string): MeshError {
  if (LOCAL_TROUBLE.test(complaint)) return new MeshError('git_failed', `Cannot store the result: ${complaint}`);
  return new MeshError('bad_result', `The result was refused, because git finds it unsound: ${complaint}`);
}

function refuse(error: unknown): never {
  throw error instanceof MeshError && error.code === 'git_failed' ? refusal(error.message) : error;
}

export async function receiveResult(
  store: Store,
  sent: Sent,
  result: Result,
  fetch: Fetch,
  limits: Limits,
): Promise<FileChange[]> {
  const { base, history } = sent.manifest;
  const [stored] = await requireHeld(store, sent);
  if (stored === result.commit) return (await countedChanges(store.git, base, result.commit)).files;
  const commits = await withBoundary(store, history, async (git) => {
    const { code, complaint } = await git.attempt(
      [...INDEX_PACK, STRICT],
      capped(await fetch({ want: 'result' }), limits),
    );
    if (code !== 0) throw refusal(complaint);
    return commitsSince(git, result.tip, history).catch(refuse);
  });
  const suspects = await surveyTree(store.git, result.commit, limits).catch(refuse);
  const { changes, files } = await countedChanges(store.git, base, result.commit).catch(refuse);
  checkTotals({ files: 0, bytes: sent.manifest.bytes + (await growthOf(store.git, changes)) }, limits);
  await checkChanges(changes, suspects, (one, other) => collideIn(sent.root, one, other));
  await store.hold(keyOf(sent.task), () => ({ output: [result.commit, ...commits] }));
  return files;
}
