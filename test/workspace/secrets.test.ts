import assert from 'node:assert/strict';
import { createHash, generateKeyPairSync } from 'node:crypto';
import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { secretValuesIn } from '../../src/workspace/secret-values.ts';
import { test } from '../support/suite.ts';
import { COMMIT, ends, failure, read, repository, sh, write } from './trip.ts';

const random = (seed) => createHash('sha256').update(`${seed}`).digest('hex');
const TOKEN = random('token');
const UUID = '3f2a9c1b-7d4e-4a1b-9c2d-8e7f6a5b4c3d';
const ENV = `# The settings of this machine
NODE_ENV=development
PORT=3000
API_URL=https://api.internal.test/v2/orders
MODEL=large-model-4-5-20250929
AUTH_PROVIDER=credentials
USE_AUTH=true
TLS_KEY=./certs/server.key
DATABASE_URL=postgres://postgres:postgres@localhost:5432/app_development
SHARED_SECRET=the-same-for-everyone
SMTP_PASSWORD=changeme
POSTGRES_PASSWORD=postgres
DB_PASSWORD=hunter2
ADMIN_PASSWORD="tr0ub4dor & 3"
WEBHOOK=https://hooks.internal.test/${TOKEN}
`;

function project() {
  const root = repository({
    '.gitignore': '.env\nlocal/\n',
    'compose.yml': 'secret: the-same-for-everyone\n',
    a: 'a\n',
  });
  write(root, { '.env': ENV });
  return root;
}
const valuesIn = (line) => [...secretValuesIn('.env', `PORT=1\n${line}\n`, true)];
const exposing = (source, path) =>
  failure('needs_review', new RegExp(`from "${source}", sent by --include, is in "${path}"`));

test('a result waits if a file gains a secret of an included one, in any company', async () => {
  const root = project();
  const { privateKey } = generateKeyPairSync('ed25519');
  write(root, {
    'local/deploy': privateKey.export({ type: 'pkcs8', format: 'pem' }),
    'local/db.yml': 'prod:\n  password: s3cr3t-word\n',
  });
  const { run, newSlot } = ends();
  const options = { include: ['.env', 'local'], slot: newSlot() };
  for (const [source, path, script] of [
    ['.env', 'copy', 'cp .env copy; echo MORE=1 >> copy'],
    ['.env', 'a', `echo 'login("admin", "tr0ub4dor & 3")' >> a`],
    ['.env', 'weak', 'grep DB_PASSWORD .env > weak'],
    ['.env', 'k8s.yml', `printf 'tr0ub4dor & 3' | base64 > k8s.yml`],
    // This one lies across two reads.
    ['.env', 'image', `head -c 65470 /dev/zero > image; echo ${TOKEN}more >> image`],
    ['local/db.yml', 'db.yml', 'cp local/db.yml .'],
    ['local/deploy', 'key.ts', `tr -d '\\n' < local/deploy > key.ts`],
  ]) {
    await assert.rejects((await run(root, script, options)).apply, exposing(source, path), script);
  }
  assert.equal(sh(root, 'git status --porcelain'), '');
  await (await run(root, 'grep WEBHOOK .env > asked', options)).apply({ reviewed: true });
  assert.match(read(root, 'asked'), /^WEBHOOK/);
});

test('ordinary work beside included files is applied, with its commits', async () => {
  const root = project();
  write(root, {
    'local/rows.json': JSON.stringify([{ id: random(1), key: 'first-name', token: 'running-fast' }]),
    'local/node_modules/x/config.json': `{ "password": "sample-word-1", "integrity": "${random(2)}" }`,
    'local/client.js': 'connect({ password: options.password });',
  });
  const agent = `sed -E 's/^(DB_PASSWORD|ADMIN_PASSWORD|WEBHOOK)=.*/\\1=/' .env > .env.example
    cat local/*.js* local/node_modules/x/* >> a; echo more >> compose.yml; ${COMMIT} postgres`;
  const trip = await ends().run(root, agent, { include: ['.env', 'local'] });
  await trip.apply();
  assert.equal(trip.result.tip, sh(trip.tree, 'git rev-parse HEAD').trim());
  assert.match(read(root, '.env.example'), /the-same-for-everyone/);
});

test('commits stay behind if a secret is only in an earlier one, or in a message', async () => {
  const root = project();
  const { run } = ends();
  for (const script of [
    `echo ${TOKEN} > a; ${COMMIT} one; echo b > a; ${COMMIT} two`,
    `echo c > a; ${COMMIT} ${TOKEN}`,
  ]) {
    const trip = await run(root, script, { include: ['.env'] });
    assert.deepEqual(
      [trip.result.tip, trip.result.dropped],
      [null, 'they hold a secret from ".env", sent by --include'],
    );
    await trip.apply();
  }
});

test('follow-ups to a result that waits wait too, though they include nothing', async () => {
  const root = project();
  const { run } = ends();
  const after = ({ sent, result }, isApplied) => ({ follows: { ...sent, result, isApplied } });
  const first = await run(root, 'grep WEBHOOK .env > copy', { include: ['.env'] });
  const second = await run(root, 'mv copy moved', after(first, false));
  const third = await run(root, 'echo b > a', after(second, false));
  for (const trip of [second, third]) await assert.rejects(trip.apply, exposing('.env', 'copy'));
  assert.equal(existsSync(join(root, 'moved')), false);
  await third.apply({ reviewed: true });
  await (await run(root, 'echo c > a', after(third, true))).apply();
});

test('a slot names the files whose secrets it has held, to a task that lacks any of them', async () => {
  const root = project();
  const { executor, run, start } = ends();
  const files = { '.env': ENV, 'local/a.p12': '\0one', 'local/.netrc': '', 'local/rows.csv': '1,2\n' };
  write(root, files);
  const all = ['.env', 'local'];
  const { slot } = await run(root, 'true', { include: all });
  for (const [edits, include, expected] of [
    [{ '.env': `${ENV.replace('3000', '3001')}API_KEY=one-more-1\n`, 'local/rows.csv': '3,4\n' }, all, []],
    [{}, ['.env', 'local/*.p12'], ['local/.netrc']],
    [{ '.env': ENV.replace(TOKEN, random('new')), 'local/a.p12': '\0two' }, all, ['.env', 'local/a.p12']],
    [{}, [], ['.env', 'local/.netrc', 'local/a.p12']],
  ]) {
    write(root, { ...files, ...edits });
    const { received } = await start(root, { include });
    assert.deepEqual(executor.withheldFrom(received, slot.state).sort(), expected);
  }
});

test('a secret that reaches a follow-up or a subtask in a file closes that slot too', async () => {
  const root = project();
  const { origin, executor, run, start } = ends();
  const after = ({ sent, result }) => ({ follows: { ...sent, result, isApplied: false } });
  const first = await start(root, { include: ['.env'] });
  sh(first.tree, 'grep WEBHOOK .env > copy');
  const lent = await executor.lend(first.received, first.slot, async ({ manifest }) => ({ ...manifest, included: 0 }));
  await first.finish();
  const extended = await origin.extend(first.sent, first.result, 'next');
  const second = await run(root, 'echo b > a', after(first));
  const third = await run(root, 'true', after(second));
  const [plain, same] = [await start(root), await start(root, { include: ['.env'] })];
  for (const { slot } of [second, third]) {
    const carriers = [lent, { ...extended, included: 0 }].map((manifest) => ({ ...plain.received, manifest }));
    const withheld = [plain.received, same.received, ...carriers];
    assert.deepEqual(
      withheld.map((received) => executor.withheldFrom(received, slot.state)),
      [['.env'], [], [], []],
    );
  }
});

test('each format of credential gives up its secret', () => {
  for (const [path, text, isCredential] of [
    ['.netrc', 'machine host login ada password open-sesame', true],
    ['.pgpass', 'localhost:5432:app:ada:open-sesame', true],
    ['.npmrc', '//registry.test/:_authToken=open-sesame', true],
    ['.git-credentials', 'https://ada:open-sesame@host.test', true],
    ['.env', "export SIGNING_KEY='open-sesame' # ours\r\n", true],
    ['.env', 'DSN=Server=db;User=ada;Password=open-sesame;Pooling=true', true],
    ['password.txt', 'open-sesame\n', false],
    ['accounts.json', '{"db":{"user":"ada","password":"open-sesame"}}', false],
    ['db.php', "['password' => 'open-sesame']", false],
  ]) {
    assert.ok([...secretValuesIn(path, text, isCredential)].includes('open-sesame'), text);
  }
});

test('an empty setting, a path, a column or a placeholder is no secret', () => {
  for (const line of [
    ...[
      'DB=postgres://postgres:postgres@db',
      'DB=mysql://ada:${PW}@db',
      'URL=http://localhost:4873/@scope/name',
      'AUTH_HEADER="Bearer ${TOKEN}"',
    ],
    ...['DATABASE_URL=', 'API_KEY=', 'PASSWORD=', 'OPTIONAL_FLAG', 'SORT_KEY=created_at', 'PROXY_BYPASS=localhost'],
    ...['SSL_KEY=certs/server.key', 'SSH_KEY=~/.ssh/id_ed25519', 'DB_PASSWORD=/run/secrets/db_password'],
    ...['GOOGLE_APPLICATION_CREDENTIALS=service-account.json', 'API_KEY=sk-xxxxxxxxxxxx', 'API_KEY=replace_me'],
    ...['API_KEY=<your key>', 'API_KEY=your_api_key', 'SECRET={{vault.secret}}', 'SECRET=%APP_SECRET%'],
    ...['PASSWORD_HASHER=argon2', 'TOKEN_TTL=86400000', 'SECRET_NAME=app-database', 'TOKEN_STORAGE=localStorage'],
    ...['TOKEN_MODEL=gpt-4o-mini', 'SECRET_MANAGER_REGION=us-east-1', 'TOKEN_ENDPOINT=/oauth2/token'],
    ...['PASSWORD_HASHER=argon2id', 'ACCESS_TOKEN_EXPIRES_IN=15minutes', 'HEADER_KEY=Authorization'],
    ...['TOKEN_KEY=access_token', 'AUTH=disabled', 'API_KEY=undefined', 'API_KEY=not-needed', 'API_KEY= # from Ada'],
    ...['# Bearer authentication is used', '# Send a Bearer token', '# API key: required for production'],
  ]) {
    assert.deepEqual(valuesIn(line), [], line);
  }
});

test('a secret counts whatever it starts with, and whatever follows in its name', () => {
  for (const [name, value] of [
    ['DB_PASSWORD_PROD', 'Summer2024!'],
    ['API_TOKEN_STAGING', UUID],
    ['SESSION_KEY', 'k9-Lm2-pq7'],
    ...['{x9!kLm2#pq', '%Tg7!kk2-pp', '<k9!Lm2pq', '[k9!Lm2pq', 'yourock-4ever'].map((each) => ['PASSWORD', each]),
  ]) {
    assert.ok(valuesIn(`${name}=${value}`).includes(value), `${name}=${value}`);
  }
});

for (const [kind, cases] of Object.entries({
  'a weak password in a URL counts with what stands around it': [
    ['DB=postgres://ada:sunshine@db/app', '://ada:sunshine@'],
    ['DB=postgres://ada:x9z@db/app', '://ada:x9z@'],
    ['CACHE=redis://:pw@cache', 's://:pw@'],
  ],
  'a password in a URL counts whole, as it is written and as it is read': [
    ['DB=postgres://ada:p@ssW0rd!@db/app', 'p@ssW0rd!'],
    ['DB=postgres://ada:ab/cd+Ef12@db/app', 'ab/cd+Ef12'],
    ['DB=postgres://ada:p%40ssW0rd@db/app', 'p%40ssW0rd', 'p@ssW0rd'],
  ],
  'a password without quotes counts as dotenv or a shell reads it': [
    ['export MAIL_PASSWORD=abcd efgh ijkl mnop # ours', 'abcd efgh ijkl mnop'],
    ["PASSWORD=it's-sesame", "it's-sesame"],
    ['PASSWORD=open-sesame#ours', 'open-sesame', 'open-sesame#ours'],
    ['PASSWORD=`open sesame`', 'open sesame'],
  ],
  'a secret counts in a comment, and under a rarer name': [
    ['# PASSWORD=open-sesame was the old one', 'open-sesame'],
    ['# password: open-sesame', 'open-sesame'],
    ['# password: Summer2024 until May', 'Summer2024'],
    ...['DBPW', 'WIFI_PSK', 'PASSCODE', 'MNEMONIC'].map((name) => [`${name}=open-sesame`, 'open-sesame']),
  ],
  'a password counts under a name that says where it is used, and as the default of a variable': [
    ['DB_PASSWORD_PROD=correct-horse-battery', 'correct-horse-battery'],
    ['SECRET_FOR_WEBHOOKS=open.sesame', 'open.sesame'],
    ['PASSWORD=${PASSWORD:-open-sesame}', 'open-sesame'],
    ['export API_KEY="${KEY:=open-sesame}"', 'open-sesame'],
  ],
  'a UUID counts under any name': [[`HEROKU=${UUID}`, UUID]],
  'the credentials of an Authorization header count': [
    ['AUTH_HEADER="Bearer open-sesame"', 'open-sesame'],
    ['HEADERS={"Authorization": "Basic YWRhOmhp"}', 'YWRhOmhp'],
    ['UPSTREAM=bearer hunter2', 'bearer hunter2'],
  ],
  'a quoted password counts whole, as it is written and as it is read': [
    ['PASSWORD="a\\"b-sesame"', 'a\\"b-sesame', 'a"b-sesame'],
    ["password: 'it''s-sesame'", "it''s-sesame", "it's-sesame"],
    ["PASSWORD='it'\\''s-sesame'", "it's-sesame"],
    ["PASSWORD='open-sesame\\' # ours", 'open-sesame\\'],
    [`PASSWORD="${'so long '.repeat(30)}"`, 'so long '.repeat(25)],
  ],
})) {
  test(kind, () => {
    for (const [line, ...values] of cases) for (const value of values) assert.ok(valuesIn(line).includes(value), line);
  });
}

test('an id that is named as public is no secret, unless anything says otherwise', () => {
  const id = TOKEN.slice(0, 24);
  for (const line of [
    ...[`STRIPE_PUBLISHABLE_KEY=pk_live_${id}`, `NEXT_PUBLIC_MAP=${id}`, `"clientId": "${id}",`],
    ...[`GOOGLE_CLIENT_ID=1-${id}.apps.test`, `AZURE_TENANT_ID=${UUID}`, `CAPTCHA_SITE_KEY='${id}'`],
  ]) {
    assert.deepEqual(valuesIn(line), [], line);
  }
  for (const line of [
    ...[`NEXT_PUBLIC_SECRET_MAP=${id}`, `NON_PUBLIC_KEY=${id}`, `REPUBLIC=${id}`, `PUBLIC_KEY=sk_live_${id}`],
    ...[`PUBLIC_URL=https://hooks.test/${id}`, `CLIENT_ID=app:${id}`, `{"client_id":"${UUID}","other":"${id}"}`],
  ]) {
    assert.ok(valuesIn(line).includes(id), line);
  }
});

test('the search takes no longer for many secrets, or for text that is built to slow it', async () => {
  const root = project();
  const many = Array.from({ length: 12_000 }, (_, at) => `KEY${at}=${random(at).slice(0, 24)}-same-end\n`).join('');
  const slow = ['a', 'a:', '://a:', 'key="', 'key= ', 'a1', 'key=a/', 'key=key='];
  slow.push('key="\\', 'auth ', 'Bearer ', '://a:a@', '# a: Bearer a', 'abcdef12-', 'public=a1b2c3d4e5f6a7b8 ');
  write(root, { '.env': many, ...Object.fromEntries(slow.map((unit, at) => [`local/${at}.env`, unit.repeat(3e4)])) });
  const trip = await ends().start(root, { include: ['.env', 'local'] });
  write(trip.tree, { large: `${'filler-same-end\n'.repeat(200_000)}${many.slice(-40)}` });
  const began = process.cpuUsage();
  await trip.finish();
  assert.ok(process.cpuUsage(began).user < 10e6, 'it took over ten seconds of CPU time');
  await assert.rejects(trip.apply, exposing('.env', 'large'));
});

test.run();
