import assert from 'node:assert/strict';
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { Readable, Writable } from 'node:stream';
import { fileURLToPath, pathToFileURL } from 'node:url';
import * as acp from '@agentclientprotocol/sdk';
import { promptOf } from '../../src/doors/editor/prompt.ts';
import { Session } from '../../src/doors/editor/session.ts';
import { PROGRAM, script, scripted } from '../support/nodes.ts';
import { makeProject } from '../support/project.ts';
import { defer, perFile, tempDir, test, until } from '../support/suite.ts';
import { exampleIn } from './examples.ts';
import { ADDRESS, scenarios, startHop } from './scenarios.ts';

const textOf = (updates, kind = 'agent_message_chunk', fromNode = false) =>
  updates
    .filter(({ sessionUpdate, _meta }) => sessionUpdate === kind && Boolean(_meta) === fromNode)
    .map(({ content }) => content.text)
    .join('');

const rich = scripted({ acp_args: [fileURLToPath(new URL('parts-agent.mjs', import.meta.url)), '--rich'] });
const hop = perFile(() => startHop({ claude: scripted(), rich }));
const unheeded = { onUpdate: () => undefined, onQuestion: () => assert.fail('nothing should be asked') };

/** The ACP SDK's client, connected to `a2a-mesh acp`. It shows the session that it last prompted or loaded. */
async function openEditor(node, args = ['acp', ADDRESS]) {
  const options = { env: node.env, cwd: node.userHome, stdio: ['pipe', 'pipe', 'inherit'] };
  const child = spawn(process.execPath, [PROGRAM, ...args], options);
  defer(() => child.kill('SIGKILL'));
  const editor = {
    child,
    updates: [],
    shown: undefined,
    ...unheeded,
    told: () => textOf(editor.updates, 'agent_message_chunk', true),
    open: async (cwd) => (await editor.agent.request('session/new', { cwd, mcpServers: [] })).sessionId,
    load(sessionId, cwd) {
      editor.shown = sessionId;
      return editor.agent.request('session/load', { sessionId, cwd, mcpServers: [] });
    },
    async prompt(sessionId, text) {
      Object.assign(editor, { shown: sessionId, updates: [] });
      const prompt = typeof text === 'string' ? [{ type: 'text', text }] : text;
      return (await editor.agent.request('session/prompt', { sessionId, prompt })).stopReason;
    },
  };
  editor.agent = acp
    .client({ name: 'editor' })
    .onNotification('session/update', ({ params }) => {
      if (params.sessionId !== editor.shown) return;
      editor.updates.push(params.update);
      editor.onUpdate(params.update);
    })
    .onRequest('session/request_permission', (context) => editor.onQuestion(context))
    .connect(acp.ndJsonStream(Writable.toWeb(child.stdin), Readable.toWeb(child.stdout))).agent;
  await editor.agent.request('initialize', { protocolVersion: acp.PROTOCOL_VERSION });
  return editor;
}

const sharedEditor = perFile(async () => openEditor((await hop())[0]));
/** The file's one editor, without the handlers of an earlier test. */
const usualEditor = async () => Object.assign(await sharedEditor(), unheeded);

const select = ({ optionId }) => ({ outcome: { outcome: 'selected', optionId } });

scenarios("the ACP SDK's client", hop, async () => {
  const [editor, { cwd }] = [await usualEditor(), makeProject({ 'a.txt': 'a\n' })];
  return async ({ prompt, after, onText, signal, decide }) => {
    const sessionId = after?.conversation ?? (await editor.open(cwd));
    editor.onUpdate = (update) => textOf([update]) && onText?.(textOf([update]));
    editor.onQuestion = ({ params: { toolCall, options } }) => {
      const wanted = decide(JSON.stringify(toolCall)) ? 'allow_once' : 'reject_once';
      return select(options.find(({ kind }) => kind === wanted));
    };
    signal?.addEventListener('abort', () => editor.agent.notify('session/cancel', { sessionId }));
    const outcome = await editor.prompt(sessionId, prompt).then(
      (reason) => ({ state: { end_turn: 'completed', cancelled: 'canceled' }[reason] }),
      (error) => ({ state: 'failed', error: error.message }),
    );
    return { ...outcome, text: textOf(editor.updates), conversation: sessionId };
  };
});

/** A session in a new project. */
async function start(opening = usualEditor()) {
  const [editor, project] = [await opening, makeProject({ 'a.txt': 'a\n' })];
  return { editor, project, session: await editor.open(project.cwd) };
}

test("with the docs' settings the project travels, and each turn's edits are home when it ends", async () => {
  const [laptop] = await hop();
  const [{ command, args }] = Object.values(JSON.parse(exampleIn('editors.md', 'json')).agent_servers);
  assert.ok(PROGRAM.endsWith(`/${command}.js`));
  const { editor, project, session } = await start(openEditor(laptop, args));
  project.write('my notes.txt', 'not committed\n');
  project.write('.env', 'KEY=1\n');
  await editor.prompt(session, script({ shell: `cat '${project.cwd}/my notes.txt' > a.txt` }));
  assert.equal(project.read('a.txt'), 'not committed\n');
  assert.match(editor.told(), /Held back.*\.env.*M a\.txt.*Applied changes to 1 file/s);

  project.write('a.txt', 'mine\n');
  await editor.prompt(session, script({ shell: 'cp a.txt b.txt' }));
  assert.equal(project.read('b.txt'), 'mine\n');

  const uri = pathToFileURL(`${project.cwd}/my notes.txt`).href;
  const links = [uri, 'file:///elsewhere/x.txt'].map((each) => ({ type: 'resource_link', name: 'x', uri: each }));
  await editor.prompt(session, [{ type: 'text', text: 'See' }, ...links]);
  assert.equal(textOf(editor.updates), 'echo: See ./my notes.txt [file:///elsewhere/x.txt, which was not sent]');
  assert.match(editor.told(), /Not sent.*elsewhere/);

  await editor.prompt(await editor.open(tempDir()), 'hello');
  assert.match(editor.told(), /No files go to the agent/);
});

test('only whole paths inside the project are rewritten, and embedded text is kept exactly', () => {
  const text = '/p/app/a (/p/app) /p/app2/a /p/app.old /x/p/app/a /p/app.';
  const resource = { uri: 'file:///p/app/a.md#L1:2', text: '```\n/p/app' };
  const blocks = [
    { type: 'text', text },
    { type: 'resource', resource },
    { type: 'resource_link', name: 'up', uri: 'file:///p/app/../b' },
  ];
  assert.deepEqual(promptOf(blocks, '/p/app/'), {
    text: [
      './a (./) /p/app2/a /p/app.old /x/p/app/a ./. ./a.md#L1:2 [file:///p/app/../b, which was not sent]\n',
      './a.md#L1:2, as it is in the editor:\n````\n```\n/p/app\n````',
    ].join('\n'),
    files: [],
    leftOut: ['file:///p/app/../b'],
  });
  const siblings = '/p/appé/a /p/app+x/a /p/app@2';
  assert.equal(promptOf([{ type: 'text', text: siblings }], '/p/app').text, siblings);
  const linked = (uri) => promptOf([{ type: 'resource_link', name: 'a', uri }], '/p/c++ (1)');
  assert.deepEqual(linked('file:///p/c++%20(1)%20copy/a').leftOut, ['file:///p/c++%20(1)%20copy/a']);
  assert.equal(linked('file:///p/c++ (1)/100%.md').text, './100%.md');
  assert.equal(promptOf([{ type: 'text', text: '/p/c++ (1)/a' }], '/p/c++ (1)').text, './a');
});

test('a pasted image and an embedded binary file reach the agent as files', async () => {
  const [laptop] = await hop();
  const { editor, session } = await start(openEditor(laptop, ['acp', 'rich@desktop']));
  const image = { type: 'image', data: btoa('seen'), mimeType: 'image/png' };
  const pdf = { type: 'resource', resource: { uri: 'file:///x/my%20plan.pdf', blob: btoa('\xff') } };
  await editor.prompt(session, [{ type: 'text', text: 'Compare' }, image, pdf]);
  const { prompt, files } = JSON.parse(textOf(editor.updates));
  assert.deepEqual([prompt[0].text, prompt.at(-1)], ['Compare my plan.pdf', image]);
  assert.deepEqual(Object.values(files), [image.data, pdf.resource.blob]);
});

test('thoughts, plans, tool calls and files stream, with the paths of this machine', async () => {
  const { editor, project, session } = await start();
  await editor.prompt(session, script({ whoami: true }));
  const title = `Read ${JSON.parse(textOf(editor.updates)).cwd}/a.txt`;
  const entries = [{ content: 'look', priority: 'medium', status: 'in_progress' }];
  const updates = [
    { sessionUpdate: 'agent_thought_chunk', content: { type: 'text', text: 'hmm' } },
    { sessionUpdate: 'plan', entries },
    { sessionUpdate: 'tool_call', toolCallId: 'c', title, kind: 'read' },
    { sessionUpdate: 'tool_call_update', toolCallId: 'c', status: 'completed' },
    { sessionUpdate: 'tool_call_update', toolCallId: 'c', rawOutput: 'after its end' },
  ];
  await editor.prompt(session, script(...updates.map((update) => ({ update }))));
  const shown = editor.updates.filter(({ toolCallId }) => !toolCallId?.startsWith('wait'));
  const call = { toolCallId: shown[2].toolCallId, title: `Read ${project.cwd}/a.txt`, kind: 'read' };
  assert.deepEqual(shown, [
    ...updates.slice(0, 2),
    { ...call, sessionUpdate: 'tool_call', status: 'pending' },
    { ...call, sessionUpdate: 'tool_call_update', status: 'completed' },
  ]);

  const image = { type: 'image', data: btoa('seen'), mimeType: 'image/png' };
  const pdf = { type: 'resource', resource: { uri: 'file:///x/a.pdf', blob: btoa('read') } };
  const link = { type: 'resource_link', name: 'page', uri: 'https://example.invalid/page' };
  const sent = [image, pdf, link].map((content) => ({ update: { sessionUpdate: 'agent_message_chunk', content } }));
  await editor.prompt(session, script(...sent));
  assert.deepEqual(editor.updates.find(({ content }) => content?.type === 'image').content, image);
  assert.match(editor.told(), /The agent sent a file \(a\.pdf\), which is not shown here\./);
  assert.equal(textOf(editor.updates), link.uri);
});

test("an agent that is cut short ends the turn with ACP's own stop reason", async () => {
  const { editor, session } = await start();
  for (const stop of ['max_tokens', 'max_turn_requests', 'refusal'])
    assert.equal(await editor.prompt(session, script({ stop })), stop);
});

test('a request is withdrawn when it is answered elsewhere, and "for this turn" is asked once', async () => {
  const [laptop] = await hop();
  const { editor, session } = await start();
  let withdrawn = false;
  editor.onQuestion = async ({ params, signal }) => {
    const aborted = once(signal, 'abort');
    await laptop.api(`/api/approvals/${params.toolCall.toolCallId}`, { allow: true });
    await aborted;
    withdrawn = true;
    return { outcome: { outcome: 'cancelled' } };
  };
  const ask = { ask: 'npm publish' };
  await editor.prompt(session, script(ask));
  await until('the withdrawal', () => withdrawn);
  assert.equal(textOf(editor.updates), '[yes]');

  let asked = 0;
  editor.onQuestion = ({ params }) => ++asked && select(params.options.find(({ kind }) => kind === 'allow_always'));
  await editor.prompt(session, script(ask, ask));
  assert.deepEqual([textOf(editor.updates), asked], ['[yes][yes]', 1]);
});

test('edits that conflict or come from a failed turn wait, and the person is told why', async () => {
  const [laptop] = await hop();
  const { editor, project, session } = await start();
  await assert.rejects(editor.prompt(session, script({ write: 'b.txt', text: 'b' }, { fail: 'broken' })), /broken/);
  assert.match(editor.told(), /are waiting.*a2a-mesh apply/);
  assert.equal(project.read('b.txt'), undefined);

  const [began, go] = [laptop.signal('began'), laptop.signal('go')];
  const turn = editor.prompt(session, script({ mark: began.path }, { wait: go.path }, { write: 'a.txt', text: 'x\n' }));
  await began.raised();
  project.write('a.txt', 'mine\n');
  go.raise();
  assert.deepEqual([await turn, project.read('a.txt')], ['end_turn', 'mine\n']);
  assert.match(editor.told(), /conflict with your tree.*--markers/);
});

test('a turn outlives a restart of the node, and a cancel ends it while its executor is away', async () => {
  const [laptop, desktop] = await startHop();
  const { editor, session } = await start(openEditor(laptop));
  const go = laptop.signal('go');
  const turn = editor.prompt(session, script({ say: 'one ' }, { wait: go.path }, { say: 'two' }));
  await until('the first piece', () => textOf(editor.updates));
  await laptop.kill();
  await laptop.start();
  go.raise();
  assert.deepEqual([await turn, textOf(editor.updates)], ['end_turn', 'one two']);

  await desktop.kill('SIGTERM');
  await laptop.sees('desktop', false);
  const waiting = editor.prompt(session, 'hello');
  await until('the wait to be shown', () => editor.updates.some(({ title }) => /Waiting for .*desktop/.test(title)));
  await editor.agent.notify('session/cancel', { sessionId: session });
  assert.equal(await waiting, 'cancelled');
});

test('a turn that is cancelled and then fails to start still answers that it was cancelled', async () => {
  const told = [];
  const submit = async () => {
    session.cancel();
    throw new Error('no node');
  };
  const session = new Session({ submit }, { directory: '/p', tell: (text) => told.push(text) });
  assert.deepEqual([await session.prompt([{ type: 'text', text: 'hi' }]), told], ['cancelled', ['no node']]);
});

test('a closed editor only detaches, and a loaded session replays and goes on', async () => {
  const [laptop] = await hop();
  const { editor, project, session } = await start(openEditor(laptop));
  const go = laptop.signal('finish');
  await editor.prompt(session, 'first');
  editor
    .prompt(session, script({ say: 'busy' }, { wait: go.path }, { write: 'b.txt', text: 'b' }))
    .catch(() => undefined);
  await until('the second turn', () => textOf(editor.updates));
  editor.child.stdin.end();
  assert.deepEqual(await once(editor.child, 'exit'), [0, null]);

  const next = await openEditor(laptop);
  await assert.rejects(next.load('unknown', project.cwd), { code: -32002 });
  await next.load(session, project.cwd);
  assert.match(textOf(next.updates, 'user_message_chunk'), /^first.*"text":"b"\}\]$/);
  assert.equal(textOf(next.updates), 'echo: firstbusy');
  assert.match(next.told(), /still running/);
  go.raise();
  await next.prompt(session, script({ whoami: true }));
  assert.deepEqual([JSON.parse(textOf(next.updates)).history.length, project.read('b.txt')], [3, 'b']);
});

test('a loaded session replays the files of a message, and a turn that was cancelled before it began', async () => {
  const [laptop, desktop] = await startHop();
  const { editor, project, session } = await start(openEditor(laptop));
  await desktop.kill('SIGTERM');
  await laptop.sees('desktop', false);
  const resource = { uri: 'file:///x/my%20plan.pdf', blob: btoa('read') };
  const image = { type: 'image', mimeType: 'image/png', data: btoa('seen') };
  const turn = editor.prompt(session, [{ type: 'text', text: 'one\ntwo' }, image, { type: 'resource', resource }]);
  await until('the wait to be shown', () => editor.updates.some(({ title }) => /Waiting for/.test(title)));
  await editor.agent.notify('session/cancel', { sessionId: session });
  await turn;

  const next = await openEditor(laptop);
  await next.load(session, project.cwd);
  assert.deepEqual(
    next.updates.filter(({ sessionUpdate }) => sessionUpdate === 'user_message_chunk').map(({ content }) => content),
    [
      { type: 'text', text: 'one\ntwo my plan.pdf' },
      image,
      { type: 'resource', resource: { ...resource, uri: 'attachment:my%20plan.pdf' } },
    ],
  );
  assert.match(next.told(), /was cancelled/);
});

test('a request whose id would come back rounded is refused, and the next is answered', async () => {
  const [laptop] = await hop();
  const run = laptop.launch(['acp', ADDRESS], { input: null });
  for (const id of ['9007199254740993', '9007199254740991'])
    run.child.stdin.write(`{"jsonrpc":"2.0","id":${id},"method":"initialize","params":{"protocolVersion":1}}\n`);
  await until('two replies', () => run.stdout.split('\n').length > 2);
  assert.match(run.stdout, /^.*"id":null.*id as a string.*\n.*"id":9007199254740991,"result".*\n$/);
});

test.run();
