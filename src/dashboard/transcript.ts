import type { Entry } from '../tasks/event.ts';

type Of<Type extends Entry['type']> = Extract<Entry, { type: Type }>;
export type Block = Extract<Entry, { text: string }> | Of<'tool' | 'decision' | 'file' | 'subtask'>;

// A line of its own, counted in characters.
const BLOCK_COST = 100;

/** A task's log folded for reading: runs of text are joined, and a tool call is one line that changes. */
export class Transcript {
  seq = 0;
  started: Of<'started'> | undefined;
  plan: Of<'plan'>['steps'] = [];
  readonly #blocks: Block[] = [];
  readonly #tools = new Map<string, number>();

  add(entry: Entry): void {
    this.seq = entry.seq;
    const last = this.#blocks.at(-1);
    if (entry.type === 'started') this.started = entry;
    else if (entry.type === 'plan') this.plan = entry.steps;
    else if (entry.type === 'decision' || entry.type === 'file' || entry.type === 'subtask') this.#blocks.push(entry);
    else if (entry.type === 'tool') {
      const place = this.#tools.get(entry.id) ?? this.#blocks.length;
      this.#blocks[place] = { ...entry, seq: this.#blocks[place]?.seq ?? entry.seq };
      this.#tools.set(entry.id, place);
    } else if ('text' in entry) {
      if (last?.type === entry.type && entry.type !== 'notice') last.text += entry.text;
      else this.#blocks.push(entry);
    }
  }

  reply(): string[] {
    return this.#blocks.flatMap((block) => (block.type === 'text' ? [block.text] : []));
  }

  /** The end of it that fits in `chars`, since a browser takes seconds to lay out megabytes. */
  tail(chars: number): { blocks: Block[]; cut: boolean } {
    const blocks: Block[] = [];
    let room = chars;
    for (let place = this.#blocks.length - 1; place >= 0; place--) {
      const block = this.#blocks[place];
      if (!block || room <= 0) return { blocks: blocks.reverse(), cut: true };
      if ('text' in block && block.text.length > room)
        return { blocks: [{ ...block, text: block.text.slice(-room) }, ...blocks.reverse()], cut: true };
      blocks.push(block);
      room -= BLOCK_COST + ('text' in block ? block.text.length : 0);
    }
    return { blocks: blocks.reverse(), cut: false };
  }
}
