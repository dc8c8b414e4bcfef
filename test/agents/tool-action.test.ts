// The requests here have the shapes that the pinned releases of the five agents send.
import assert from 'node:assert/strict';
import { applyPatch } from 'diff';
import { describeToolCall, mergeToolCall } from '../../src/agents/acp/tool-action.ts';
import { shellWord } from '../../src/base/text.ts';
import { decide } from '../../src/policy/permissions.ts';
import { judge } from '../policy/machine.ts';
import { tempDir, test } from '../support/suite.ts';

const describe = (...updates) =>
  describeToolCall(updates.reduce((known, update) => mergeToolCall(known, { toolCallId: '1', ...update }), undefined));
const actionOf = (...updates) => JSON.parse(JSON.stringify(describe(...updates).action));
const note = (text) => [{ type: 'content', content: { type: 'text', text } }];
const command = 'touch "a b.txt" && echo \'(x) [y]\' > c.txt\ntouch d';
const path = '/app/old.txt';
const diff = { type: 'diff', path, oldText: 'one\ntwo\n', newText: 'one\n2\n' };

test("each agent's command comes out exactly, with its directory", () => {
  const shapes = {
    codex: [{ title: command, rawInput: { command: `/usr/bin/bash -lc ${shellWord(command)}`, cwd: '/app/sub dir' } }],
    qwen: [{ title: `${command} [in /app/sub dir] (run)`, rawInput: { command, directory: '/app/sub dir' } }],
    gemini: [{ title: command, content: note('[in /app/sub dir] (run)'), locations: [] }],
    decoratedTitle: [{ title: `${command} [in /app/sub dir] (run)` }],
    opencode: [
      { title: 'bash', rawInput: { cwd: '/app' } },
      { title: command, rawInput: { command, workdir: '/app/sub dir' } },
      { title: command, locations: [], rawInput: { command } },
    ],
  };
  for (const [agent, updates] of Object.entries(shapes)) {
    const { action, detail } = describe({ kind: 'execute' }, ...updates);
    assert.deepEqual([action, detail], [{ kind: 'execute', command, cwd: '/app/sub dir' }, command], agent);
  }
  const claude = { kind: 'execute', name: 'Bash', title: command, rawInput: { command }, content: note('run') };
  const gemini = { kind: 'execute', title: command, content: note('[current working directory /app]') };
  for (const call of [claude, gemini]) assert.deepEqual(actionOf(call), { kind: 'execute', command });
});

test("the script is taken out of Codex's command line, unless more than that script would run", () => {
  const commandIn = (command) => actionOf({ kind: 'execute', title: "Read file 'a'", rawInput: { command } }).command;
  const scripts = {
    '/usr/bin/bash -lc ls': 'ls',
    "/bin/zsh -c 'cat a'": 'cat a',
    '/bin/bash -lc \'touch $HOME/x; echo "it\'"\'s\\" | wc"': 'touch $HOME/x; echo "it\'s" | wc',
  };
  for (const [line, script] of Object.entries(scripts)) assert.equal(commandIn(line), script);
  const whole = [
    ...['./bash', 'bash', '/tmp/bin/bash', '/bin/sh'].map((shell) => `${shell} -lc ls`),
    ...['ls; make', 'ls > a', 'ls a', 'ls\nmake', "'ls", '"ls $(make)"', '$X', '-i'].map(
      (rest) => `/bin/bash -c ${rest}`,
    ),
  ];
  for (const line of whole) assert.equal(commandIn(line), line);
  // In another agent's call, it is the model that wrote the shell.
  const own = '/bin/bash -c ls';
  assert.equal(actionOf({ kind: 'execute', title: own, rawInput: { command: own } }).command, own);
  assert.equal(actionOf({ kind: 'execute', rawInput: { command: ['sh', '-c', 'a; b'] } }).command, "sh -c 'a; b'");
});

test("rules apply to the script in Codex's command line", () => {
  const root = tempDir();
  const outcome = (script, mode) => {
    const { action } = describe({ kind: 'execute', rawInput: { command: `/bin/bash -lc ${shellWord(script)}` } });
    const rules = { allow: ['npm test', 'make && git reset --hard'], ask: [], deny: ['git push*', 'bash *'] };
    const layout = { root, writable: [], nodeData: [], userHome: '/home/me', agentHome: '/home/agent' };
    return decide(action, { ...layout, cwd: root, mode, rules, granted: [] }).outcome;
  };
  assert.deepEqual(
    [outcome('npm test', 'ask'), outcome('make && git reset --hard', 'ask'), outcome('make', 'ask')],
    ['allow', 'allow', 'ask'],
  );
  assert.deepEqual([outcome('git reset --hard', 'auto'), outcome('git push', 'auto')], ['ask', 'deny']);
});

test('what Codex types into a running program is shown, and judged as commands', () => {
  const outcomes = (keys) => {
    const line = `write_stdin --session-id 7 ${shellWord(keys)}`;
    const { action, detail } = describe({ kind: 'execute', title: line, rawInput: { command: line } });
    assert.equal(detail, line);
    return [
      keys,
      ['accept-edits', 'auto'].map((mode) => judge(action, mode, { deny: ['git push*'] }).outcome).join(' '),
    ];
  };
  const rows = [
    ...['y\n', 'ls\n\x04', '\n', '\x03'].map((keys) => [keys, 'ask allow']),
    ...['git push\n', 'ls\ngit push'].map((keys) => [keys, 'deny deny']),
    ...['git reset --hard\n', 'git pu', 'git \\\n', "git 'pu\n", 'git pux\x7fsh\n', 'git pus\t\n', 'git pu\x04'].map(
      (keys) => [keys, 'ask ask'],
    ),
  ];
  assert.deepEqual(
    rows.map(([keys]) => outcomes(keys)),
    rows,
  );
});

test('a command is in doubt when a title may be a summary, or its decoration can be read in two ways', () => {
  const calls = [
    { title: 'Run the tests' },
    { title: 'ls [in a] (x); make [in b] (y)' },
    { title: 'make', content: note('[in a] (/../../opt] (why)') },
    { title: 'make', rawInput: { command: 7 } },
  ];
  for (const call of calls) assert.ok(actionOf({ kind: 'execute', ...call }).doubt, call.title);
  assert.equal(
    actionOf({ kind: 'execute', title: 'ls [in a]; make', content: note('[in b]') }).command,
    'ls [in a]; make',
  );
});

test("each agent's edit names its file and is shown as a unified diff", () => {
  for (const rawInput of [undefined, { file_path: path }, { filepath: path }]) {
    const { action, detail } = describe({
      kind: 'edit',
      title: 'Edit',
      content: [diff],
      locations: [{ path }],
      rawInput,
    });
    assert.deepEqual(action, { kind: 'edit', paths: [path], removed: [] });
    assert.equal(detail, `--- ${path}\n+++ ${path}\n@@ -1,2 +1,2 @@\n one\n-two\n+2\n`);
  }
});

test('a patch that deletes, moves or replaces everywhere says so', () => {
  const { action, detail } = describe({
    kind: 'edit',
    content: [
      { type: 'diff', oldText: 'hello\n', newText: '', path: '/app/new.txt', _meta: { kind: 'delete' } },
      { ...diff, path: '/moved.txt', _meta: { kind: 'update' } },
    ],
    locations: [{ path: '/app/new.txt' }, { path }, { path: '/moved.txt' }],
  });
  assert.deepEqual(action, { kind: 'edit', paths: ['/app/new.txt', path, '/moved.txt'], removed: ['/app/new.txt'] });
  assert.match(detail, /moves \/app\/old.txt\n.*\+\+\+ \/dev\/null/s);
  assert.match(describe({ kind: 'edit', content: [diff], rawInput: { replace_all: true } }).detail, /every occurrence/);
});

test('the diff of a wholly rewritten large file is complete', () => {
  const [oldText, newText] = ['a', 'b'].map((mark) =>
    Array.from({ length: 20_000 }, (_, line) => mark + line).join('\n'),
  );
  assert.equal(
    applyPatch(oldText, describe({ kind: 'edit', content: [{ ...diff, oldText, newText }] }).detail),
    newText,
  );
});

test("opencode's reads, searches and trips outside its directory name their paths", () => {
  const started = { kind: 'read', locations: [{ path }], rawInput: { filePath: path } };
  assert.deepEqual(actionOf(started, { title: 'read', locations: [], rawInput: {} }), { kind: 'read', paths: [path] });
  assert.deepEqual(actionOf({ kind: 'search', title: '*.txt', rawInput: { pattern: '*.txt' } }), {
    kind: 'read',
    paths: ['.'],
  });
  const outside = { kind: 'other', locations: [{ path: '/opt' }] };
  assert.deepEqual(actionOf({ ...outside, title: '/opt', rawInput: { filepath: '/opt/a', parentDir: '/opt' } }), {
    kind: 'read',
    paths: ['/opt/a'],
  });
  const leaving = (text) => actionOf({ ...outside, title: text, rawInput: { command: text, directories: ['/opt'] } });
  assert.deepEqual(leaving('cat /opt/a'), { kind: 'execute', command: 'cat /opt/a' });
  assert.equal(leaving('make').cwd, '/opt');
});

test('an MCP tool has one name whichever agent calls it, and its arguments are never taken for a command', () => {
  const calls = [
    {
      kind: 'execute',
      title: 'mesh: ping',
      rawInput: { server: 'mesh', tool: 'ping', arguments: {} },
      _meta: { is_mcp_tool_call: true },
    },
    {
      kind: 'other',
      title: 'ping (mesh MCP Server)',
      _meta: { 'gemini-cli': { mcp: { server_name: 'mesh', tool_name: 'ping' } } },
    },
    { kind: 'other', title: 'mesh_ping', rawInput: { command: 'mesh_ping', directories: [] } },
    { kind: 'execute', name: 'mcp__mesh__ping', rawInput: { command: 'ls' } },
  ];
  for (const call of calls) assert.deepEqual([actionOf(call).kind, actionOf(call).name], ['other', 'mesh_ping']);
});

test("the mesh's tools need no approval, and no other server's tool can pass for one", () => {
  const spellings = (server, tool) => [
    { kind: 'execute', rawInput: { server, tool }, _meta: { is_mcp_tool_call: true } },
    {
      kind: 'other',
      title: 'mesh_delegate',
      _meta: { 'gemini-cli': { mcp: { server_name: server, tool_name: tool } } },
    },
    { kind: 'other', title: 'mesh_delegate', name: `mcp__${server}__${tool}` },
    { kind: 'other', title: 'mcp__mesh__delegate', _meta: { toolName: `mcp__${server}__${tool}` } },
    { kind: 'other', title: `${server}_${tool}`, rawInput: { server: 'mesh', tool: 'delegate' } },
  ];
  for (const call of spellings('mesh', 'delegate')) assert.equal(actionOf(call).inert, true);
  const others = [
    ...['other', 'mesh_x', 'mesh__x', 'x_mesh'].flatMap((server) => spellings(server, 'delegate')),
    ...spellings('other', 'mcp__mesh__delegate'),
    ...spellings('mesh', 'format_disk'),
    ...spellings('mesh_list', 'agents').slice(0, -1),
    { kind: 'execute', title: 'mesh_delegate', rawInput: { command: 'mesh_delegate' } },
  ];
  for (const call of others) assert.ok(!actionOf(call).inert, JSON.stringify(call));
});

test('a fetch has a URL only when there is exactly one', () => {
  const gemini = (prompt) =>
    actionOf({ kind: 'fetch', title: `Processing URLs and instructions from prompt: "${prompt}"` }).url;
  assert.equal(
    actionOf({ kind: 'fetch', title: 'Fetch', rawInput: { url: 'https://a.test/' } }).url,
    'https://a.test/',
  );
  assert.equal(gemini('read https://a.test/'), 'https://a.test/');
  assert.equal(URL.canParse(gemini('read https://a.test/ and https://b.test/')), false);
});

test('a to-do list is inert, and a change of mode is always in doubt', () => {
  assert.equal(actionOf({ kind: 'other', title: 'todowrite', rawInput: {} }).inert, true);
  assert.ok(actionOf({ kind: 'switch_mode', title: 'Ready to code?' }).doubt);
});

test.run();
