// Keeps homes that this version wrote, for later versions to open: npm run build && npx tsx test/homes/write.ts
import assert from 'node:assert/strict';
import { cpSync, mkdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { create } from 'tar';
import { VERSION } from '../../src/base/version.ts';
import { script } from '../support/nodes.ts';
import { makeProject } from '../support/project.ts';
import { tempDir, until, withCleanUp } from '../support/suite.ts';
import { ARCHIVES, factsOf, filesUnder, NOWHERE, relocate, useHomes } from './kept-homes.ts';

const configOf = (name) => `server: { host: 127.0.0.1, port: 0 }
mesh: { node_id: ${name} }
webhook: { url: "\${WEBHOOK}" }
limits: { retention: 36500d }
agents:
  bot: { command: "\${NODE}", acp_args: ["\${AGENT}"], deny: ["sudo *"], heartbeat: true }
`;

async function liveIn(root) {
  const { laptop, desktop } = await useHomes(root);
  await Promise.all([laptop('up', '--detach'), desktop('up', '--detach')]);
  await desktop('join', (await laptop('invite')).code);
  await until('the link', async () => (await laptop('peers'))[0]?.healthy);
  const edit = (path) => script({ write: path, text: `${path} from the agent\n` }, { say: 'édité' });
  await laptop('run', 'bot@desktop', edit('applied.txt'));
  await laptop('run', 'bot@desktop', edit('waiting.txt'), '--no-apply');
  await laptop('run', 'bot@laptop', script({ ask: 'sudo ls' }, { say: 'done' }), '--no-workspace');
  await laptop('run', 'bot@laptop', script({ fail: 'no luck' }), '--no-workspace');
  await laptop('tell', 'bot@laptop', 'a message that is not read yet');
  await desktop('down');
  await until('the link to drop', async () => !(await laptop('peers'))[0].healthy);
  await laptop('run', 'bot@desktop', edit('queued.txt'), '--detach');
  const { id } = await laptop('run', 'bot@laptop', script({ wait: 'never' }), '--no-workspace', '--detach');
  await laptop('cancel', id);
  await until('the cancel', async () => (await laptop('show', id)).state === 'canceled');
  const facts = await factsOf(laptop);
  await laptop('down');
  return facts;
}

/** The peer's port was this machine's, and nothing may dial it when the home is opened again. */
function forgetAddresses(path) {
  const state = JSON.parse(readFileSync(path, 'utf8'));
  for (const member of state.members) Object.assign(member, { nearby: false, worked: null, hints: [] });
  writeFileSync(path, JSON.stringify(state, null, 2));
}

await withCleanUp(async () => {
  const root = tempDir();
  cpSync(makeProject({ 'waiting.txt': 'as it was\n' }).cwd, join(root, 'app'), { recursive: true });
  for (const name of ['laptop', 'desktop']) {
    mkdirSync(join(root, name));
    writeFileSync(join(root, name, 'config.yaml'), configOf(name));
  }
  const facts = await liveIn(root);
  const states = facts.tasks.map(({ state }) => state);
  assert.deepEqual(states, ['canceled', 'submitted', 'failed', 'completed', 'completed', 'completed']);
  writeFileSync(join(root, 'facts.json'), JSON.stringify(facts, null, 2));
  for (const name of ['laptop', 'desktop']) forgetAddresses(join(root, name, 'mesh.json'));
  for (const path of filesUnder(root)) if (/node\.log$|\.sample$/.test(path)) rmSync(path);
  relocate(root, root, NOWHERE);
  for (const path of filesUnder(root)) {
    const bytes = readFileSync(path);
    assert.ok(![root, process.cwd()].some((own) => bytes.includes(own)), `${path} holds a path of this machine`);
  }
  const file = join(ARCHIVES, `${VERSION}.tar.gz`);
  await create({ file, cwd: root, gzip: true, portable: true }, ['facts.json', 'app', 'laptop', 'desktop']);
  console.log(`Wrote ${file}.`);
});
