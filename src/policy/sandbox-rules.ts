// The one list of rules from which both bubblewrap's arguments and the macOS profile are made.
import { tmpdir } from 'node:os';
import { dirname, join, relative } from 'node:path';
import { CREDENTIAL_PATHS, SYSTEM_SECRETS } from './credential-paths.ts';
import { isWithin } from './paths.ts';
import { type Route, realPaths, routeTo } from './sandbox-paths.ts';

/** Each rule covers its path and all below it, until a later rule says otherwise. */
export type Rule =
  /** `from` is the real path whose content is seen at `path`. */
  | { kind: 'read' | 'write'; path: string; from: string }
  /** Writable as before, but it cannot be renamed. */
  | { kind: 'pin'; path: string; from: string }
  | { kind: 'hide'; path: string; isDirectory: boolean }
  /** Hidden, with an empty directory of the sandbox's own in its place. */
  | { kind: 'scratch'; path: string }
  | { kind: 'link'; path: string; target: string };

export interface Enclosure {
  rules: Rule[];
  gpu: boolean;
  /** The agent starts sandboxes of its own. */
  nests: boolean;
}

export interface Mount {
  from: string;
  to: string;
  rw: boolean;
}

export interface Confinement {
  trust: 'sandboxed' | 'workspace';
  userHome: string;
  /** Hidden wherever they would be seen, with the user's credentials: the node's data and the blacklist. */
  secrets: string[];
  /** Chosen by the node. These may lie inside a secret, as a slot does in the node's home. */
  writable: string[];
  readable: string[];
  /** From the config, or found by looking. These never uncover a secret. */
  allowedRoots: string[];
  programs: string[];
  mounts: Mount[];
}

const SCRATCH = ['/tmp', '/var/tmp'];
/** Sockets of the session and of system services, and other people's files. */
const PRIVATE = ['/run', '/var/run', '/root'];
/** Other homes, disks and shares. Under WSL, /mnt holds the user's whole Windows profile. */
const DATA = ['/home', '/Users', '/mnt', '/media', '/Volumes', '/srv'];
/** Parts of the system that may lie in a hidden directory. */
const SYSTEM = ['/etc/resolv.conf', '/home/linuxbrew/.linuxbrew'];

/** The real directories that a sandbox covers unless something is granted. */
export function hiddenDirectories({ userHome, trust }: Pick<Confinement, 'userHome' | 'trust'>): string[] {
  const data = trust === 'sandboxed' ? DATA : [];
  return realPaths([...SCRATCH, tmpdir(), ...PRIVATE, ...data, userHome]).filter((path) => path !== '/');
}

const routesTo = (paths: string[]): Route[] => paths.flatMap((path) => routeTo(path) ?? []);
const byDepth = (a: string, b: string): number => a.length - b.length;

class RuleList {
  readonly #rules = new Map<string, Rule>();

  set(rule: Rule): void {
    this.#rules.set(rule.path, rule);
  }

  /** The rule that decides what is seen at `path`. */
  at(path: string): Rule {
    return this.#rules.get(path) ?? (path === '/' ? { kind: 'read', path, from: path } : this.at(dirname(path)));
  }

  shows(path: string): boolean {
    return 'from' in this.at(path);
  }

  /** Hides `secret` in each place where it is seen, a mount's second view of it included. */
  hide(secret: Route): void {
    for (const view of [this.at('/'), ...this.#rules.values()]) {
      if (!('from' in view) || !isWithin(secret.real, view.from)) continue;
      const path = join(view.path, relative(view.from, secret.real));
      if (this.at(path) !== view && this.at(path).path !== view.path) continue;
      this.set({ kind: 'hide', path, isDirectory: secret.isDirectory });
      if (view.kind === 'read') continue;
      // Renaming a directory above a secret would leave it uncovered in the next sandbox.
      for (let above = dirname(path); above.length > view.path.length; above = dirname(above)) {
        this.set({ kind: 'pin', path: above, from: join(view.from, relative(view.path, above)) });
      }
    }
  }

  list(): Rule[] {
    return [...new Set([this.#rules.get('/') ?? this.at('/'), ...this.#rules.values()])].sort((a, b) =>
      byDepth(a.path, b.path),
    );
  }
}

/** Parents come before their children. */
export function sandboxRules(confinement: Confinement): Rule[] {
  const { userHome } = confinement;
  const rules = new RuleList();
  // An agent's own settings may be among the credentials.
  const shown = realPaths(confinement.readable);
  const credentials = routesTo(CREDENTIAL_PATHS.map((path) => join(userHome, path)));
  const secrets = [
    ...routesTo([...confinement.secrets, ...SYSTEM_SECRETS]),
    ...credentials.filter(({ real }) => !shown.includes(real)),
  ];
  const isOpen = (route: Route): boolean => !secrets.some((secret) => isWithin(route.real, secret.real));
  const [home] = realPaths([userHome]);

  const scratch = realPaths([...SCRATCH, tmpdir()]);
  for (const path of hiddenDirectories(confinement)) {
    const isScratch = scratch.includes(path) && path !== home;
    rules.set(isScratch ? { kind: 'scratch', path } : { kind: 'hide', path, isDirectory: true });
  }
  const writable = [...routesTo(confinement.writable), ...routesTo(confinement.allowedRoots).filter(isOpen)];
  for (const { real } of writable) rules.set({ kind: 'write', path: real, from: real });

  const readable = [
    ...routesTo([...confinement.readable, ...(confinement.trust === 'workspace' ? [userHome] : [])]),
    ...routesTo([...confinement.programs, ...SYSTEM]).filter(isOpen),
  ];
  for (const route of readable.sort((a, b) => byDepth(a.real, b.real))) {
    const { real } = route;
    const isGranted = writable.some((granted) => isWithin(real, granted.real) && !isOpen(granted));
    if (!rules.shows(real) || !(isOpen(route) || isGranted)) rules.set({ kind: 'read', path: real, from: real });
  }
  for (const { from, to, rw } of confinement.mounts) rules.set({ kind: rw ? 'write' : 'read', path: to, from });
  for (const secret of secrets.sort((a, b) => byDepth(a.real, b.real))) rules.hide(secret);

  for (const link of [...writable, ...readable, ...routesTo([userHome, ...PRIVATE])].flatMap((route) => route.links)) {
    if (!rules.shows(link.path)) rules.set({ kind: 'link', ...link });
  }
  return rules.list();
}
