// Finds every process that descends from an agent, however it has detached itself.
import { execFileSync } from 'node:child_process';
import { existsSync, readdirSync, readFileSync, readlinkSync } from 'node:fs';

interface Process {
  pid: number;
  parent: number;
  group: number;
  /** Tells a process from a later one with the same id. */
  started: string;
  state: string;
  /** The command line and environment, where the system gives them with the listing. */
  text?: string;
}

export interface Activity {
  /** One letter for each thread, as `ps` prints them. */
  states: string;
  /** Changes whenever the process runs. */
  work: string;
}

const HAS_PROC = process.platform === 'linux';
/** A kernel may be built without these lists. */
const LISTS_CHILDREN = existsSync(`/proc/self/task/${process.pid}/children`);

/** A process may end between being listed and being read. */
function unlessGone<T>(read: () => T): T | undefined {
  try {
    return read();
  } catch {
    return undefined;
  }
}

const readProc = (path: string): string => unlessGone(() => readFileSync(`/proc/${path}`, 'utf8')) ?? '';

const threadsOf = (pid: number | string): string[] => unlessGone(() => readdirSync(`/proc/${pid}/task`)) ?? [];

/** The names in /proc of `roots` and all below them, found without reading every process on the machine. */
function namesBelow(roots: number[]): string[] {
  const names = new Set(roots.map(String));
  for (const name of names) {
    const children = threadsOf(name).map((thread) => readProc(`${name}/task/${thread}/children`));
    for (const child of children.join(' ').match(/\d+/g) ?? []) names.add(child);
  }
  return [...names];
}

function listFromProc(names: string[]): Process[] {
  return names.flatMap((name) => {
    const stat = /^\d/.test(name) ? readProc(`${name}/stat`) : '';
    // The name, in brackets, may hold anything.
    const fields = stat.slice(stat.lastIndexOf(')') + 2).split(' ');
    const [state = '', parent, group] = fields;
    const [threads, , started] = fields.slice(17);
    // A process whose first thread has ended looks dead while the others still run.
    if (started === undefined || (/[ZX]/.test(state) && Number(threads) <= 1)) return [];
    return { pid: Number(name), parent: Number(parent), group: Number(group), started, state };
  });
}

function listFromPs(): (Process & Activity)[] {
  const columns = ['pid', 'ppid', 'pgid', 'state', 'time', 'lstart', 'command'].flatMap((name) => ['-o', `${name}=`]);
  const listing = execFileSync('/bin/ps', ['-axEww', ...columns], { env: {}, encoding: 'utf8', maxBuffer: 2 ** 28 });
  return [...listing.matchAll(/^ *(\d+) +(\d+) +(\d+) +([^Z\s])\S* +(\S+) +(.{24})(.*)$/gm)].map(
    ([, pid, parent, group, state = '', work = '', started = '', text]) => {
      return {
        pid: Number(pid),
        parent: Number(parent),
        group: Number(group),
        started,
        state,
        states: state,
        work,
        text,
      };
    },
  );
}

/** What these processes are doing. Those that have ended are left out. */
export function activityOf(pids: number[]): Activity[] {
  if (!HAS_PROC) return listFromPs().filter(({ pid }) => pids.includes(pid));
  return pids.map((pid) => {
    const status = threadsOf(pid)
      .map((thread) => readProc(`${pid}/task/${thread}/status`))
      .join('');
    const values = (pattern: RegExp): string[] => [...status.matchAll(pattern)].map(([, value = '']) => value);
    return { states: values(/^State:\s+(.)/gm).join(''), work: values(/^\w+_ctxt_switches:\s+(\d+)/gm).join() };
  });
}

/** False if the process is gone, or belongs to another user as one under `sudo` does. */
export function signal(pid: number, name: NodeJS.Signals): boolean {
  return unlessGone(() => process.kill(pid, name)) ?? false;
}

const descriptorOf = (pid: number, number: string): string =>
  unlessGone(() => readlinkSync(`/proc/${pid}/fd/${number}`)) ?? '';

/**
 * Whether its parent both writes its input and reads its output, as an agent does for an MCP or language server.
 * A command has no such input, and an orphan's new parent holds neither end. Without /proc this is never known.
 */
export function servesParent({ pid, parent }: Process): boolean {
  const held = (unlessGone(() => readdirSync(`/proc/${parent}/fd`)) ?? [])
    .filter((number) => Number(number) > 2)
    .map((number) => descriptorOf(parent, number));
  // The two ends of a pipe have one name, and those of a socket pair have two.
  const isHeld = (end: string): boolean =>
    end.startsWith('socket:')
      ? held.some((each) => each.startsWith('socket:'))
      : /^pipe:/.test(end) && held.includes(end);
  return ['0', '1'].every((number) => isHeld(descriptorOf(pid, number)));
}

export class ProcessTree {
  /** When each member started, or nothing for one that has not been seen yet. */
  #known = new Map<number, string | undefined>();

  /**
   * In a pid namespace an orphan is adopted by the namespace's first process, and so stays in the tree. Without
   * one it is known by `mark`, an entry that it inherits in its environment, or by its process group.
   */
  constructor(
    private readonly leader: number,
    private readonly mark?: string,
  ) {
    this.adopt(leader);
  }

  adopt(pid: number): void {
    this.#known.set(pid, undefined);
  }

  /** The living members, each parent before its children. */
  list(): Process[] {
    const all: Process[] = HAS_PROC ? listFromProc(this.#candidates()) : listFromPs();
    const children = Map.groupBy(all, ({ parent }) => parent);
    const members = new Set(all.filter((each) => this.#isKnown(each) || this.#isMarked(each)));
    for (const member of members) {
      for (const child of children.get(member.pid) ?? []) {
        members.delete(child);
        members.add(child);
      }
    }
    this.#known = new Map([...members].map(({ pid, started }) => [pid, started]));
    return [...members];
  }

  #candidates(): string[] {
    return this.mark === undefined && LISTS_CHILDREN ? namesBelow([...this.#known.keys()]) : readdirSync('/proc');
  }

  #isKnown({ pid, started, group }: Process): boolean {
    return group === this.leader || (this.#known.has(pid) && (this.#known.get(pid) ?? started) === started);
  }

  #isMarked({ pid, text }: Process): boolean {
    return this.mark !== undefined && (text ?? readProc(`${pid}/environ`)).includes(this.mark);
  }
}
