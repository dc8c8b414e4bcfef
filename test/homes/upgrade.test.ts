// Every release leaves an archive here, which is never written again. Its keys and tokens are throwaway ones.
import assert from 'node:assert/strict';
import { readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { extract } from 'tar';
import { VERSION } from '../../src/base/version.ts';
import { tempDir, test, until } from '../support/suite.ts';
import { ARCHIVES, factsOf, NOWHERE, relocate, useHomes } from './kept-homes.ts';

const archives = readdirSync(ARCHIVES).filter((name) => name.endsWith('.tar.gz'));

test('this version has left its homes for later ones to open', () => {
  assert.ok(archives.includes(`${VERSION}.tar.gz`), 'Run: npm run build && npx tsx test/homes/write.ts');
});

for (const archive of archives) {
  test(`the homes in ${archive} keep all that they held, and their work goes on`, async () => {
    const root = tempDir();
    const read = (path) => readFileSync(join(root, path), 'utf8');
    await extract({ file: join(ARCHIVES, archive), cwd: root });
    relocate(root, NOWHERE, root);
    const [facts, webhook] = [JSON.parse(read('facts.json')), read('laptop/webhook.json')];
    const { laptop, desktop, heard } = await useHomes(root);
    const { url } = await laptop('up', '--detach');
    assert.deepEqual(await factsOf(laptop), facts);
    assert.equal(JSON.parse(read('laptop/webhook.json')).secret, JSON.parse(webhook).secret);

    const taskWith = (status) => facts.tasks.find(({ changes }) => changes?.status === status).id;
    await laptop('apply', taskWith('waiting'));
    await laptop('undo', taskWith('applied'));
    assert.deepEqual(readdirSync(join(root, 'app')), ['.git', 'waiting.txt']);
    assert.equal(read('app/waiting.txt'), 'waiting.txt from the agent\n');

    const seeded = read('desktop/config.yaml').replace('node_id: desktop', `$&, seeds: "${url}"`);
    writeFileSync(join(root, 'desktop/config.yaml'), seeded);
    await desktop('up', '--detach');
    const { id } = facts.tasks.find(({ state }) => state === 'submitted');
    assert.equal((await laptop('attach', id)).reply, 'édité');
    await laptop('apply', id);
    assert.equal(read('app/queued.txt'), 'queued.txt from the agent\n');
    await until('its webhook', () => heard.some((body) => body.includes(id)));
  });
}

test.run();
