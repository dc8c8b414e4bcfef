/** An agent is always given words, and a caller may send only files. */
export const wordsFor = (text: string, files: readonly unknown[]): string =>
  files.length > 0 && !text.trim() ? 'See the attached files.' : text;
