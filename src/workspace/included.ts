// Files sent by --include. They travel as a tar stream from the user's disk, and never become git objects.
import { createWriteStream, readFileSync } from 'node:fs';
import { copyFile, mkdir, readdir, realpath, rename, rm, stat } from 'node:fs/promises';
import { join } from 'node:path';
import { Readable } from 'node:stream';
import { pipeline } from 'node:stream/promises';
import picomatch from 'picomatch';
import { create, extract } from 'tar';
import * as z from 'zod';
import { MeshError, messageOf } from '../base/errors.ts';
import type { Limits } from '../config/schema.ts';
import { isCredential } from './credentials.ts';
import { forceDirectory, pacer, readJson, removeAll, replaceFile, statOf, unlessAbsent, unlockWay } from './disk.ts';
import { addExposure, digestOf, type Exposure } from './exposure.ts';
import { observe } from './local-file.ts';
import { staysInside } from './manifest.ts';
import { bytesOf, isWithin, onDisk, parentOf, parentsOf, textOf } from './paths.ts';
import { capped, checkTotals, type Totals } from './quota.ts';
import { secretValuesIn } from './secret-values.ts';
import type { Store } from './store.ts';
import { Traces } from './traces.ts';

/** Packages are full of sample passwords and hashes, and hold none of the user's. */
const INSTALLED = /(?:^|\/)(?:node_modules|site-packages|vendor)\//;
/** A larger file is data. */
const LARGEST_SETTINGS = 1 << 20;

/** Here alone a path is ordinary text, as globs and tar need it to be. */
export const pathsSchema = z.array(z.string());

/** Gathers the files that the globs ask for, from those that the snapshot leaves out. */
export class Selection {
  readonly paths: string[] = [];
  readonly totals: Totals = { files: 0, bytes: 0 };
  readonly #patterns: { base: string; depth: number; matches: (path: string) => boolean }[];

  constructor(
    private readonly root: string,
    globs: string[],
    private readonly nodeHome: string,
    private readonly limits: Limits,
  ) {
    this.#patterns = globs.map((given) => {
      const glob = given.replace(/^\.\/|\/+$/g, '');
      if (!staysInside(glob)) {
        throw new MeshError(
          'bad_request',
          `--include ${JSON.stringify(given)} must be relative to the top of the tree, and stay in it.`,
        );
      }
      const depth = glob.includes('**') ? Number.POSITIVE_INFINITY : glob.split('/').length;
      return { base: picomatch.scan(glob).base, depth, matches: picomatch(glob, { dot: true, nonegate: true }) };
    });
  }

  /** Takes the file, or whatever matches in the directory. Says whether a file was taken. */
  async offer(bytes: string, isDirectory: boolean): Promise<boolean> {
    if (this.#patterns.length === 0) return false;
    const path = textOf(bytes);
    const wanted = this.#patterns.some(({ matches }) => [...parentsOf(path), path].some((each) => matches(each)));
    if (!wanted && !(isDirectory && this.#mayHoldMatch(path))) return false;
    // A linked .env is common, and the link alone would be of no use there.
    const real = await realpath(onDisk(this.root, bytes)).catch(unlessAbsent);
    if (real === undefined || isWithin(real, this.nodeHome)) return false;
    if (bytesOf(path) !== bytes)
      throw new MeshError(
        'bad_workspace',
        `--include cannot send ${JSON.stringify(path)}, whose name is not UTF-8. Rename it.`,
      );
    if (isDirectory) {
      for (const entry of await readdir(real, { encoding: 'latin1', withFileTypes: true })) {
        if (entry.name !== '.git') await this.offer(`${bytes}/${entry.name}`, entry.isDirectory());
      }
      return false;
    }
    const found = await stat(real);
    if (!found.isFile()) return false;
    this.totals.files = this.paths.push(path);
    this.totals.bytes += found.size;
    checkTotals(this.totals, this.limits);
    return true;
  }

  #mayHoldMatch(directory: string): boolean {
    return this.#patterns.some(
      ({ base, depth }) =>
        directory.split('/').length < depth && (!base || isWithin(base, directory) || isWithin(directory, base)),
    );
  }
}

export async function* archiveOf(root: string, paths: string[]): AsyncGenerator<Buffer> {
  // To tar, a name that starts with "@" is another archive.
  const names = paths.map((path) => `./${path}`);
  try {
    const options = { cwd: root, follow: true, noDirRecurse: true, portable: true, strict: true };
    yield* Readable.from(create(options, names), { objectMode: false });
  } catch (error) {
    throw new MeshError(
      'bad_workspace',
      `Cannot send a file named by --include: ${messageOf(error)}. Run the task again.`,
    );
  }
}

/** Unpacks into `directory`, which exists afterwards only if all `count` files came. */
export async function stageIncluded(
  source: AsyncIterable<Buffer>,
  directory: string,
  count: number,
  limits: Limits,
): Promise<void> {
  const draft = `${directory}.new`;
  await rm(draft, { recursive: true, force: true });
  await mkdir(join(draft, 'files'), { recursive: true, mode: 0o700 });
  try {
    const file = join(draft, 'archive');
    await pipeline(capped(source, limits), createWriteStream(file));
    const paths: string[] = [];
    const filter = (name: string, entry: { type: string }): boolean => {
      const path = name.replace(/^\.\//, '');
      return staysInside(path) && /^(File|Link)$/.test(entry.type) && paths.push(path) > 0;
    };
    await extract({
      file,
      cwd: join(draft, 'files'),
      filter,
      strict: true,
      preserveOwner: false,
      // tar cannot be told to leave compression alone, but nothing may grow past what `capped` counted.
      maxDecompressionRatio: 1,
    });
    if (paths.length !== count)
      throw new MeshError(
        'bad_workspace',
        `${paths.length} of the ${count} files named by --include arrived. Run the task again.`,
      );
    await rm(file);
    await replaceFile(join(draft, 'paths'), JSON.stringify(paths));
    await addExposure(draft, await exposureOf(draft));
    await rename(draft, directory);
  } finally {
    await rm(draft, { recursive: true, force: true });
  }
}

/**
 * Copies staged files into a slot, and returns their paths. `note` lists them first, so that a crash leaves none
 * behind.
 */
export async function placeIncluded(
  directory: string,
  tree: string,
  note: string,
  mounts: string[],
): Promise<string[]> {
  const staged = await readJson(join(directory, 'paths'), pathsSchema);
  if (!staged)
    throw new MeshError(
      'bad_workspace',
      'The files named by --include are no longer on this node. Run the task again.',
    );
  const paths = staged.filter((path) => !mounts.some((mount) => isWithin(path, mount) || isWithin(mount, path)));
  await replaceFile(note, JSON.stringify(paths));
  for (const path of paths.map(bytesOf)) {
    await forceDirectory(tree, parentOf(path));
    await removeAll(tree, path);
    await copyFile(onDisk(join(directory, 'files'), path), onDisk(tree, path));
  }
  return paths;
}

/** Each one's size, by its id. */
export type Secrets = Map<string, number>;

const stagedPaths = async (directory: string): Promise<string[]> =>
  ((await readJson(join(directory, 'paths'), pathsSchema)) ?? []).map(bytesOf);

/** The staged files that look like credentials, unless the same bytes have travelled anyway. */
export async function secretsIn(store: Store, directory: string): Promise<Secrets> {
  const files = join(directory, 'files');
  const secrets = new Map<string, number>();
  for (const path of await stagedPaths(directory)) {
    if (!isCredential(files, path)) continue;
    const { entry, stat } = await observe(store, files, path);
    if (entry && stat?.size && (await store.git.ask(['cat-file', '-e', entry.id])) === undefined)
      secrets.set(entry.id, stat.size);
  }
  return secrets;
}

/** Each staged file that is a credential or holds a secret. `text` is empty for one that is too large to search. */
async function* withSecrets(directory: string): AsyncGenerator<{ path: string; text: string; values: string[] }> {
  const [files, pace] = [join(directory, 'files'), pacer()];
  for (const path of await stagedPaths(directory)) {
    const isSearched = !INSTALLED.test(path) && (statOf(onDisk(files, path))?.size ?? 0) <= LARGEST_SETTINGS;
    const text = isSearched ? readFileSync(onDisk(files, path), 'latin1') : '';
    const isSecret = isCredential(files, path);
    const values = text.includes('\0') ? [] : [...secretValuesIn(path, text, isSecret)];
    if (isSecret || values.length > 0) yield { path, text, values };
    await pace();
  }
}

/** What would give away the staged files' secrets, for a result that is made on `base`. */
export async function tracesOf(store: Store, directory: string, base: string): Promise<Traces> {
  const traces = new Traces(store, base);
  for await (const { path, values } of withSecrets(directory)) for (const value of values) traces.add(value, path);
  return traces;
}

async function exposureOf(directory: string): Promise<Exposure> {
  const exposure: Exposure = [];
  const pace = pacer();
  for await (const { path, text, values } of withSecrets(directory)) {
    const secrets: string[] = [];
    // The path stands for whatever the search has missed.
    for (const secret of new Set([path, ...(text.includes('\0') ? [text] : values)])) {
      secrets.push(digestOf(secret));
      await pace();
    }
    exposure.push({ path, content: digestOf(text), secrets });
  }
  return exposure;
}

/** Returns their paths, as bytes. */
export async function removeIncluded(tree: string, note: string): Promise<string[]> {
  const paths = ((await readJson(note, pathsSchema)) ?? []).map(bytesOf);
  for (const path of paths) if (await unlockWay(tree, path)) await removeAll(tree, path);
  return paths;
}
