// Reads a pipeline. Everything that can be known beforehand is checked here, so a bad file never half runs.
import * as z from 'zod';
import { MeshError, messageOf } from '../base/errors.ts';
import { PERMISSION_MODES } from '../config/modes.ts';
import { duration, flag, oneOf, section, table, text } from '../config/values.ts';
import { type Path, type Rewrite, YamlFile } from '../config/yaml-file.ts';
import type { TaskOptions } from '../tasks/spec.ts';
import { quotingIn } from './step-prompt.ts';
import { lookalikesIn, placeholdersIn, substitute } from './template.ts';

export interface Step extends TaskOptions {
  kind: 'step';
  id: string;
  /** An address, or `agent@*` for every node that has the agent. */
  agent: string;
  /** Still with its `{{names}}`. */
  prompt: string;
  continues: string | undefined;
  optional: boolean;
}

export interface Group {
  kind: 'parallel' | 'race';
  id: string;
  /** Each works on a copy of its own, step after step. */
  branches: Step[][];
}

export interface Plan {
  version: 1;
  name: string;
  stages: (Step | Group)[];
  variables: Record<string, string>;
}

const KINDS = ['sequence', 'parallel', 'race'] as const;
// Names are keys of stored objects.
const name = text.pipe(
  z
    .string()
    .regex(/^[A-Za-z_]\w*$/, 'expected a name of letters, digits and "_"')
    .refine((given) => !(given in Object.prototype), 'is a reserved name'),
);
const items = z.array(z.unknown(), 'expected a list of steps').min(1, 'expected at least one step').optional();
const groupKeys = { id: name.optional(), sequence: items, parallel: items, race: items };
const fileSchema = section({
  ...groupKeys,
  name: text.nullish(),
  description: text.nullish(),
  variables: table(name, text.nullable()),
});
const groupSchema = section(groupKeys);
const stepSchema = section({
  id: name.optional(),
  agent: text,
  prompt: text.refine((prompt) => prompt.trim() !== '', 'expected a prompt'),
  continue: name.optional(),
  optional: flag.default(false),
  permissions: oneOf(PERMISSION_MODES).optional(),
  model: text.optional(),
  timeout: duration.optional(),
});

export const isEverywhere = (step: Step): boolean => step.agent.endsWith('@*');

const isGroup = (item: unknown): boolean =>
  KINDS.some((kind) => typeof item === 'object' && item !== null && kind in item);

export interface Surroundings {
  mostSteps: number;
  /** Throws if the mesh has no such agent. */
  isShell(address: string): boolean;
}

/** `model:` with nothing after it is as if left out. An unknown key stays, to be refused. */
const MAY_BE_EMPTY = /(?:^|\]\.)(?:id|continue|optional|permissions|model|timeout)$/;
const dropEmpty: Rewrite = (value, _, shape) => (value === null && MAY_BE_EMPTY.test(shape) ? undefined : value);

class Reader {
  readonly #ids = new Set<string>();
  readonly #steps = new Map<string, Step>();

  constructor(
    private readonly file: YamlFile,
    private readonly variables: Record<string, string>,
    private readonly surroundings: Surroundings,
  ) {}

  /** `known` holds the ids whose output there will be by then, and gains those of this item. */
  stages(item: unknown, path: Path, known: Set<string>, inBranch: boolean): Plan['stages'] {
    if (!isGroup(item)) {
      const step = this.#step(item, path, known);
      if (inBranch && isEverywhere(step))
        throw this.file.refuse([...path, 'agent'], 'agent@* cannot stand inside parallel or race');
      return [step];
    }
    const group = this.file.parse(groupSchema, item, path);
    const [kind = 'sequence', second] = KINDS.filter((each) => group[each]);
    if (second)
      throw this.file.refuse([...path, second], `cannot stand beside ${kind}. Put each in an item of its own`);
    const each = <T>(read: (child: unknown, at: Path) => T): T[] =>
      (group[kind] ?? []).map((child, at) => read(child, [...path, kind, at]));
    if (kind === 'sequence') {
      if (group.id)
        throw this.file.refuse([...path, 'id'], "a sequence has no output of its own. Use its last step's id");
      return each((child, at) => this.stages(child, at, known, inBranch)).flat();
    }
    if (inBranch) throw this.file.refuse([...path, kind], 'parallel and race hold only steps, or sequences of steps');
    const branches = each((child, at) => this.stages(child, at, new Set(known), true) as Step[]);
    // Only the winner of a race has an output, and nobody knows beforehand which that is.
    if (kind === 'parallel') for (const step of branches.flat()) known.add(step.id);
    return [{ kind, id: this.#claim(group.id, kind, path, known), branches }];
  }

  #step(item: unknown, path: Path, known: Set<string>): Step {
    const { mostSteps } = this.surroundings;
    if (this.#steps.size === mostSteps) throw this.file.refuse(path, `is over ${mostSteps} steps (limits.subtasks)`);
    const { id, continue: continues, timeout, ...given } = this.file.parse(stepSchema, item, path);
    const isVariable = (used: string): boolean => Object.hasOwn(this.variables, used);
    const check = (key: 'agent' | 'prompt' | 'model', isKnown: (used: string) => boolean, what: string): void => {
      const unknown = placeholdersIn(given[key] ?? '').find(({ name }) => !isKnown(name))?.name;
      if (unknown) throw this.file.refuse([...path, key], `{{${unknown}}} is not ${what}`);
      const foreign = lookalikesIn(given[key] ?? '').find(({ name }) => name === 'steps' || isKnown(name));
      if (foreign)
        throw this.file.refuse(
          [...path, key],
          `${foreign.text} would not be filled in. Write the name alone, as in {{review}}`,
        );
    };
    check(
      'prompt',
      (used) => isVariable(used) || known.has(used),
      'a variable, or the id of a step that has ended by then',
    );
    for (const key of ['agent', 'model'] as const) check(key, isVariable, 'a variable');
    const fill = (template: string): string => substitute(template, (used) => this.variables[used] ?? '');
    const agent = fill(given.agent).trim();
    const isShell = this.#blaming([...path, 'agent'], () => this.surroundings.isShell(agent.replace(/@\*$/, '')));
    if (isShell) this.#checkQuotes(given.prompt, path);
    const earlier = continues === undefined ? undefined : this.#steps.get(continues);
    if (continues !== undefined && (!known.has(continues) || earlier?.agent !== agent || isEverywhere(earlier))) {
      throw this.file.refuse([...path, 'continue'], 'expected the id of an earlier step with the same agent');
    }
    const model = given.model && fill(given.model);
    const step: Step = {
      ...given,
      kind: 'step',
      id: this.#claim(id, 'step', path, known),
      agent,
      model,
      continues,
      timeout_ms: timeout,
    };
    this.#steps.set(step.id, step);
    return step;
  }

  #blaming<T>(path: Path, work: () => T): T {
    try {
      return work();
    } catch (error) {
      throw this.file.refuse(path, messageOf(error).replace(/\.$/, ''));
    }
  }

  /** Such quotes usually hold code for another program, which an agent's output must not become. */
  #checkQuotes(command: string, path: Path): void {
    const outputs = placeholdersIn(command).filter(({ name }) => this.#ids.has(name));
    if (outputs.length === 0) return;
    const quotingAt = this.#blaming([...path, 'prompt'], () => quotingIn(command));
    const quoted = outputs.find(({ at }) => quotingAt(at) === 'literal');
    if (!quoted) return;
    const problem = `{{${quoted.name}}} would not be filled in inside single quotes or a quoted here-document`;
    throw this.file.refuse([...path, 'prompt'], `${problem}. Give it as an argument of its own`);
  }

  #claim(given: string | undefined, kind: string, path: Path, known: Set<string>): string {
    const id = given ?? `${kind} ${this.#ids.size + 1}`;
    if (this.#ids.has(id) || Object.hasOwn(this.variables, id))
      throw this.file.refuse([...path, 'id'], `${id} is used twice`);
    this.#ids.add(id);
    known.add(id);
    return id;
  }
}

export interface PipelineSource {
  text: string;
  /** Names the file in messages. */
  source: string;
  variables: Record<string, string>;
}

export function readPipeline(given: PipelineSource, surroundings: Surroundings): Plan {
  const file = new YamlFile(given.text, given.source, 'bad_request');
  const {
    name,
    description: _,
    variables: declared,
    ...body
  } = file.parse(fileSchema, file.read(/^variables$/, dropEmpty), []);
  if (!isGroup(body)) throw file.refuse([], 'expected sequence, parallel or race');
  const stray = Object.keys(given.variables).find((key) => !Object.hasOwn(declared, key));
  if (stray) {
    throw new MeshError(
      'bad_request',
      `${given.source} has no variable ${stray}. It has: ${Object.keys(declared).join(', ') || 'none'}.`,
    );
  }
  const variables = Object.fromEntries(
    Object.entries({ ...declared, ...given.variables }).map(([key, value]) => {
      if (value === null) throw file.refuse(['variables', key], `has no value. Give one with --var ${key}=VALUE`);
      return [key, value];
    }),
  );
  const stages = new Reader(file, variables, surroundings).stages(body, [], new Set(), false);
  return { version: 1, name: name ?? given.source, stages, variables };
}
