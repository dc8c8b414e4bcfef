// One build for all test files. A TypeScript loader in each would cost it a thread, and slow every process that it forks.
import { readFileSync, symlinkSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { pathToFileURL } from 'node:url';
import { build } from 'esbuild';

/** Modules find their fixtures beside their source. */
const ownUrls = {
  name: 'own-urls',
  setup({ onLoad }) {
    onLoad({ filter: /\.ts$/ }, ({ path }) => ({
      loader: 'ts',
      contents: readFileSync(path, 'utf8').replaceAll('import.meta.url', () => JSON.stringify(pathToFileURL(path))),
    }));
  },
};

/** Builds `files` into `directory`, and gives a function that says where one of them went. */
export async function compile(files, directory) {
  symlinkSync(resolve('node_modules'), join(directory, 'node_modules'));
  await build({
    entryPoints: files,
    outbase: '.',
    outdir: directory,
    outExtension: { '.js': '.mjs' },
    bundle: true,
    splitting: true,
    packages: 'external',
    platform: 'node',
    target: 'node26',
    format: 'esm',
    sourcemap: true,
    sourcesContent: false,
    plugins: [ownUrls],
  });
  return (file) => join(directory, file.replace(/\.ts$/, '.mjs'));
}
