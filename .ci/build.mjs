// Bundles each entry point into dist/. Commands are split into chunks so that each loads only its own code.
import { chmodSync, rmSync } from 'node:fs';
import { build, describePackage } from './package.mjs';

rmSync('dist', { recursive: true, force: true });
await build({
  entryPoints: { 'a2a-mesh': 'src/cli/main.ts', 'demo-agent': 'src/cli/demo-agent.ts' },
  outdir: 'dist',
  bundle: true,
  splitting: true,
  format: 'esm',
  platform: 'node',
  target: 'node20',
  external: ['libsql'],
  // Less to parse and hold at every start. Names stay, for stack traces.
  minifyWhitespace: true,
  minifySyntax: true,
  lineLimit: 200,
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
  target: 'node20',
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
