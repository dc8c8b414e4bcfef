import assert from 'node:assert/strict';
import { capMode, grantFor } from '../../src/policy/permissions.ts';
import { checkPattern } from '../../src/policy/rules.ts';
import { test } from '../support/suite.ts';
import { AGENT_HOME, judge, ROOT } from './machine.ts';

const [read, edit, remove] = ['read', 'edit', 'delete'].map((kind) => (...paths) => ({ kind, paths }));
const fetchOf = (url) => ({ kind: 'fetch', url });
const tool = { kind: 'other', name: 'mesh_delegate', input: '{"to":"a"}' };

function expectRows(mode, rest, rows) {
  assert.deepEqual(
    rows.map(([action]) => [action, judge(action, mode, rest).outcome]),
    rows,
  );
}

test('each mode treats files, fetches and tools as documented', () => {
  const rows = [
    [read('src/a.ts'), 'allow allow allow allow'],
    [read('/etc/hosts'), 'ask ask ask allow'],
    [read(), 'ask ask ask allow'],
    [read('keys/id_rsa'), 'ask ask ask ask'],
    [read('/home/u'), 'ask ask ask ask'],
    [read('mesh/tokens.json'), 'deny deny deny deny'],
    [edit(`${ROOT}/new/deep/a.ts`), 'deny ask allow allow'],
    [edit('~/.cache/a'), 'deny ask ask allow'],
    [edit('a.ts', '/opt/x'), 'deny ask ask ask'],
    [edit('dangling'), 'deny ask ask ask'],
    [edit('/tmp/x'), 'deny ask ask ask'],
    [edit('.git/config'), 'deny ask ask ask'],
    [edit(), 'deny ask ask ask'],
    [edit(...Array.from({ length: 5000 }, () => 'a')), 'deny ask ask ask'],
    [edit(`${ROOT}2/a`), 'deny deny deny deny'],
    [remove('a.ts'), 'deny ask allow allow'],
    [remove('.'), 'deny ask ask ask'],
    [fetchOf('https://example.com'), 'ask ask ask allow'],
    [tool, 'deny ask ask allow'],
    [{ ...tool, inert: true }, 'allow allow allow allow'],
    [{ ...tool, doubt: 'unclear' }, 'deny ask ask ask'],
    [{ kind: 'execute', command: 'ls', cwd: '/etc' }, 'ask ask ask allow'],
    [{ kind: 'execute', command: 'make', cwd: '/etc' }, 'deny ask ask ask'],
    [{ kind: 'execute', command: 'ls', cwd: '..' }, 'deny deny deny deny'],
  ];
  const inEachMode = (action) =>
    ['plan', 'ask', 'accept-edits', 'auto'].map((mode) => judge(action, mode).outcome).join(' ');
  assert.deepEqual(
    rows.map(([action]) => [action, inEachMode(action)]),
    rows,
  );
});

test("the node's data and credentials stay guarded when the task's directory holds them", () => {
  expectRows('auto', { root: '/home/u', cwd: '/home/u' }, [
    [edit('notes.txt'), 'allow'],
    [read('.ssh/id_rsa'), 'ask'],
    [read('.a2a-mesh/tokens.json'), 'deny'],
  ]);
});

test('an allow rule must cover every command of a chain, as it is written', () => {
  expectRows('ask', { allow: ['npm test*', 'mkdir *', 'uv run *'] }, [
    ['npm test -- --watch', 'allow'],
    ['cd web && timeout 60 sh -c "npm test"', 'allow'],
    ['mkdir out', 'allow'],
    ['uv run pytest', 'allow'],
    ['npm test && make', 'ask'],
    ['npm test $(make)', 'ask'],
    ['npm test > a.ts', 'ask'],
    ['./npm test', 'ask'],
    ['NODE_OPTIONS=--require=./x npm test', 'ask'],
    ['mkdir /opt/x', 'ask'],
    ['uv run sudo id', 'ask'],
  ]);
});

test('a deny rule matches any command of a chain under any spelling, and beats every allow and grant', () => {
  expectRows('auto', { deny: ['git push *'], allow: ['git push'], granted: ['*'] }, [
    ['git push', 'deny'],
    ['make || /usr/bin/git -C web "push" origin', 'deny'],
    ['sudo -u a nohup git push', 'deny'],
    ['echo git push', 'allow'],
    ['git pushy', 'allow'],
  ]);
});

test('path rules see through links, wildcards and commands', () => {
  expectRows('auto', { deny: ['read:.env', 'edit:src/generated/**', 'delete:data'] }, [
    [read('.env'), 'deny'],
    ['source ./.env', 'deny'],
    ['cat .en*', 'deny'],
    ['cat *', 'allow'],
    [edit('alias/generated/a.ts'), 'deny'],
    ['echo x > src/generated/a.ts', 'deny'],
    ['rm -rf src', 'deny'],
    ['rm src/a.ts', 'allow'],
    [edit('data/a.csv'), 'allow'],
    [{ ...edit('a.ts', 'data/a.csv'), removed: ['data/a.csv'] }, 'deny'],
  ]);
  expectRows('ask', { allow: ['edit:src/**', 'edit:certs/**'] }, [
    [edit('src/.hidden/a.ts'), 'allow'],
    [edit('src/../a.ts'), 'ask'],
    [edit('src/a.ts', 'b.ts'), 'ask'],
    [edit('certs/a.pem'), 'ask'],
  ]);
});

test('a fetch rule cannot be met by another part of the URL', () => {
  expectRows(
    'ask',
    { allow: ['fetch:*.example.com', 'fetch:https://*.example.org/docs/*'], deny: ['fetch:bad.example.com'] },
    [
      [fetchOf('https://a.example.com/x'), 'allow'],
      [fetchOf('https://a.example.org/docs/x'), 'allow'],
      [fetchOf('https://other.test/a.example.org/docs/x'), 'ask'],
      [fetchOf('https://a.example.com@other.test/'), 'ask'],
      [fetchOf('https://BAD.example.com./'), 'deny'],
      [fetchOf(undefined), 'deny'],
    ],
  );
});

test('an ask rule beats the mode and an allow rule, and a grant beats it', () => {
  const rules = { ask: ['git push*', 'tool:mesh_*'], allow: ['*'] };
  assert.deepEqual(judge('git push', 'auto', rules), { outcome: 'ask', reason: 'the rule "git push*" asks' });
  assert.equal(judge(tool, 'auto', rules).outcome, 'ask');
  assert.equal(judge('git push', 'auto', { ...rules, granted: ['git *'] }).outcome, 'allow');
});

test('no rule or grant lets plan mode change anything', () => {
  expectRows('plan', { allow: ['make', 'edit:**'], granted: [grantFor(edit('a'))] }, [
    ['make', 'deny'],
    [edit('a'), 'deny'],
  ]);
});

test('a rule with no wildcard lifts a risk for just what it names', () => {
  expectRows('auto', { allow: ['sudo apt-get update', 'edit:/opt/app.conf', 'edit:/usr/local'] }, [
    ['sudo apt-get update', 'allow'],
    ['sudo apt-get update; sudo id', 'ask'],
    [edit('/opt/app.conf'), 'allow'],
    [remove('/opt/app.conf'), 'ask'],
    [edit('/usr/local/bin/ls'), 'ask'],
  ]);
});

test('the grant for a question is well formed, and matches that question and no other', () => {
  const actions = [
    { kind: 'execute', command: 'sudo rm *' },
    { kind: 'execute', command: 'sudo rm a' },
    { kind: 'execute', command: 'sudo rm *', cwd: 'web' },
    { kind: 'execute', command: 'sudo a &&\n b \0' },
    ...[edit('/opt/*'), edit('/opt/a'), edit('/opt/a', '/opt/b'), remove('/opt/a'), read('/etc/shadow')],
    ...[fetchOf('https://example.com/?a=*'), fetchOf('https://example.com/?a=b'), tool, { ...tool, input: '{}' }],
  ];
  for (const approved of actions) {
    const granted = [grantFor(approved)];
    assert.deepEqual(
      actions.filter((action) => judge(action, 'ask', { granted }).outcome === 'allow'),
      [approved],
    );
  }
});

test('a malformed pattern is refused with its cause', () => {
  const causes = {
    ' ': /empty/,
    'edit:': /empty/,
    'write:src': /unknown kind/,
    'Bash(ls:*)': /another syntax/,
    'cd * && make': /several commands/,
    'edit:../x': /"\.\."/,
    'edit:!src': /negated/,
    'exact:ls': /approve/,
  };
  for (const [pattern, message] of Object.entries(causes)) {
    assert.throws(() => checkPattern(pattern), { code: 'bad_request', message });
  }
  for (const pattern of ['npm run test:*', 'run:a:b', 'read:~/notes/**', 'tool:*'])
    assert.doesNotThrow(() => checkPattern(pattern));
});

test("the agent's own settings are asked about even in auto, and the rest of its HOME is not", () => {
  const agentSettings = [`${AGENT_HOME}/.codex/rules`, `${ROOT}/web/.gemini`];
  const outcome = (action) => judge(action, 'auto', { agentSettings, allow: ['*', 'edit:~/**'] }).outcome;
  const changes = ['echo x > ~/.codex/rules/a', 'mv new ~/.codex', 'rm -r ~/.cod*', edit('web/.gemini/settings.json')];
  for (const action of changes) assert.equal(outcome(action), 'ask', JSON.stringify(action));
  const others = ['echo x > ~/.codex/notes', 'cat ~/.codex/rules/a', 'cp a ~', 'cp a web', edit('web/.geminiignore')];
  for (const action of others) assert.equal(outcome(action), 'allow', JSON.stringify(action));
});

test('a mode is capped by max_permissions, which without a sandbox defaults to accept-edits', () => {
  const usual = { permissions: 'accept-edits' } as const;
  assert.equal(capMode(undefined, usual, true), 'accept-edits');
  assert.equal(capMode('auto', usual, true), 'auto');
  assert.equal(capMode('plan', usual, false), 'plan');
  assert.equal(capMode('auto', { ...usual, max_permissions: 'auto' }, false), 'auto');
  assert.equal(capMode(undefined, { ...usual, max_permissions: 'ask' }, true), 'ask');
  assert.equal(capMode(undefined, { permissions: 'auto' }, false), 'accept-edits');
  assert.throws(() => capMode('auto', { permissions: 'auto' }, false), {
    code: 'forbidden',
    message: /no sandbox.*max_permissions/,
  });
  assert.throws(() => capMode('ask', { ...usual, max_permissions: 'plan' }, true), { code: 'forbidden' });
});

test.run();
