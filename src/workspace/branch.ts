// Writes a result into the user's repository as a new branch. Their tree, index and HEAD are not touched.
import { MeshError } from '../base/errors.ts';
import { type Change, GITLINK, treeWith } from './changes.ts';
import { changesBetween } from './compare.ts';
import { converted, refiltered } from './conversion.ts';
import { Git } from './git.ts';
import type { Sent } from './holdings.ts';
import { branchName, type Manifest, type Result } from './manifest.ts';
import { INDEX_PACK, packOf } from './pack.ts';
import { parentsOf, textOf } from './paths.ts';
import { keyOf } from './records.ts';
import type { Store } from './store.ts';

const SETTINGS = [
  'core.hooksPath=/dev/null',
  // Hooks that are named in the config do not heed the setting above.
  'hook.reference-transaction.enabled=false',
  'hook.post-index-change.enabled=false',
  'core.splitIndex=false',
  'core.safecrlf=false',
];

/** What the last commit lacks, leaving out what only seems changed: submodules, and files outside a sparse checkout. */
async function uncommitted(store: Store, parent: string, manifest: Manifest, result: Result): Promise<Change[]> {
  const all = await changesBetween(store, parent, result.commit);
  const submodules = new Set(all.filter(({ from }) => from?.mode === GITLINK).map(({ path }) => path));
  const byAgent = new Set((await changesBetween(store, manifest.base, result.commit)).map(({ path }) => path));
  return all.filter(
    ({ path, to }) =>
      ![...parentsOf(path), path].some((each) => submodules.has(each)) && (to || !manifest.sparse || byAgent.has(path)),
  );
}

export async function writeBranch(store: Store, sent: Sent, result: Result, name: string): Promise<void> {
  const { task, root, manifest } = sent;
  if (manifest.branch === null && manifest.history.length === 0) {
    throw new MeshError(
      'bad_request',
      `${root} is not the top of a git repository, so it cannot have a branch. Use \`apply\`.`,
    );
  }
  if (!branchName.safeParse(name).success || /^-|^HEAD$|^@$|\.$/.test(name)) {
    throw new MeshError('bad_request', `${JSON.stringify(name)} cannot name a branch. Choose another name.`);
  }
  const git = Git.users(root).with({}, ...SETTINGS);
  const ref = `refs/heads/${name}`;
  // Making the branch that an unborn HEAD points at would move HEAD.
  const isCurrent = textOf((await git.ask(['symbolic-ref', '--quiet', 'HEAD'])) ?? '') === `${ref}\n`;
  if (isCurrent || (await git.ask(['show-ref', '--verify', '--quiet', ref])) !== undefined) {
    throw new MeshError('bad_request', `Branch ${name} exists already. Choose another name.`);
  }
  const commits = (await store.records.get(keyOf(task)))?.output.slice(1) ?? [];
  if (commits.length > 0) await git.run([...INDEX_PACK, '--strict'], packOf(store.git, commits, manifest.history));
  const [head] = manifest.history;
  const last = result.tip ?? head;
  const parent = (await refiltered(store, git, commits, head ?? store.emptyTree)) ?? last;
  const changes = await converted(store, git, await uncommitted(store, last ?? store.emptyTree, manifest, result));
  const tree = await treeWith(store, parent, changes, git);
  const { 'user.name': author = 'a2a-mesh', 'user.email': email = 'a2a-mesh@localhost' } = manifest.settings;
  const commit = [
    'commit-tree',
    '--no-gpg-sign',
    '-m',
    `Result of task ${task}`,
    ...(parent ? ['-p', parent] : []),
    tree,
  ];
  const isCommitted = parent !== undefined && tree === (await git.line(['rev-parse', `${parent}^{tree}`]));
  const tip = isCommitted ? parent : await git.with({}, `user.name=${author}`, `user.email=${email}`).line(commit);
  await git.run(['update-ref', '-m', `a2a-mesh: task ${task}`, ref, tip, '']);
}
