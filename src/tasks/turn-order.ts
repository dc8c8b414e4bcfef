import { TurnoverMap } from '../base/turnover-map.ts';
import type { Task } from './task.ts';

const conversationOf = ({ spec }: Task): string => `${spec.door} ${spec.agent} ${spec.context}`;

/** Its executor has answered for it, or never will. */
export const hasArrived = (task: Task): boolean => task.progress.seq > 0 || task.finished;

/** The open tasks of each conversation that began here, in the order that they were given. */
export class TurnOrder {
  readonly #open = new TurnoverMap<string, Set<Task>>();

  /** Returns the earlier open turns that have the same executor. */
  add(task: Task): Task[] {
    if (!task.askedHere) return [];
    const turns = this.#open.get(conversationOf(task)) ?? new Set();
    const earlier = [...turns].filter((turn) => turn.record.executor === task.record.executor);
    this.#open.set(conversationOf(task), turns.add(task));
    return earlier;
  }

  remove(task: Task): void {
    const turns = this.#open.get(conversationOf(task));
    if (turns?.delete(task) && turns.size === 0) this.#open.delete(conversationOf(task));
  }
}
