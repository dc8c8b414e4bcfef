import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { once } from 'node:events';
import * as fs from 'node:fs';
import { createServer } from 'node:net';
import { dirname, join } from 'node:path';
import { gzipSync } from 'node:zlib';
import * as fc from 'fast-check';
import { Header, list, Pax } from 'tar';
import { configSchema } from '../../src/config/schema.ts';
import { packArchive, unpackArchive } from '../../src/workspace/archive.ts';
import { defer, succeeds, tempDir, test } from '../support/suite.ts';

const { limits: defaults } = configSchema.parse({});
const END = Buffer.alloc(1024);

function entry(fields, content = '') {
  const [block, body] = [Buffer.alloc(512), Buffer.from(content)];
  const needsPax = new Header({ mode: 0o644, size: body.length, mtime: new Date(1e12), ...fields }).encode(block);
  const pax = needsPax ? [new Pax(fields).encode()] : [];
  return Buffer.concat([...pax, block, body, Buffer.alloc(-body.length & 511)]);
}
const file = (path, content = 'x', more = {}) => entry({ type: 'File', path, ...more }, content);
const symlink = (path, linkpath) => entry({ type: 'SymbolicLink', path, linkpath });
const hardLink = (path, linkpath) => entry({ type: 'Link', path, linkpath });
const pax = (record) => entry({ type: 'ExtendedHeader', path: 'pax' }, Buffer.from(record, 'latin1'));
const tgz = (...entries) => gzipSync(Buffer.concat([...entries, END]));

/** Unpacks into `in`, beside a file that a hostile archive would like to reach. */
function unpack(bytes, limits = {}, signal = new AbortController().signal) {
  const outer = tempDir();
  const directory = join(outer, 'in');
  fs.mkdirSync(directory);
  fs.writeFileSync(join(outer, 'secret'), 'kept');
  fs.writeFileSync(join(outer, 'a.tgz'), bytes);
  const done = unpackArchive(join(outer, 'a.tgz'), directory, { ...defaults, ...limits }, signal);
  const unpacked = done.then(() => directory);
  return Object.assign(unpacked, { outer });
}

async function refused(bytes, words, { code = 'bad_archive', limits } = {}) {
  const attempt = unpack(bytes, limits);
  await assert.rejects(attempt, { code, message: words });
  assert.deepEqual(fs.readdirSync(attempt.outer, { recursive: true }).sort(), ['a.tgz', 'in', 'secret']);
  assert.equal(fs.readFileSync(join(attempt.outer, 'secret'), 'utf8'), 'kept');
}

/** Each file's text and each link's target, by path. */
function treeOf(root, path = '') {
  const pairs = fs.readdirSync(join(root, path), { withFileTypes: true }).flatMap((item) => {
    const [name, absolute] = [join(path, item.name), join(root, path, item.name)];
    if (item.isDirectory()) return Object.entries(treeOf(root, name));
    return [[name, item.isSymbolicLink() ? `-> ${fs.readlinkSync(absolute)}` : fs.readFileSync(absolute, 'utf8')]];
  });
  return Object.fromEntries(pairs);
}

function directoryOf(tree) {
  const root = tempDir();
  for (const [path, content] of Object.entries(tree)) {
    fs.mkdirSync(dirname(join(root, path)), { recursive: true });
    if (content.startsWith('-> ')) fs.symlinkSync(content.slice(3), join(root, path));
    else fs.writeFileSync(join(root, path), content);
  }
  return root;
}

async function pack(directory, limits = {}) {
  const archive = join(tempDir(), 'out.tgz');
  await packArchive(directory, archive, { ...defaults, ...limits });
  return archive;
}
const roundTrip = async (directory) => unpack(fs.readFileSync(await pack(directory)));

const TREE = {
  'a.txt': 'hello\n',
  empty: '',
  '@at -dash\\slash': 'odd',
  'src/日本語.ts': 'é'.repeat(300_000),
  [`${'deep/'.repeat(60)}${'n'.repeat(200)}\nline`]: 'long',
  'src/up': '-> ../a.txt',
  'src/far': `-> ../${'deep/'.repeat(60)}`,
  dangling: '-> not/yet',
};

test('a directory comes back from packing and unpacking with its links, modes and times', async () => {
  const source = directoryOf(TREE);
  fs.mkdirSync(join(source, 'hollow'));
  fs.chmodSync(join(source, 'a.txt'), 0o751);
  fs.utimesSync(join(source, 'a.txt'), 1e9, 1e9);
  fs.linkSync(join(source, 'a.txt'), join(source, 'twin'));
  const copy = await roundTrip(source);
  assert.deepEqual(treeOf(copy), { ...TREE, twin: 'hello\n' });
  const { mode, mtimeMs, nlink } = fs.statSync(join(copy, 'a.txt'));
  assert.deepEqual([mode & 0o7777, mtimeMs, nlink], [0o751, 1e12, 2]);
  assert.deepEqual(fs.readdirSync(join(copy, 'hollow')), []);
});

test('any names and contents survive the round trip', async () => {
  const name = fc.string({ unit: fc.constantFrom(...'ab =\n\\語😀'), minLength: 1, maxLength: 60, size: 'max' });
  const path = fc.array(name, { minLength: 1, maxLength: 3 }).map((parts) => `${parts.join('/')}.f`);
  const tree = fc.dictionary(path, fc.base64String({ maxLength: 1100, size: 'max' }), { maxKeys: 5 });
  const property = fc.property(tree, async (files) => {
    assert.deepEqual(treeOf(await roundTrip(directoryOf(files))), { ...files });
  });
  await fc.assert(property, { seed: 1, numRuns: 30 });
});

test('an archive from git reads as its tree', async () => {
  const source = directoryOf(TREE);
  const git = (...args) => execFileSync('git', ['-c', 'user.name=t', '-c', 'user.email=t@t', ...args], { cwd: source });
  git('init', '-q');
  git('add', '.');
  git('commit', '-qm', 'tree');
  assert.deepEqual(treeOf(await unpack(git('archive', '--format=tar.gz', 'HEAD'))), TREE);
});

const PYTHON = (format) =>
  `python3 -c "import tarfile; t = tarfile.open('../a', 'w:gz', format=tarfile.${format}); t.add('.'); t.close()"`;
for (const [tool, commands] of Object.entries({
  tar: ['tar -cf ../a .', 'tar -Sczf ../a .', 'tar --format=posix -Sczf ../a .'],
  bsdtar: ['bsdtar -czf ../a .', 'bsdtar -czf - . | cat > ../a'],
  python3: [PYTHON('PAX_FORMAT'), PYTHON('GNU_FORMAT')],
})) {
  test(
    `what ${tool} packs reads as the directory, with its holes`,
    async () => {
      const cwd = join(tempDir(), 'mon café');
      fs.renameSync(directoryOf(TREE), cwd);
      const holes = fs.openSync(join(cwd, 'holes'), 'w');
      for (let part = 1; part < 30; part++) fs.writeSync(holes, `part ${part}`, part * 16_384);
      fs.closeSync(holes);
      for (const command of commands) {
        execFileSync('sh', ['-c', command], { cwd, stdio: 'pipe' });
        assert.deepEqual(treeOf(await unpack(fs.readFileSync(join(cwd, '../a')))), treeOf(cwd), command);
      }
    },
    { needs: { [tool]: succeeds(tool, '--version') } },
  );
}

test('a GNU long name is read whole, even when its short form ends in a slash', async () => {
  const path = `${'d'.repeat(98)}/name`;
  const long = entry({ type: 'NextFileHasLongPath', path: '././@LongLink' }, `${path}\0`);
  assert.deepEqual(treeOf(await unpack(tgz(long, file(path.slice(0, 99))))), { [path]: 'x' });
});

test('a file with holes, as bsdtar stores it, is read whole and counts at its full size', async () => {
  const records = pax('22 GNU.sparse.major=1\n21 GNU.sparse.name=s\n25 GNU.sparse.realsize=9\n');
  const sparse = (map) => tgz(records, file('GNUSparseFile.0/s', `${map.padEnd(512, '\0')}abc`), file('next'));
  const good = sparse('2\n1\n2\n6\n1\n');
  assert.deepEqual(treeOf(await unpack(good)), { s: '\0ab\0\0\0c\0\0', next: 'x' });
  await refused(good, /"s".*workspace_size/, { code: 'too_large', limits: { workspace_size: 8 } });
  for (const map of ['1\n7\n3\n', '1\n0\n2\n', '2\n1\n2\n0\n1\n', '9\n', 'x\ny\n']) {
    await refused(sparse(map), /"s" has a damaged sparse map/);
  }
});

test('a later file replaces an earlier one without changing its hard links', async () => {
  const archive = tgz(file('a', 'old'), hardLink('b', './a'), hardLink('b', 'b'), file('a', 'new'));
  assert.deepEqual(treeOf(await unpack(archive)), { a: 'new', b: 'old' });
});

test('owners and setuid bits are not restored, and a read-only directory can still be filled', async () => {
  const locked = entry({ type: 'Directory', path: 'd/', mode: 0o2555 });
  const directory = await unpack(tgz(locked, file('d/run', 'x', { mode: 0o6755, uid: 4242, gid: 4242 })));
  for (const { mode, uid } of ['d', 'd/run'].map((path) => fs.statSync(join(directory, path)))) {
    assert.deepEqual([mode & 0o7777, uid], [0o755, process.getuid()]);
  }
});

test('an archive cut anywhere is refused: in an entry, between entries, or in the gzip trailer', async () => {
  const tar = Buffer.concat([file('a', 'x'.repeat(600)), file('é'), END]);
  for (let cut = 0; cut < tar.length; cut += 256) await refused(gzipSync(tar.subarray(0, cut)), /cut short/);
  const whole = gzipSync(tar);
  for (const cut of [0, 5, 40, -8, -4, -1]) await refused(whole.subarray(0, cut), /cut short/);
});

test('what is damaged, is no tar.gz, or goes on after its end is refused', async () => {
  const wrongSum = tgz(file('a'));
  wrongSum[wrongSum.length - 6] ^= 1;
  await refused(wrongSum, /damaged/);
  await refused(Buffer.from('<html>Sign in</html>'), /neither tar nor tar.gz/);
  await refused(gzipSync('text '.repeat(500)), /not a tar/);
  await refused(tgz(entry({ type: 'ExtendedHeader', path: 'pax' }, '99 path=a\n'), file('a')), /extended header/);
  await refused(Buffer.concat([tgz(file('a')), tgz(file('b'))]), /after its end/);
});

test('changed bytes give a clear refusal or a tree, and never another error', async () => {
  const sparse = pax('22 GNU.sparse.major=1\n25 GNU.sparse.realsize=9\n');
  const entries = [
    file('é/a'),
    symlink('l', 'é/a'),
    hardLink('h', 'é/a'),
    sparse,
    file('s', `${'1\n1\n2\n'.padEnd(512, '\0')}ab`),
  ];
  const tar = Buffer.concat([...entries, END]);
  // Most changes fall on a header's name, numbers or type.
  const place = fc.tuple(
    fc.nat(tar.length / 512 - 1),
    fc.oneof(fc.nat(511), fc.nat(5), fc.integer({ min: 100, max: 160 })),
  );
  const byte = fc.oneof(fc.nat(255), fc.constantFrom(...Buffer.from('01257SLKxg./\0')));
  const property = fc.property(fc.array(fc.tuple(place, byte), { minLength: 1, maxLength: 4 }), async (changes) => {
    const changed = Buffer.from(tar);
    for (const [[block, at], value] of changes) {
      const bytes = changed.subarray(block * 512, block * 512 + 512).fill(value, at, at + 1);
      // With a true checksum, the change gets past the first check.
      if (!bytes.includes('ustar') || (at >= 148 && at < 156)) continue;
      const sum = bytes.fill(' ', 148, 156).reduce((total, each) => total + each, 0);
      bytes.write(`${sum.toString(8).padStart(6, '0')}\0`, 148);
    }
    await unpack(changed, { workspace_size: 1e6 }).catch((error) =>
      assert.match(error.code, /^(bad_archive|too_large)$/, error.stack),
    );
  });
  await fc.assert(property, { seed: 1, numRuns: Number(process.env.RUNS ?? 100) });
});

test('a path or link that leaves the directory is refused by name, with nothing written', async () => {
  for (const entries of [
    [file('../bad')],
    [file('a/../../bad')],
    [file(`${tempDir()}/bad`)],
    [new Pax({ path: '../bad' }).encode(), file('harmless')],
    [symlink('bad', '../secret')],
    [symlink('bad', tempDir())],
    [symlink('d/bad', '../../in/d')],
    [symlink('bad', 'missing/../..')],
    [symlink('here', '.'), symlink('bad', 'here/..')],
    [symlink('bad', 'd/up/../secret'), symlink('d/up', '..')],
    [symlink('bad', '..'), file('bad/secret')],
    [symlink('bad', '../secret'), file('bad')],
    [symlink('bad', '.'), symlink('bad/l', '..')],
    [symlink('bad', 'other'), symlink('other', 'bad')],
    [hardLink('bad', '../secret')],
    [hardLink('bad', 'missing')],
    [symlink('up', '..'), hardLink('bad', 'up/secret')],
    [symlink('d/l', '../secret'), hardLink('bad', 'd/l')],
  ]) {
    await refused(tgz(file('good'), ...entries), /bad"/);
  }
});

test('an entry that cannot be made as it is stored is refused by name', async () => {
  for (const entries of [
    ...['CharacterDevice', 'BlockDevice', 'FIFO', 'SparseFile'].map((type) => [entry({ type, path: 'bad' })]),
    [pax('22 GNU.sparse.major=1\n'), file('bad')],
    [pax('13 path=bad\xe9\n'), file('a')],
    [file('bad'), file('bad/child')],
    [file('bad/child'), file('bad')],
    [file('bad'.repeat(100))],
  ]) {
    await refused(tgz(...entries), /"bad/);
  }
});

test('an archive at the limits passes, and one past them is refused naming the key', async () => {
  const archive = tgz(entry({ type: 'Directory', path: './' }), file('d/a', '12345'), file('b', '12345'));
  const directory = await unpack(archive, { workspace_size: 10, workspace_files: 3 });
  await pack(directory, { workspace_size: 10, workspace_files: 3 });
  for (const limits of [{ workspace_size: 9 }, { workspace_files: 2 }]) {
    const [code, message] = ['too_large', new RegExp(`limits.${Object.keys(limits)}`)];
    await refused(archive, message, { code, limits });
    const output = join(tempDir(), 'out.tgz');
    await assert.rejects(packArchive(directory, output, { ...defaults, ...limits }), { code, message });
    assert.equal(fs.existsSync(output), false);
  }
});

test('a bomb is refused before it is inflated, whether it is content, headers or padding', async () => {
  const times = (count, bytes) => Array(count).fill(gzipSync(bytes));
  const zeros = times(500, Buffer.alloc(16 << 20));
  const behind = (start) => Buffer.concat([gzipSync(start), ...zeros]);
  await refused(behind(file('big', '', { size: 5 * 2 ** 30 })), /"big".*workspace_size/, { code: 'too_large' });
  await refused(behind(entry({ type: 'ExtendedHeader', path: 'pax', size: 2 ** 30 })), /1 MiB of headers/);
  await refused(behind(file('a')), /after its end/);
  const padded = Buffer.concat([new Pax({ comment: 'c'.repeat(900_000) }).encode(), file('a')]);
  const limits = { workspace_size: 2e6 };
  await refused(Buffer.concat(times(5000, padded)), /workspace_size/, { code: 'too_large', limits });
});

test('unpacking lets the event loop run, and a cancel ends it and empties the directory', async () => {
  const cancel = new AbortController();
  const attempt = unpack(tgz(...Array.from({ length: 10_000 }, (_, index) => file(`f${index}`))), {}, cancel.signal);
  const directory = join(attempt.outer, 'in');
  const timer = setInterval(() => fs.existsSync(join(directory, 'f0')) && cancel.abort(new Error('enough')), 1);
  defer(() => clearInterval(timer));
  await assert.rejects(attempt, /enough/);
  assert.deepEqual(fs.readdirSync(directory), []);
});

test(
  'packing keeps a link to the outside as a link, and leaves out a FIFO and a socket',
  async () => {
    const outside = directoryOf({ secret: 'kept' });
    const source = directoryOf({ a: 'x', out: `-> ${outside}` });
    execFileSync('mkfifo', [join(source, 'fifo')]);
    const server = createServer().listen(join(source, 'socket'));
    defer(() => server.close());
    await once(server, 'listening');
    const seen = [];
    await list({ file: await pack(source), onEntry: (item) => seen.push([item.path, item.type, item.linkpath]) });
    assert.deepEqual(seen, [
      ['./', 'Directory', undefined],
      ['./a', 'File', undefined],
      ['./out', 'SymbolicLink', outside],
    ]);
  },
  { needs: { mkfifo: succeeds('sh', '-c', 'command -v mkfifo') } },
);

test.run();
