import { parsePatch, type StructuredPatch } from 'diff';
import type { VNode } from 'preact';
import { useMemo, useState } from 'preact/hooks';
import { messageOf } from '../../base/errors.ts';
import { textOf } from '../api.ts';
import { useWhileShown } from '../live.ts';
import { plural } from '../words.ts';
import { Exact, Excerpt } from './exact.tsx';
import { Button, Trouble } from './pieces.tsx';

const MOST_CHARS = 4_000_000;
const MOST_FILES = 500;
const FILES_OPEN = 12;
const LINES_AT_ONCE = 400;
const LINE_CHARS = 2000;
const NEXT_FILE = '\ndiff --git ';
const KINDS: Record<string, string> = { '+': 'added', '-': 'removed', '@': 'gap' };

interface Line {
  sign: string;
  text: string;
  before?: number;
  after?: number;
}

function numbered({ hunks }: StructuredPatch): Line[] {
  // Where only some lines end in a carriage return, that may be the very change.
  const isAllCrlf = hunks.every(({ lines }) =>
    lines.every((line, place) => line.endsWith('\r') || [line, lines[place + 1]].some((one) => one?.startsWith('\\'))),
  );
  return hunks.flatMap(({ oldStart: before, newStart: after, lines }, place) => [
    ...(place > 0 ? [{ sign: '@', text: '⋯' }] : []),
    ...lines.map((line) => {
      const sign = line.charAt(0);
      const text = isAllCrlf ? line.slice(1).replace(/\r$/, '') : line.slice(1);
      return {
        sign,
        text,
        before: ' -'.includes(sign) ? before++ : undefined,
        after: ' +'.includes(sign) ? after++ : undefined,
      };
    }),
  ]);
}

export function Stat({ added, removed }: { added: number; removed: number }): VNode {
  return (
    <span class="stat">
      {added > 0 && <ins>+{added}</ins>} {removed > 0 && <del>−{removed}</del>}
    </span>
  );
}

function File({ patch, first }: { patch: StructuredPatch; first: boolean }): VNode {
  const lines = useMemo(() => numbered(patch), [patch]);
  const [open, setOpen] = useState(first && !patch.isDelete);
  const [shown, setShown] = useState(LINES_AT_ONCE);
  const [from, to] = [patch.oldFileName, patch.newFileName].map((name) => name?.replace(/^[ab]\//, ''));
  const count = (sign: string): number => lines.filter((line) => line.sign === sign).length;
  const isOrdinary = !patch.newMode || (patch.isCreate && patch.newMode === '100644');
  const mode = !isOrdinary && (patch.newMode === '120000' ? 'symlink' : `mode ${patch.newMode}`);
  const notes = [patch.isCreate && 'new', patch.isDelete && 'deleted', patch.isBinary && 'binary', mode];
  return (
    <details class="file" open={open} onToggle={({ currentTarget }) => setOpen(currentTarget.open)}>
      <summary>
        <code>
          <Exact text={patch.isRename ? `${from} → ${to}` : ((patch.isDelete ? from : to) ?? '')} />
        </code>
        {notes.map((note) => note && <span class="chip">{note}</span>)}
        <Stat added={count('+')} removed={count('-')} />
      </summary>
      {open &&
        lines.slice(0, shown).map(({ sign, text, before, after }) => (
          <div class={`line ${KINDS[sign] ?? ''}`}>
            <span>{before}</span>
            <span>{after}</span>
            <span>{sign !== '@' && sign}</span>
            <code>
              <Excerpt text={text} chars={LINE_CHARS} />
            </code>
          </div>
        ))}
      {open && lines.length > shown && (
        <Button kind="link" onClick={() => setShown(shown * 4)}>
          Show more ({plural(lines.length - shown, 'line')} left)
        </Button>
      )}
    </details>
  );
}

async function load(id: string, signal: AbortSignal): Promise<{ patches: StructuredPatch[]; cut: boolean }> {
  let text = '';
  for await (const piece of textOf(`/api/tasks/${id}/diff`, signal)) {
    text += piece;
    if (text.length > MOST_CHARS) break;
  }
  const isLong = text.length > MOST_CHARS;
  const whole = isLong ? text.slice(0, text.lastIndexOf(NEXT_FILE) + 1) : text;
  const patches = whole ? parsePatch(whole) : [];
  return { patches: patches.slice(0, MOST_FILES), cut: isLong || patches.length > MOST_FILES };
}

export function Diff({ id }: { id: string }): VNode {
  const [diff, setDiff] = useState<{ patches?: StructuredPatch[]; cut?: boolean; error?: string }>({});
  useWhileShown(id, (signal) => load(id, signal).then(setDiff, (error) => setDiff({ error: messageOf(error) })));
  const files = useMemo(
    () => diff.patches?.map((patch, place) => <File patch={patch} first={place < FILES_OPEN} />),
    [diff],
  );
  const rest = `Some files are not shown here. \`a2a-mesh diff ${id.slice(0, 8)}\` prints them all.`;
  return (
    <>
      <Trouble message={diff.error} />
      <Trouble tone="warn" message={diff.cut ? rest : undefined} />
      {files}
    </>
  );
}
