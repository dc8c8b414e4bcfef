import assert from 'node:assert/strict';
import { readFileSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { launch, PROGRAM } from '../support/nodes.ts';
import { succeeds, tempDir } from '../support/suite.ts';

export const needsCurl = { needs: { curl: succeeds('curl', '--version') } };

/** The first block of `language` on a page of the docs. */
export const exampleIn = (page, language) =>
  new RegExp(`\`\`\`${language}\\n([^]*?)\`\`\``).exec(readFileSync(join('docs', page), 'utf8'))[1];

/** Runs a page's first shell example against `node`, and gives the JSON that it prints. */
export async function runExample(page, node) {
  const bin = tempDir();
  symlinkSync(PROGRAM, join(bin, 'a2a-mesh'));
  const commands = exampleIn(page, 'sh').replaceAll('http://127.0.0.1:18010', node.url);
  const env = { ...node.env, PATH: `${bin}:${node.env.PATH}` };
  const { code, stdout, stderr } = await launch(['sh', '-ec', commands], { env }).done;
  assert.equal(code, 0, stderr);
  return JSON.parse(stdout);
}
