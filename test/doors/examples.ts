import { readFileSync } from 'node:fs';

/** The first block of code in `language` on a page of the docs. */
export const exampleIn = (page, language) =>
  readFileSync(new URL(`../../docs/${page}`, import.meta.url), 'utf8')
    .split(`\`\`\`${language}\n`)[1]
    .split('```')[0];
