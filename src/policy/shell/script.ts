// The shell classifier: follows a command line through every branch, without running it, and lists its effects.
import { type AndOr, type Assignment, type Command, type For, forEachChild, parse, type SyntaxNode } from 'unbash';
import { type Effect, MAX_COMMAND, UNKNOWN, WILDCARD } from '../action.ts';
import type { Inspect } from '../paths.ts';
import { Budget } from './budget.ts';
import { type Outcome, runBuiltin } from './builtins.ts';
import { Commands } from './commands.ts';
import { checkEvaluation } from './evaluation.ts';
import { expandText, expandWord, MARKERS, type Surroundings } from './expansion.ts';
import { redirecting } from './redirects.ts';
import { TOO_COMPLEX } from './risks.ts';
import { either, isSettled, type State, without, withParameters } from './state.ts';

interface Start {
  cwd: string;
  root: string;
  userHome: string;
  agentHome: string;
  inspect: Inspect;
}

export function effectsOfCommand(source: string, start: Start): Effect[] {
  if (source.length > MAX_COMMAND) return [{ kind: 'risk', reason: TOO_COMPLEX }];
  const walk = new Walk(start);
  try {
    walk.all(source);
    return walk.commands.effects;
  } catch (error) {
    if (!(error instanceof RangeError)) throw error;
    return [...walk.commands.effects, { kind: 'risk', reason: TOO_COMPLEX }];
  }
}

const afterwards = ({ succeeded, failed }: Outcome) => either(succeeded, failed ?? succeeded);

class Walk {
  private readonly budget = new Budget();
  readonly commands = new Commands(this.budget, (source, state) => this.source(source, state));
  private readonly functions = new Map<string, Set<SyntaxNode>>();
  private readonly uncalled = new Map<SyntaxNode, State>();
  private jumped: State | undefined;

  constructor(private readonly start: Start) {}

  all(source: string): void {
    const variables = new Map(Object.entries({ HOME: this.start.agentHome, TMPDIR: '/tmp' }));
    if (MARKERS.some((marker) => source.includes(marker))) this.commands.risk('holds control characters');
    const first = { variables, directories: [this.start.cwd] };
    if (this.start.cwd !== this.start.root) this.commands.use('read', '.', first);
    this.source(source, first);
    for (const [body, state] of this.uncalled) this.walk(body, withParameters(state, []));
  }

  private source(source: string, state: State): State {
    // The parser's time grows with the square of the number of here-documents.
    this.budget.spend(source.length + source.split('<<').length ** 2 / 100);
    if (source.includes(UNKNOWN) || source.includes(WILDCARD)) this.commands.unreadable();
    return this.walk(parse(source), state);
  }

  private walk(node: SyntaxNode, state: State): State {
    return afterwards(this.step(node, state));
  }

  private step(node: SyntaxNode, state: State): Outcome {
    return this.budget.nested(() => {
      if (node.type === 'Command') return this.command(node, state);
      return node.type === 'AndOr' ? this.chain(node, state) : { succeeded: this.construct(node, state) };
    });
  }

  private construct(node: SyntaxNode, state: State): State {
    switch (node.type) {
      case 'Script':
        if (node.errors?.length) this.commands.risk('cannot be parsed as a shell command');
        return this.inTurn(node, state);
      case 'Statement':
        return node.background ? this.aside(node, state) : this.inTurn(node, state);
      case 'CompoundList':
      case 'BraceGroup':
        return this.inTurn(node, state);
      case 'Pipeline': {
        // The last command of a pipeline runs in the shell itself under zsh, and apart from it under bash.
        const ends = node.commands.map((command) => this.walk(command, state));
        return either(ends.at(-1) ?? state, state);
      }
      case 'Redirected':
        for (const redirect of node.redirects) this.walk(redirect, state);
        return redirecting(node.redirects, this.around(state), this.commands, () => this.walk(node.command, state));
      case 'If':
      case 'Elif':
      case 'Case':
      case 'CaseItem':
        return this.perhaps(node, state);
      case 'For':
      case 'Select':
        return this.forLoop(node, state);
      case 'While':
        return this.repeat(state, (from) => this.perhaps(node, from));
      case 'ArithmeticFor': {
        const first = node.initialize?.type === 'ArithmeticBinary' ? node.initialize.left : undefined;
        const counting =
          first?.type === 'ArithmeticWord' ? this.commands.assign(first.value, '0', state, false) : state;
        return this.repeat(counting, (from) => this.perhaps(node, from));
      }
      case 'Function':
        this.commands.run([`${node.name.value}()`], 'other');
        this.functions.getOrInsert(node.name.value, new Set()).add(node.body);
        this.uncalled.set(node.body, state);
        return state;
      default:
        checkEvaluation(node, this.commands);
        return this.aside(node, state);
    }
  }

  private inTurn(node: SyntaxNode, state: State): State {
    let current = state;
    forEachChild(node, (child) => {
      current = this.walk(child, current);
    });
    return current;
  }

  /** Each child may or may not run. */
  private perhaps(node: SyntaxNode, state: State): State {
    let current = state;
    forEachChild(node, (child) => {
      current = either(current, this.walk(child, current));
    });
    return current;
  }

  /** The children cannot change this shell: a subshell, or the substitutions in a word. */
  private aside(node: SyntaxNode, state: State): State {
    forEachChild(node, (child) => this.walk(child, state));
    return state;
  }

  /** A loop or a function may end at a `break`, `continue` or `return` as well as at its end. */
  private withJumps(body: () => State): State {
    const outer = this.jumped;
    this.jumped = undefined;
    const end = body();
    const inner: State | undefined = this.jumped;
    // `break 2` leaves the enclosing loop too.
    this.jumped = outer && inner ? either(outer, inner) : (outer ?? inner);
    return either(end, inner ?? end);
  }

  private repeat(state: State, body: (from: State) => State): State {
    for (let current = state; ;) {
      const wider = either(
        current,
        this.withJumps(() => body(current)),
      );
      if (isSettled(current, wider)) return wider;
      current = wider;
    }
  }

  private forLoop(node: Omit<For, 'type'>, state: State): State {
    for (const word of node.wordlist ?? []) this.walk(word, state);
    const values = node.wordlist?.flatMap((word) => expandWord(word, this.around(state))) ?? [UNKNOWN];
    const turn = (from: State, value: string) =>
      this.walk(node.body, this.commands.assign(node.name.value, value, from, false));
    return this.repeat(state, (from) =>
      (values.length > 0 ? values : [UNKNOWN]).reduce((all, value) => either(all, turn(from, value)), from),
    );
  }

  private chain({ commands, operators }: AndOr, state: State): Outcome {
    let succeeded = state;
    let failed: State | undefined;
    commands.forEach((command, index) => {
      const onFailure = operators[index - 1] === '||';
      const next = this.step(command, onFailure ? (failed ?? succeeded) : succeeded);
      const exits =
        command.type === 'Command' &&
        command.name?.text === 'exit' &&
        command.redirects.length === 0 &&
        !this.functions.has('exit');
      const cannotFail =
        command.type === 'Command' && !command.name && command.prefix.every((item) => item.type === 'Assignment');
      const failure = next.failed ?? next.succeeded;
      if (!onFailure) succeeded = next.succeeded;
      else if (!exits) succeeded = either(succeeded, next.succeeded);
      if (onFailure) failed = exits ? undefined : failure;
      else if (!cannotFail || failed) failed = either(failed ?? failure, failure);
    });
    return { succeeded, failed };
  }

  private command(node: Command, state: State): Outcome {
    this.aside(node, state);
    const around = this.around(state);
    const argv = [...(node.name ? [node.name] : []), ...node.args].flatMap((arg) =>
      arg.type === 'Word' ? expandWord(arg, around) : `${arg.name}=${this.valueOf(arg, state)}`,
    );
    let inner = state;
    for (const item of node.prefix) {
      if (item.type === 'Assignment')
        inner = this.commands.assign(item.name, this.valueOf(item, inner), inner, argv.length > 0);
    }
    const outcome = redirecting(node.redirects, around, this.commands, (input) => this.call(argv, inner, input));
    if (argv.length === 0) return outcome;
    // A command whose redirection fails does not run.
    if (inner === state) return node.redirects.length > 0 ? { ...outcome, failed: state } : outcome;
    if (outcome.succeeded === inner) return { succeeded: state };
    // Assignments before a builtin may outlast it, but the IFS of `IFS= read` does not.
    const after = either(state, afterwards(outcome));
    return { succeeded: argv[0] === 'read' && !state.variables.has('IFS') ? without(after, 'IFS') : after };
  }

  private call(words: string[], state: State, input: string | undefined): Outcome {
    const start = words.findIndex((word) => !['command', 'builtin', '--', '-p'].includes(word));
    const argv = words.slice(Math.max(start, 0));
    let called = state;
    for (const body of this.functions.get(words[0] ?? '') ?? []) {
      this.uncalled.delete(body);
      called = either(
        called,
        this.withJumps(() => this.walk(body, withParameters(state, argv))),
      );
    }
    if (/^(break|continue|return)$/.test(argv[0] ?? '')) this.jumped = either(this.jumped ?? state, state);
    if (argv[0] === 'eval') {
      this.commands.run(argv, 'other');
      return { succeeded: either(called, this.source(argv.slice(argv[1] === '--' ? 2 : 1).join(' '), state)) };
    }
    const outcome = runBuiltin(argv, state, this.commands, this.start.inspect);
    if (!outcome) this.commands.invoke(words, state, input);
    if (called === state) return outcome ?? { succeeded: state };
    return { succeeded: either(called, outcome ? afterwards(outcome) : state) };
  }

  private valueOf({ value, append, index }: Assignment, state: State): string {
    if (value.type === 'ArrayValue') for (const element of value.elements) this.commands.checkSubscript(element.value);
    return value.type === 'Word' && !append && !index ? expandText(value, this.around(state)) : UNKNOWN;
  }

  private around(state: State): Surroundings {
    return { ...this.start, state, spend: (characters) => this.budget.spend(characters) };
  }
}
