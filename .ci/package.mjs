// What the package says about itself: which libraries are bundled into it, their licences, and the config's schema.
import { readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import * as esbuild from 'esbuild';
import { tsImport } from 'tsx/esm/api';

const bundled = new Set();

/** esbuild's `build`, noting the directory of each library that leaves code in the output. */
export async function build(options) {
  const result = await esbuild.build({ ...options, metafile: true });
  for (const { inputs } of Object.values(result.metafile.outputs)) {
    for (const [path, { bytesInOutput }] of Object.entries(inputs)) {
      const directory = /^.*node_modules\/(@[^/]+\/)?[^/]+/.exec(path)?.[0];
      if (directory && bytesInOutput > 0) bundled.add(directory);
    }
  }
  return result;
}

function noticeOf(directory) {
  const { name, version, license, author } = JSON.parse(readFileSync(join(directory, 'package.json'), 'utf8'));
  const texts = readdirSync(directory)
    .filter((file) => /^(licen[cs]e|copying|notice|copyright)/i.test(file))
    .map((file) => readFileSync(join(directory, file), 'utf8').trim());
  const none = `Its package holds no licence file. Its author is ${author?.name ?? author ?? 'not named'}.`;
  return `${'='.repeat(80)}\n${name} ${version} (${license})\n\n${texts.join('\n\n') || none}\n`;
}

/** Call it after the last `build`. */
export async function describePackage() {
  const directories = [...bundled].sort();
  writeFileSync('dist/bundled.json', `${JSON.stringify(directories, null, 2)}\n`);
  const heading = 'These libraries are bundled into the files in this directory.\n';
  writeFileSync('dist/THIRD-PARTY-NOTICES.txt', [heading, ...directories.map(noticeOf)].join('\n'));
  const { configJsonSchema } = await tsImport('./config-schema.ts', import.meta.url);
  writeFileSync('dist/config.schema.json', JSON.stringify(configJsonSchema(), null, 2));
}
