// Bundles the product into dist/: one small CommonJS file for the CLI, and ES modules for what it loads on demand.
import { chmodSync, rmSync, writeFileSync } from 'node:fs';
import { basename, relative, resolve } from 'node:path';
import { build, describePackage } from './package.mjs';

// Each of these brings large libraries with it, which the other commands must not pay for.
const ON_DEMAND = [
  'src/node/node.ts',
  'src/doctor/stopped.ts',
  'src/cli/commands/acp.ts',
  'src/cli/commands/mcp.ts',
  'src/cli/commands/open.ts',
  'src/cli/commands/service.ts',
];
const ERRORS = 'src/base/errors.ts';

const forNode = {
  outdir: 'dist',
  entryNames: '[name]',
  bundle: true,
  platform: 'node',
  target: 'node26',
  // Less to parse and hold at every start. Names stay, for stack traces.
  minifyWhitespace: true,
  minifySyntax: true,
  lineLimit: 200,
};

const onDemand = {
  name: 'on-demand',
  setup({ onResolve }) {
    onResolve({ filter: /\.ts$/ }, ({ path, resolveDir, kind }) => {
      if (kind !== 'dynamic-import' || !ON_DEMAND.includes(relative('.', resolve(resolveDir, path)))) return;
      return { path: `./${basename(path, '.ts')}.mjs`, external: true };
    });
  },
};

// Both halves take MeshError from one file, or `instanceof` would fail between them.
const sharedErrors = {
  name: 'shared-errors',
  setup({ onResolve, onLoad }) {
    onResolve({ filter: /\/errors\.ts$/ }, ({ path, resolveDir }) =>
      resolve(resolveDir, path) === resolve(ERRORS) ? { path: 'errors', namespace: 'shared' } : undefined,
    );
    onResolve({ filter: /./, namespace: 'shared' }, ({ path }) => ({ path, external: true }));
    onLoad({ filter: /./, namespace: 'shared' }, () => ({ contents: "module.exports = require('./errors.js');" }));
  },
};

rmSync('dist', { recursive: true, force: true });
await build({ ...forNode, entryPoints: [ERRORS], format: 'cjs' });
// Starting the ES module loader would take a short command longer than its work does.
await build({
  ...forNode,
  entryPoints: { 'a2a-mesh': 'src/cli/main.ts' },
  format: 'cjs',
  // An older Node must be able to parse it, to say that it is too old.
  target: 'node18',
  plugins: [onDemand, sharedErrors],
});
writeFileSync('dist/package.json', '{ "type": "commonjs" }\n');
await build({
  ...forNode,
  entryPoints: [...ON_DEMAND, 'src/cli/demo-agent.ts'],
  format: 'esm',
  splitting: true,
  outExtension: { '.js': '.mjs' },
  plugins: [sharedErrors],
  // Bundled CommonJS packages call require().
  banner: {
    js: "import { createRequire as toRequire } from 'node:module';const require = toRequire(import.meta.url);",
  },
});
// A sandbox shows this file alone, so it shares no chunk with the rest.
await build({
  entryPoints: ['src/doors/mcp/relay.ts'],
  outfile: 'dist/mcp-relay.mjs',
  format: 'esm',
  target: 'node26',
});
await build({
  entryPoints: [
    { in: 'src/dashboard/main.tsx', out: 'app' },
    { in: 'src/dashboard/styles/app.css', out: 'app' },
    'src/dashboard/index.html',
    'src/dashboard/icon.svg',
  ],
  outdir: 'dist/dashboard',
  loader: { '.html': 'copy', '.svg': 'copy' },
  bundle: true,
  minify: true,
  format: 'esm',
  target: 'es2023',
});
chmodSync('dist/a2a-mesh.js', 0o755);
await describePackage();
