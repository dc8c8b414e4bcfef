// The shell classifier: follows a command line through every branch, without running it, and lists its effects.
import {
  type AndOr,
  type Assignment,
  type Command,
  type For,
  forEachChild,
  parse,
  type Redirection,
  type SyntaxNode,
} from 'unbash';
import { type Effect, UNKNOWN, WILDCARD } from '../action.ts';
import type { Inspect } from '../paths.ts';
import { Budget } from './budget.ts';
import { type Outcome, runBuiltin } from './builtins.ts';
import { Commands } from './commands.ts';
import { expandText, expandWord, MARKERS, type Surroundings } from './expansion.ts';
import { UNREADABLE } from './risks.ts';
import { either, isSettled, type State, withParameters } from './state.ts';

interface Start {
  cwd: string;
  root: string;
  userHome: string;
  agentHome: string;
  inspect: Inspect;
}

/** Linux passes no longer argument to `sh -c`. */
const MAX_LENGTH = 128 * 1024;
const TOO_COMPLEX = 'is too long or too deeply nested to check';

export function effectsOfCommand(source: string, start: Start): Effect[] {
  if (source.length > MAX_LENGTH) return [{ kind: 'risk', reason: TOO_COMPLEX }];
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

  constructor(private readonly start: Start) {}

  all(source: string): void {
    const variables = new Map(Object.entries({ HOME: this.start.agentHome, TMPDIR: '/tmp' }));
    if (MARKERS.some((marker) => source.includes(marker))) this.commands.risk('holds control characters');
    this.source(source, { variables, directories: [this.start.cwd] });
    for (const [body, state] of this.uncalled) this.walk(body, withParameters(state, []));
  }

  private source(source: string, state: State): State {
    this.budget.spend(source.length);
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
        return this.redirecting(node.redirects, state, () => this.walk(node.command, state));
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
        const counter = /^\w+$/.exec(
          node.initialize?.type === 'ArithmeticBinary' && node.initialize.left.type === 'ArithmeticWord'
            ? node.initialize.left.value
            : '',
        )?.[0];
        const counting = counter ? this.commands.assign(counter, '0', state, false) : state;
        return this.repeat(counting, (from) => this.perhaps(node, from));
      }
      case 'Function':
        this.commands.run([`${node.name.value}()`], 'other');
        this.functions.set(node.name.value, (this.functions.get(node.name.value) ?? new Set()).add(node.body));
        this.uncalled.set(node.body, state);
        return state;
      default:
        this.checkExpression(node);
        return this.aside(node, state);
    }
  }

  private checkExpression(node: SyntaxNode): void {
    if ('script' in node && !node.script) this.commands.risk(TOO_COMPLEX);
    if (node.type === 'CommandExpansion' && node.text.startsWith('${')) this.commands.risk(UNREADABLE);
    if (node.type === 'Unknown' || (node.type === 'Transform' && node.operand.text === 'P'))
      this.commands.risk(UNREADABLE);
    // Bash evaluates a variable's text in these places, and that text may come from a file.
    const evaluates =
      (node.type === 'ArithmeticWord' && !/^\d+$/.test(node.value)) ||
      node.type === 'ArithmeticCommandExpansion' ||
      node.type === 'Slice' ||
      (node.type === 'Default' && node.operator.endsWith('=')) ||
      (node.type === 'ParameterExpansion' && (node.prefix === '!' || node.index !== undefined)) ||
      ((node.type === 'TestBinary' || node.type === 'TestUnary') && /^-(eq|ne|[lg][te]|v)$/.test(node.operator));
    if (!evaluates) return;
    this.commands.run(['(( ))'], 'other');
    if (node.type === 'ArithmeticWord' && !node.parts?.some((part) => part.type === 'CommandExpansion'))
      this.commands.checkSubscript(node.value);
    forEachChild(node, (child) => {
      if (child.type === 'Word') this.commands.checkSubscript(child.value);
    });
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

  private repeat(state: State, body: (from: State) => State): State {
    for (let current = state; ; ) {
      const wider = either(current, body(current));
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
      const exits = command.type === 'Command' && command.name?.text === 'exit' && !this.functions.has('exit');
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
    const outcome = this.redirecting(node.redirects, state, (input) => this.call(argv, inner, input));
    if (argv.length === 0 || inner === state) return outcome;
    // Assignments before a command are usually its alone, but not before every builtin.
    return outcome.succeeded === inner
      ? { succeeded: state }
      : { succeeded: this.withoutIfs(either(state, afterwards(outcome)), state) };
  }

  private withoutIfs(state: State, before: State): State {
    if (before.variables.has('IFS')) return state;
    return { ...state, variables: new Map([...state.variables].filter(([name]) => name !== 'IFS')) };
  }

  private call(words: string[], state: State, input: string | undefined): Outcome {
    const start = words.findIndex((word) => !['command', 'builtin', '--', '-p'].includes(word));
    const argv = words.slice(Math.max(start, 0));
    let called = state;
    for (const body of this.functions.get(words[0] ?? '') ?? []) {
      this.uncalled.delete(body);
      called = either(called, this.walk(body, withParameters(state, argv)));
    }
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
    if (index) this.commands.run(['(( ))'], 'other');
    if (value.type === 'ArrayValue') for (const element of value.elements) this.commands.checkSubscript(element.value);
    return value.type === 'Word' && !append && !index ? expandText(value, this.around(state)) : UNKNOWN;
  }

  /** Runs `work` with the here-document, if that is its input, and records the files that are opened for it. */
  private redirecting<T>(redirects: readonly Redirection[], state: State, work: (input: string | undefined) => T): T {
    const around = this.around(state);
    let input: string | undefined;
    const outputs: string[] = [];
    for (const redirect of redirects) {
      const isInput =
        redirect.operator.startsWith('<') &&
        (!redirect.descriptor || (redirect.descriptor.type === 'FileDescriptor' && redirect.descriptor.value === 0));
      if (redirect.descriptor?.type === 'FileDescriptorVariable') this.commands.risk(UNREADABLE);
      if (redirect.type !== 'Redirect') {
        const text = redirect.type === 'HereDoc' ? redirect.body : redirect.target;
        if (isInput) input = text && expandText(text, around);
        continue;
      }
      if (isInput) input = undefined;
      for (const path of redirect.target ? expandWord(redirect.target, around) : [UNKNOWN]) {
        if (redirect.operator.endsWith('&') && /^(\d+-?|-)$/.test(path)) continue;
        if (redirect.operator.includes('>')) outputs.push(path);
        this.commands.use(redirect.operator.includes('>') ? 'edit' : 'read', path, state);
      }
    }
    const result = work(input);
    for (const path of outputs) this.commands.noteDownload(path);
    return result;
  }

  private around(state: State): Surroundings {
    return { ...this.start, state, spend: (characters) => this.budget.spend(characters) };
  }
}
