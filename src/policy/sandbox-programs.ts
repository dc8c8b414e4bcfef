// Finds the files that an agent's program and the toolchains on PATH need, so that a sandbox can show those alone.
import { closeSync, type Dirent, existsSync, openSync, readdirSync, readSync } from 'node:fs';
import { basename, dirname, join } from 'node:path';
import type { Environment } from '../config/presets.ts';
import { pathDirectories } from '../config/program.ts';
import { isWithin } from './paths.ts';
import { realPaths, routeTo } from './sandbox-paths.ts';

/** What a `bin` directory's programs load from beside it. */
const BESIDE_BIN = ['lib', 'lib64', 'libexec', 'include', 'share', 'ssl', 'conda-meta', 'pyvenv.cfg'];
const SCRIPT = /\.([cm]?[jt]s|py|sh|rb|pl)$/;

/** Version managers look under HOME, which is another directory for an agent, unless a variable says where. */
const VERSION_MANAGERS: Record<string, string> = {
  RUSTUP_HOME: '.rustup',
  PYENV_ROOT: '.pyenv',
  RBENV_ROOT: '.rbenv',
  VOLTA_HOME: '.volta',
  ASDF_DATA_DIR: '.asdf',
  MISE_DATA_DIR: '.local/share/mise',
};

/** The variables that lead to this machine's version managers. */
export function versionManagers(userHome: string, inherited: NodeJS.ProcessEnv): Environment {
  const places = Object.entries(VERSION_MANAGERS).map(([name, usual]): [string, string] => [
    name,
    inherited[name] ?? join(userHome, usual),
  ]);
  return Object.fromEntries(places.filter(([, directory]) => existsSync(directory)));
}

function entriesOf(directory: string): Dirent[] {
  try {
    return readdirSync(directory, { withFileTypes: true });
  } catch {
    return [];
  }
}

/** The program on a script's `#!` line. */
export function interpreterOf(file: string): string | undefined {
  const head = Buffer.alloc(256);
  try {
    const descriptor = openSync(file, 'r');
    readSync(descriptor, head);
    closeSync(descriptor);
  } catch {
    return undefined;
  }
  return /^#! *(\/[^\s\0]+)/.exec(head.toString())?.[1];
}

function ancestorsOf(path: string): string[] {
  return path === '/' ? [] : [dirname(path), ...ancestorsOf(dirname(path))];
}

export interface Surroundings {
  userHome: string;
  nodeHome: string;
  /** The directories that the sandbox covers. */
  hidden: string[];
  /** An agent may have planted links in these, so nothing in them is followed. */
  writable: string[];
}

export class ProgramFiles {
  readonly paths = new Set<string>();
  /** Directories that hold a bit of everything, and are never shown whole. */
  readonly #mixed: string[];

  constructor(private readonly around: Surroundings) {
    const atHome = ['.local', '.local/share', '.config', '.cache', 'Desktop', 'Documents', 'Downloads', 'Library'];
    this.#mixed = [...around.hidden, ...realPaths(atHome.map((name) => join(around.userHome, name)))];
  }

  /** Shows one path, and gives its real one. */
  add(path: string): string | undefined {
    const route = routeTo(path);
    if (!route || this.#isMixed(route.real)) return undefined;
    const crossed = [route.real, ...route.links.map((link) => link.path)];
    if (crossed.some((step) => this.around.writable.some((directory) => isWithin(step, directory)))) return undefined;
    this.paths.add(path);
    return route.real;
  }

  addToolchains(environment: Environment): void {
    for (const directory of pathDirectories(environment.PATH)) this.#addBin(directory);
    for (const [name, value] of Object.entries(environment)) {
      const leadsToTools = /^(JAVA_HOME|GOROOT|CUDA_(HOME|PATH)|LD_LIBRARY_PATH)$|CERT|CA_?(BUNDLE|INFO)$/.test(name);
      if (leadsToTools || name in VERSION_MANAGERS) for (const path of pathDirectories(value)) this.add(path);
    }
  }

  /** Shows a file that the agent's command line names, with its package if it is a script. */
  addArgument(path: string): void {
    if (routeTo(path)?.isDirectory !== false) return;
    if (SCRIPT.test(path) || path.includes('/node_modules/')) this.addProgram(path);
    else this.add(path);
  }

  addProgram(path: string): void {
    const real = this.#addInstalled(path);
    if (!real) return;
    const interpreter = interpreterOf(real);
    if (interpreter) this.#addInstalled(interpreter);
    if (!interpreter && !SCRIPT.test(real)) return;
    const above = ancestorsOf(real);
    for (const directory of above) for (const name of ['node_modules', 'package.json']) this.add(join(directory, name));
    const own = dirname(real);
    const root = above.find((directory) => existsSync(join(directory, 'package.json'))) ?? own;
    if (this.add(root) || this.add(own) || this.#mixed.includes(own)) return;
    // The script lies beside the node's home or the user's: it gets its fellow scripts, and nothing else there.
    for (const entry of entriesOf(own)) if (entry.isFile() && SCRIPT.test(entry.name)) this.add(join(own, entry.name));
  }

  #isMixed(real: string): boolean {
    return [...this.#mixed, this.around.nodeHome].some((directory) => isWithin(directory, real));
  }

  #addInstalled(path: string): string | undefined {
    const real = this.add(path);
    if (!real) return undefined;
    const packages = /^.*?\/node_modules(?=\/)/.exec(real)?.[0];
    if (packages) this.add(packages);
    // A venv's python is a link out of the venv, and needs both ends.
    for (const directory of [dirname(path), dirname(real)]) if (basename(directory) === 'bin') this.#addBin(directory);
    return real;
  }

  #addBin(directory: string): void {
    if (this.paths.has(directory)) return;
    const real = this.add(directory);
    if (!real || !this.around.hidden.some((hidden) => isWithin(real, hidden))) return;
    // What lies beside ~/bin is the user's own, and no part of a toolchain.
    const isPrefix = basename(real) === 'bin' && !this.around.hidden.includes(dirname(real));
    if (isPrefix) for (const name of BESIDE_BIN) this.add(join(dirname(real), name));
    if (basename(real) === '.bin') this.add(dirname(real));
    for (const entry of entriesOf(real)) {
      const link = join(real, entry.name);
      if (entry.isSymbolicLink() && routeTo(link)?.isDirectory === false) this.#addInstalled(link);
    }
  }
}
