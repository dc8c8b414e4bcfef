// npm installs on an older Node with only a warning. This runs before any code that such a Node would fail in.
import { writeSync } from 'node:fs';
import manifest from '../../package.json' with { type: 'json' };

const needed = Number(manifest.engines.node.replace('>=', ''));

if (Number.parseInt(process.versions.node, 10) < needed) {
  const found = `${process.execPath} is ${process.versions.node}`;
  writeSync(2, `a2a-mesh: It needs Node ${needed} or later, and ${found}. Put a newer one first on your PATH.\n`);
  process.exit(2);
}
