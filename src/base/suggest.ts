import leven from 'leven';

const MOST_EDITS = 3;

/** Two letters that have changed places count as one edit. */
function editsBetween(a: string, b: string): number {
  const letters = (word: string): string => [...word].sort().join('');
  return leven(a, b) - Number(letters(a) === letters(b));
}

/** "Did you mean …?" with the closest of `known`, or undefined if none is close. */
export function didYouMean(typed: string, known: readonly string[]): string | undefined {
  let [best, most]: [string | undefined, number] = [undefined, Math.min(MOST_EDITS, Math.floor(typed.length / 2))];
  for (const word of known) {
    if (word === typed || Math.abs(word.length - typed.length) > most) continue;
    const edits = editsBetween(typed.toLowerCase(), word.toLowerCase());
    if (edits <= most) [best, most] = [word, edits - 1];
  }
  return best && `Did you mean ${best}?`;
}
