// npm runs this after `npm ci`, before `npm pack`, and in its own clone when it installs from a git URL.
import { existsSync } from 'node:fs';

// Asked to install a git URL globally, npm gives its clone no build tools, and then links to that clone and deletes it.
if (process.env.npm_config_global === 'true' && !existsSync('node_modules/esbuild')) {
  console.error('npm cannot build a package during a global install. In a clone, run `npm ci` first. From a git URL:');
  console.error('  npm install -g "./$(npm pack --silent git+URL)"');
  process.exit(1);
}
await import('./build.mjs');
