// Writes a CycloneDX bill of what a user gets: the libraries bundled into dist/.
// `npm sbom` cannot, since to npm a bundled library is a development tool like any other.
import { readFileSync, writeFileSync } from 'node:fs';

const read = (path) => JSON.parse(readFileSync(path, 'utf8'));
const [target = 'sbom.cdx.json'] = process.argv.slice(2);
const { packages } = read('package-lock.json');
const bundled = read('dist/bundled.json');

function componentOf(name, { version, license, integrity }) {
  const purl = `pkg:npm/${name.replace('@', '%40')}@${version}`;
  const digest = /^sha512-(.*)/.exec(integrity ?? '')?.[1];
  return {
    'bom-ref': purl,
    type: 'library',
    name,
    version,
    purl,
    licenses: license && [{ expression: license }],
    hashes: digest && [{ alg: 'SHA-512', content: Buffer.from(digest, 'base64').toString('hex') }],
  };
}

const components = new Map();
for (const path of bundled) {
  const component = componentOf(path.split('node_modules/').at(-1), packages[path]);
  components.set(component.purl, component);
}
const product = { ...componentOf(packages[''].name, packages['']), type: 'application' };
const bill = {
  bomFormat: 'CycloneDX',
  specVersion: '1.5',
  version: 1,
  metadata: { component: product },
  components: [...components.values()],
  dependencies: [{ ref: product.purl, dependsOn: [...components.keys()] }],
};
writeFileSync(target, `${JSON.stringify(bill, null, 2)}\n`);
console.log(`Wrote ${target}: ${components.size} components.`);
