// 1.0 and 0.3 build a task and its events from the same fields, and differ in how they spell some of them.
import type { Artifact, Dialect, Message, Outline, Part } from './dialect.ts';

export interface Spelling {
  part(part: Part): object;
  role(role: Message['role']): string;
  state(state: string): string;
  /** The fields that say what kind of object this is. */
  tag(kind: 'task' | 'message' | 'status-update' | 'artifact-update'): object;
}

interface Shapes extends Pick<Dialect, 'task' | 'chunk'> {
  status(outline: Outline): object;
}

const idsOf = (outline: Outline): object => ({ taskId: outline.id, contextId: outline.context });

export function shapesIn(spell: Spelling): Shapes {
  const message = (outline: Outline, { id, role, parts }: Message): object => ({
    ...spell.tag('message'),
    messageId: id,
    role: spell.role(role),
    parts: parts.map(spell.part),
    ...idsOf(outline),
  });
  const status = (outline: Outline): object => ({
    state: spell.state(outline.state),
    message: outline.message && message(outline, outline.message),
    timestamp: outline.timestamp,
  });
  const artifact = ({ id, name, part }: Artifact): object => ({ artifactId: id, name, parts: [spell.part(part)] });
  return {
    task: (outline, { artifacts, history }) => ({
      ...spell.tag('task'),
      id: outline.id,
      contextId: outline.context,
      status: status(outline),
      artifacts: artifacts?.map(artifact),
      history: history?.map((entry) => message(outline, entry)),
      metadata: outline.metadata,
    }),
    status: (outline) => ({ ...spell.tag('status-update'), ...idsOf(outline), status: status(outline) }),
    chunk: (outline, shown, append, lastChunk) => ({
      ...spell.tag('artifact-update'),
      ...idsOf(outline),
      artifact: artifact(shown),
      append,
      lastChunk,
    }),
  };
}
