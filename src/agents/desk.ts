import { randomBytes } from 'node:crypto';
import { resolve } from 'node:path';
import { failureOf, MeshError } from '../base/errors.ts';
import type { Action } from '../policy/action.ts';
import { isWithin } from '../policy/paths.ts';
import { type Decision, decide, grantFor, type Scope } from '../policy/permissions.ts';
import { checkPattern } from '../policy/rules.ts';
import type { AuditedDecision } from '../tasks/audit.ts';
import type { Answer } from '../tasks/event.ts';
import type { Task } from '../tasks/task.ts';
import type { Output } from './output.ts';

export interface Question {
  action: Action;
  title: string;
  detail: string;
  /** The names of the ways to go ahead this once. */
  choices: string[];
}

export interface DeskParts {
  task: Task;
  output: Output;
  scope: Scope;
  /** The rules of the agents that delegated this task, which hold as well as its own. */
  inherited: Scope['rules'] | undefined;
  timeoutMs: number;
  originIsUp(): boolean;
  /** Throws if this agent may not run as `auto` here. */
  allowAuto(): void;
  audit(decision: AuditedDecision): void;
}

interface Pending {
  question: Question;
  settle(choice: number | undefined, by: string, reason: string): void;
}

const TICK_MS = 250;
// More than a person would answer. Every read of the task lists them all.
const MOST_OPEN = 100;
const WITHDRAWN = 'the agent withdrew the request';

/** A title is listed with its task for good. An approval's `detail` is never cut. */
const brief = (title: string): string => title.slice(0, 2002).replace(/^(.{1000}).+/su, '$1…');

/** Answers one task's permission requests: by policy where it can, else by asking a person. */
export class Desk {
  /** Why the latest refused request was refused. */
  lastDenial: string | undefined;
  readonly #pending = new Map<string, Pending>();
  readonly #allowedPaths = new Set<string>();
  #closedBecause: string | undefined;

  constructor(private readonly parts: DeskParts) {}

  /** A person has yet to answer this task, or one that it delegated. */
  get waiting(): boolean {
    return this.#pending.size > 0 || this.parts.task.progress.approvals.length > 0;
  }

  /** Resolves to the index of the choice to take, or to undefined for no. */
  async ask(question: Question, withdrawn?: AbortSignal): Promise<number | undefined> {
    const { outcome, reason } = this.#decide(question.action);
    const refuse = (why: string): undefined => void this.#record(question, false, 'policy', why);
    if (outcome === 'deny') return refuse(reason);
    if (withdrawn?.aborted) return refuse(WITHDRAWN);
    if (question.choices.length === 0) return refuse('the agent offered no way to allow it just once');
    if (outcome === 'allow' && question.choices.length === 1) {
      this.#record(question, true, 'policy', reason);
      return 0;
    }
    const why = outcome === 'allow' ? 'the agent offers several choices' : reason;
    if (this.#closedBecause) return refuse(this.#closedBecause);
    if (!this.parts.task.spec.can_ask) return refuse(`${why}, and this caller cannot be asked`);
    if (this.#pending.size >= MOST_OPEN) return refuse(`${MOST_OPEN} of its questions are open already`);
    const choice = await this.#askPerson(question, why, withdrawn);
    await this.parts.task.durable();
    return choice;
  }

  /** ACP's file calls are judged like any request, except that a path is not asked about twice. */
  async checkFileCall<T>(kind: 'read' | 'edit', path: string, call: () => Promise<T>): Promise<T> {
    const question: Question = {
      action: { kind, paths: [path] },
      title: `${kind} ${path}`,
      detail: path,
      choices: ['allow'],
    };
    const { scope } = this.parts;
    // No approval could let the node itself reach outside the task's directory.
    if (!isWithin(resolve(scope.cwd, path), scope.root))
      this.#record(question, false, 'policy', "outside the task's directory");
    else if (this.#allowedPaths.has(`${kind} ${path}`) || (await this.ask(question)) !== undefined) {
      return call().catch((error) => {
        if (failureOf(error).code === 'forbidden') this.#record(question, false, 'policy', error.message);
        throw error;
      });
    }
    throw new MeshError('forbidden', `${path} was refused: ${this.lastDenial}.`);
  }

  answer(answer: Answer, by: string): void {
    const { scope, allowAuto } = this.parts;
    const pending = this.#pending.get(answer.approval);
    if (!pending) throw noSuchApproval(answer.approval);
    if (!answer.allow) {
      pending.settle(undefined, by, `denied from ${by}`);
      return;
    }

    const choice = pick(pending.question.choices, answer.choice);
    if (answer.rest) allowAuto();
    if (typeof answer.for_task === 'string') checkPattern(answer.for_task);
    if (answer.rest) scope.mode = 'auto';
    if (answer.for_task)
      scope.granted.push(answer.for_task === true ? grantFor(pending.question.action) : answer.for_task);
    pending.settle(choice, by, `approved from ${by}`);
    for (const { question, settle } of this.#pending.values()) {
      const { outcome, reason } = this.#decide(question.action);
      if (outcome === 'allow' && question.choices.length === 1) settle(0, by, reason);
    }
  }

  /** Denies what is open, and whatever would be asked later. */
  close(reason: string): void {
    this.#closedBecause ??= reason;
    for (const { settle } of this.#pending.values()) settle(undefined, 'policy', reason);
  }

  #decide(action: Action): Decision {
    const { scope, inherited } = this.parts;
    const own = decide(action, scope);
    const above = inherited && own.outcome !== 'deny' ? decide(action, { ...scope, rules: inherited }) : own;
    return above.outcome === 'allow' ? own : above;
  }

  #askPerson(question: Question, reason: string, withdrawn: AbortSignal | undefined): Promise<number | undefined> {
    const id = randomBytes(6).toString('hex');
    return new Promise((resolve) => {
      const settle: Pending['settle'] = (choice, by, why) => {
        if (!this.#pending.delete(id)) return;
        clearInterval(clock);
        this.#record(question, choice !== undefined, by, why, id);
        resolve(choice);
      };
      let left = this.parts.timeoutMs;
      const clock = setInterval(() => {
        if (this.parts.originIsUp()) left -= TICK_MS;
        if (left <= 0) settle(undefined, 'policy', 'nobody answered in time (approvals.timeout)');
      }, TICK_MS);
      this.#pending.set(id, { question, settle });
      withdrawn?.addEventListener('abort', () => settle(undefined, 'policy', WITHDRAWN));
      const { title, detail, choices } = question;
      const approval = { id, title: brief(title), detail, reason, choices: choices.length > 1 ? choices : [] };
      this.parts.output.event({ type: 'approval', approval });
    });
  }

  #record({ action, title, detail }: Question, allowed: boolean, by: string, reason: string, approval?: string): void {
    if (!allowed) this.lastDenial = reason;
    if (allowed && 'paths' in action) for (const path of action.paths) this.#allowedPaths.add(`${action.kind} ${path}`);
    const { audit, output } = this.parts;
    const decision: AuditedDecision = {
      action: action.kind,
      detail: 'paths' in action ? action.paths.join(' ') : detail,
      outcome: allowed ? 'allowed' : 'denied',
      decided_by: by,
      reason,
    };
    audit(decision);
    // What is allowed makes no event, but an endless run of it must end too.
    output.admit(JSON.stringify(decision));
    if (approval || !allowed) output.event({ type: 'decision', approval, title: brief(title), allowed, reason });
  }
}

export function noSuchApproval(id: string): MeshError {
  return new MeshError('not_found', `Approval ${id} is not open. It may have been answered already.`);
}

function pick(choices: string[], given: string | undefined): number {
  if (choices.length === 1) return 0;
  const index = choices.findIndex((name, at) => given === name || given === String(at + 1));
  if (index >= 0) return index;
  const list = choices.map((name, at) => `${at + 1} (${name})`).join(', ');
  throw new MeshError('bad_request', `The agent offers several choices. Give one of ${list}.`);
}
