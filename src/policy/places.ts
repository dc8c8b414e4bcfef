// What a path is to one task: its own, a secret, the node's, or somebody else's.
import { basename, dirname, join } from 'node:path';
import { type FileUse, UNKNOWN, WILDCARD } from './action.ts';
import { CREDENTIAL_PATHS, SYSTEM_SECRETS } from './credential-paths.ts';
import { approach, type Inspect, isWithin, mayName, realEntry, realPath } from './paths.ts';

export interface Layout {
  /** The task's directory. */
  root: string;
  /** `sandbox.allowed_roots` and the private HOME. */
  writable: string[];
  /** The node's home and config file. `root` and `writable` may lie inside the home. */
  nodeData: string[];
  /** Where the agent takes its rules and hooks from. By writing there it could stop itself asking. */
  agentSettings?: string[];
  userHome: string;
  /** What `~` means to the agent. */
  agentHome: string;
}

export interface Place {
  real: string;
  zone: 'node' | 'tree' | 'writable' | 'temporary' | 'outside';
  /** It came with a prompt, and so was given to be read. */
  attached?: boolean;
  /** Why this use is asked about in every mode. */
  risk?: string;
}

/** The folder in an agent's HOME that holds the files that came with its prompts. */
export const ATTACHMENTS = 'attachments';

/** Asked about like the system's secrets. A sandbox has no need to name them, or must leave part of them in sight. */
const SENSITIVE = [
  '/etc/sudoers',
  '/etc/sudoers.d',
  '/etc/ssh',
  '/run/secrets',
  '/var/run/docker.sock',
  '/Library/Keychains',
];
const PROCESS_SECRETS = ['environ', 'mem', 'root', 'cwd', 'fd', 'task'];
const VERBS = { edit: 'writes', delete: 'deletes', workdir: 'runs' };
const TEMPORARY = ['/tmp', '/var/tmp', '/dev/shm'];

export class Places {
  readonly root: string;
  readonly homes: string[];
  private readonly own: string[];
  private readonly nodeData: string[];
  private readonly secrets: string[];
  private readonly settings: string[];
  private readonly temporary: string[];
  private readonly attachments: string;
  private readonly located = new Map<string, Place>();

  constructor(
    readonly layout: Layout,
    readonly inspect: Inspect,
  ) {
    const real = (path: string) => realPath(path, inspect);
    this.root = real(layout.root);
    this.homes = [...new Set([layout.userHome, layout.agentHome].map(real))];
    this.own = [this.root, ...layout.writable.map(real)];
    this.nodeData = layout.nodeData.map(real);
    const secrets = [
      ...SYSTEM_SECRETS,
      ...SENSITIVE,
      ...this.homes.flatMap((home) => CREDENTIAL_PATHS.map((at) => join(home, at))),
    ];
    // Both names count, since dotfiles are often links into a repository of them.
    this.secrets = [...new Set([...secrets, ...secrets.map(real)])];
    this.settings = (layout.agentSettings ?? []).flatMap((path) => [realEntry(path, inspect), real(path)]);
    this.attachments = join(real(layout.agentHome), ATTACHMENTS);
    this.temporary = TEMPORARY.map(real);
  }

  locate(use: FileUse): Place {
    return this.located.getOrInsertComputed(`${use.kind} ${use.perhaps} ${use.path}`, () => this.judge(use));
  }

  private judge({ kind, path, perhaps }: FileUse): Place {
    const changes = kind === 'edit' || kind === 'delete' || kind === 'workdir';
    // A path such as "$DIR/.ssh/id_rsa" is judged as if it began at home.
    const guess = path.startsWith(`${UNKNOWN}/.`) ? `${this.homes[0]}${path.slice(1)}` : path;
    const real = (kind === 'delete' ? realEntry : realPath)(guess, this.inspect);
    if (path.startsWith(UNKNOWN) || real.includes(UNKNOWN)) {
      const certain = real.split(UNKNOWN)[0] ?? '';
      if (certain !== '' && this.reaches(certain, this.nodeData, false) && guess === path)
        return { real, zone: 'node' };
      const secret = certain.length > 1 && this.reaches(real, this.secrets, false);
      const risk = changes
        ? `${VERBS[kind]} in a place that is not known beforehand`
        : secret
          ? 'may touch credentials'
          : undefined;
      return { real: UNKNOWN, zone: 'outside', risk };
    }
    if (this.reaches(real, this.nodeData, kind === 'delete')) {
      if (!perhaps) return { real, zone: 'node' };
      // A slot lies in the node's home, so `mkdir build; cd build; cmake ..` gets here. Its parent holds nothing else.
      const isHarmless = real === dirname(this.root) && kind !== 'delete' && kind !== 'edit';
      return { real, zone: 'outside', risk: isHarmless ? undefined : "may touch the node's own data, if a `cd` fails" };
    }
    const zone = this.zoneOf(real);
    const deep = kind === 'search' || kind === 'delete';
    const secret = this.reaches(real, [...this.secrets, ...this.nodeData], deep) || exposesProcess(real);
    const risk = changes ? this.riskOfChange(kind, real, zone) : undefined;
    const attached = isWithin(real, this.attachments);
    return { real, zone, attached, risk: risk ?? (secret ? 'touches credentials' : undefined) };
  }

  /** A task's own directory is exempt from a guarded place that holds it, but not from one that it holds. */
  private reaches(path: string, guarded: string[], fromAbove: boolean): boolean {
    return guarded.some((place) => {
      const how = approach(path, place);
      if (how !== 'inside') return fromAbove && how === 'above';
      return !this.own.some((own) => own !== place && isWithin(own, place) && isWithin(path, own));
    });
  }

  /** A directory above a setting may be swapped for another, but a copy into the tree or the HOME names just that. */
  private alters(path: string, setting: string): boolean {
    const how = approach(path, setting);
    return how === 'inside' || (how === 'above' && !this.own.includes(path) && !isWithin(path, this.root));
  }

  private zoneOf(path: string): Place['zone'] {
    const within = (directories: string[]) => directories.some((directory) => isWithin(path, directory));
    if (isWithin(path, this.root)) return 'tree';
    if (within(this.own)) return 'writable';
    return within(this.temporary) && !within(this.homes) ? 'temporary' : 'outside';
  }

  private riskOfChange(kind: keyof typeof VERBS, path: string, zone: Place['zone']): string | undefined {
    if (zone === 'outside') return `${VERBS[kind]} outside the workspace`;
    // A repository's config can turn `git status` into any command, and a HEAD file can make any directory one.
    const below = zone === 'tree' ? path.slice(this.root.length).split('/') : [];
    const isHead = kind === 'edit' && below.at(-1)?.toUpperCase() === 'HEAD';
    if (isHead || below.some((component) => mayName(component, '.git'))) return "changes git's own files";
    if (kind !== 'workdir' && this.settings.some((place) => this.alters(path, place))) {
      return "changes the agent's own settings";
    }
    if (kind !== 'delete') return undefined;
    const emptied = /^[.]?$/.test(basename(path).replaceAll(WILDCARD, '')) ? dirname(path) : undefined;
    const whole = [...this.own, ...this.temporary].some((top) => top === emptied || mayHold(path, top));
    return whole ? 'deletes a whole working directory' : undefined;
  }
}

function mayHold(path: string, directory: string): boolean {
  return approach(path, directory) !== undefined && path.split('/').length <= directory.split('/').length;
}

function exposesProcess(path: string): boolean {
  const [, top = '', , entry = ''] = path.split('/');
  return mayName(top, 'proc') && PROCESS_SECRETS.some((name) => mayName(entry, name));
}
