import type { VNode } from 'preact';
import { useState } from 'preact/hooks';
import { plural } from '../words.ts';
import { Button } from './pieces.tsx';

// All that has no shape, but for a tab, a line feed and the selector that gives an emoji its colour.
const HIDDEN = /([^\P{Cc}\n\t]|(?!(?<=\p{Extended_Pictographic})\ufe0f)[\p{Cf}\p{Zl}\p{Zp}\p{DI}])/u;
// A log full of escape sequences would make more elements than a browser can lay out.
const MOST_MARKS = 20;

const numberOf = (character: string): string =>
  `U+${(character.codePointAt(0) ?? 0).toString(16).padStart(4, '0').toUpperCase()}`;

/** For what a person must judge. A character that would hide or reorder others is shown by its number. */
export function Exact({ text }: { text: string }): VNode {
  const pieces = text.split(HIDDEN);
  const rest = pieces.splice(2 * MOST_MARKS).map((piece, place) => (place % 2 ? `<${numberOf(piece)}>` : piece));
  return (
    <span class="exact">
      {pieces.map((piece, place) => (place % 2 ? <mark>{numberOf(piece)}</mark> : piece))}
      {rest.join('')}
    </span>
  );
}

/** The same, for text of any length: it shows the start, and says how much is left. */
export function Excerpt({ text, chars }: { text: string; chars: number }): VNode {
  const [shown, setShown] = useState(chars);
  return (
    <>
      <Exact text={text.slice(0, shown)} />
      {text.length > shown && (
        <Button kind="link" onClick={() => setShown(shown * 10)}>
          … {plural(text.length - shown, 'more character')}
        </Button>
      )}
    </>
  );
}
