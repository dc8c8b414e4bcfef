import assert from 'node:assert/strict';
import OpenAI from 'openai';
import { earlierAttempt } from '../../src/doors/openai/conversation.ts';
import { launch, MESH_TOKEN, OPERATOR_TOKEN, script, scripted, startMesh, startNode } from '../support/nodes.ts';
import { perFile, test, until } from '../support/suite.ts';
import { exampleIn } from './examples.ts';
import { scenarios, startHop } from './scenarios.ts';

const clientOf = (node, options = {}) => new OpenAI({ baseURL: `${node.url}/v1`, apiKey: OPERATOR_TOKEN, ...options });
const user = (content) => ({ role: 'user', content });
const assistant = (content) => ({ role: 'assistant', content });

const hop = perFile(() => startHop({ claude: scripted() }));

scenarios(
  'the openai package',
  hop,
  (node, model) =>
    async ({ prompt, after, onText, signal }) => {
      const { completions } = clientOf(node).chat;
      const messages = [...(after?.conversation ?? []), user(prompt)];
      try {
        const { choices } = await (onText
          ? completions.stream({ model, messages }, { signal }).on('content', onText).finalChatCompletion()
          : completions.create({ model, messages }));
        return {
          state: 'completed',
          text: choices[0].message.content,
          conversation: [...messages, choices[0].message],
        };
      } catch (error) {
        return { state: error instanceof OpenAI.APIUserAbortError ? 'canceled' : 'failed', error: error.message };
      }
    },
  { approves: false },
);

const solo = perFile(() => {
  const shell = { permissions: 'auto', max_permissions: 'auto' };
  const commands = { shell, sh: { preset: 'shell', ...shell }, cli: { mode: 'command', command: 'echo' } };
  return startNode('solo', {
    agents: { coder: scripted({ permissions: 'ask' }), busy: scripted({ max_tasks: 1 }), ...commands },
    limits: { queued_tasks: 1 },
  });
});

async function start() {
  const node = await solo();
  const before = (await node.api('/api/tasks')).length;
  const newTasks = async () => (await node.api('/api/tasks')).reverse().slice(before);
  const client = clientOf(node);
  const create = (messages, more = {}, options = {}) =>
    client.chat.completions.create({ model: 'coder', messages, ...more }, options);
  const say = async (messages, more = {}) => (await create(messages, more)).choices[0].message.content;
  return { node, newTasks, create, say };
}

test("the docs' example runs, and the models are the mesh's agents", async () => {
  const [laptop] = await hop();
  const code = exampleIn('openai.md', 'js').replace(':18010', `:${laptop.port}`);
  const env = { OPENAI_API_KEY: (await laptop.cli(['token', '--operator'])).stdout.trim() };
  const { stdout, stderr } = await launch([process.execPath, '--input-type=module'], { input: code, env }).done;
  assert.equal(stdout, 'echo: Explain git rebase', stderr);

  const { models } = clientOf(laptop);
  const all = ['claude@desktop', 'coder@desktop'].map((id) => ({
    id,
    object: 'model',
    created: 0,
    owned_by: 'desktop',
  }));
  const listed = (await models.list()).data.sort((a, b) => a.id.localeCompare(b.id));
  assert.deepEqual([listed, await models.retrieve(all[0].id)], [all, all[0]]);
  await assert.rejects(clientOf(laptop, { apiKey: MESH_TOKEN }).models.list(), { status: 401, message: /operator/ });
});

test('roles, content arrays and a format reach the agent, and what it cannot use is ignored', async () => {
  const { say } = await start();
  const parts = ['a', 'b'].map((text) => ({ type: 'text', text }));
  const tools = [{ type: 'function', function: { name: 'f', parameters: {} } }];
  const more = { tools, tool_choice: 'auto', n: 1, top_k: 3, stop: null, response_format: { type: 'json_object' } };
  assert.match(
    await say([{ role: 'developer', content: 'Be brief' }, user(parts)], more),
    /^echo: <developer>\nBe brief\n<\/developer>\n\n<user>\na\nb\n<\/user>\n\n<system>\nReply with one JSON object/,
  );
  const unforced = { type: 'allowed_tools', allowed_tools: { mode: 'auto', tools } };
  const response_format = { type: 'json_schema', json_schema: { name: 'any' } };
  assert.match(await say([user('hi')], { tool_choice: unforced, response_format }), /JSON object and nothing else.\n/);
});

test('a follow-up sends only what is new, even after a restart; any other history is sent whole', async () => {
  const { node, newTasks, say } = await start();
  const opening = [{ role: 'system', content: 'Be brief' }, user('one')];
  const history = [...opening, assistant(`${await say(opening)}\n`)];
  assert.match(await say([...opening, assistant('edited'), user('two')]), /Be brief.*one.*edited.*two/s);
  await node.kill('SIGTERM');
  await node.start();
  assert.equal(await say([...history, user('two')]), 'echo: two');
  // The agent has heard "two" by now, so a second try at that turn cannot go on with its session.
  assert.match(await say([...history, user('two')]), /^echo: <system>.*one.*<assistant>.*two/s);
  const tasks = await newTasks();
  assert.deepEqual([new Set(tasks.map((task) => task.context_id)).size, tasks[0].client], [3, 'openai']);
});

test('images, audio and files reach the agent as files', async () => {
  const { say } = await start();
  const content = [
    { type: 'text', text: 'grep -r . "$A2A_MESH_FILES" | sed "s,.*/,," | sort' },
    { type: 'image_url', image_url: { url: `data:image/png;base64,${btoa('seen')}` } },
    { type: 'input_audio', input_audio: { data: btoa('heard'), format: 'wav' } },
    { type: 'file', file: { filename: 'a.pdf', file_data: `data:application/pdf;base64,${btoa('read')}` } },
  ];
  assert.equal(await say([user(content)], { model: 'shell' }), 'a.pdf:read\nfile.png:seen\nfile.wav:heard\n');
});

test('a command gets the whole history at each turn, but the shell agent runs none of it again', async () => {
  const { node, create, say } = await start();
  const cli = { model: 'cli' };
  assert.match(await say([user('one'), assistant(await say([user('one')], cli)), user('two')], cli), /one.*one.*two/s);

  const ran = node.signal('command');
  const command = user(`printf x >> ${ran.path}`);
  await create([command], { model: 'sh' });
  assert.equal(await say([command, assistant(''), user('echo next')], { model: 'sh' }), 'next\n');
  await assert.rejects(create([command, assistant('other'), user('true')], { model: 'sh' }));
  assert.equal(ran.count(), 1);
});

test("a bad request gets OpenAI's error, and starts no task", async () => {
  const { newTasks, create } = await start();
  const uploaded = { type: 'file', file: { file_id: 'file-1' } };
  for (const [more, message] of [
    [{ n: 2 }, /n: an agent gives one reply/],
    [{ tool_choice: 'required' }, /tool_choice: .*own tools/],
    [{ messages: [] }, /messages/],
    [{ messages: [user([uploaded])] }, /messages.0.content.0.file.file_data/],
    [{ messages: [user([{ type: 'file', file: { file_data: 'plain, not encoded' } }])] }, /expected base64/],
    [{ messages: [user([{ type: 'image_url', image_url: { url: 'file:///a.png' } }])] }, /image_url.url/],
    [{ messages: [user([{ type: 'image_url', image_url: { url: `data:${'a'.repeat(1e6)}` } }])] }, /image_url.url/],
    [{ messages: [user('a'), assistant('b')] }, /nothing to answer/],
  ]) {
    await assert.rejects(create([user('hi')], more), { status: 400, type: 'invalid_request_error', message });
  }
  const unknown = { status: 404, code: 'model_not_found', param: 'model', message: /coder@solo/ };
  await assert.rejects(create([user('hi')], { model: 'gpt-4o', stream: true }), unknown);
  assert.deepEqual(await newTasks(), []);
});

test('a stream has thoughts, denials and usage, and a failure is an error frame and then [DONE]', async () => {
  const { create } = await start();
  const framesOf = async (...steps) => {
    const request = create([user(script(...steps))], { stream: true, stream_options: { include_usage: true } });
    const lines = (await (await request.asResponse()).text()).match(/(?<=^data: ).*/gm);
    assert.equal(lines.pop(), '[DONE]');
    return lines.map((line) => JSON.parse(line));
  };
  const chunk = (kind, text, _meta = undefined) => ({
    update: { sessionUpdate: `agent_${kind}_chunk`, content: { type: 'text', text }, _meta },
  });
  const counted = chunk('message', '!', { usage: { totalTokens: 42 } });
  const frames = await framesOf(chunk('thought', 'hmm'), { ask: 'npm publish' }, counted);
  const [finish, last] = frames.slice(-2);
  assert.deepEqual([frames[1].choices[0].delta, frames[1].usage], [{ reasoning_content: 'hmm' }, null]);
  assert.deepEqual([finish.choices[0].finish_reason, finish.a2a_mesh.denied[0].title], ['stop', 'npm publish']);
  assert.deepEqual([last.choices, last.usage.total_tokens], [[], 42]);
  const { error } = (await framesOf({ say: 'a' }, { fail: 'broken' })).at(-1);
  assert.deepEqual([error.type, error.code], ['server_error', 'agent_failed']);
});

test('an agent that is cut short gives its reply so far with the reason, and the chat goes on from there', async () => {
  const { create, say } = await start();
  for (const [stop, reason] of Object.entries({ max_tokens: 'length', refusal: 'content_filter' })) {
    const asked = user(script({ say: 'so far' }, { stop }));
    const [{ message, finish_reason }] = (await create([asked])).choices;
    assert.deepEqual([message.content, finish_reason], ['so far', reason]);
    assert.equal(await say([asked, message, user('go on')]), 'echo: go on');
    const reasons = [];
    for await (const { choices } of await create([asked], { stream: true })) reasons.push(choices[0].finish_reason);
    assert.deepEqual(reasons, [null, null, reason]);
  }
});

test('a full queue is a 429 that may be retried, streamed or not', async () => {
  const { node, create } = await start();
  const waiting = script({ wait: node.signal('never').path });
  const ahead = [await node.submit('busy', waiting), await node.submit('busy', waiting)];
  for (const stream of [false, true]) {
    const { status, headers } = await create([user('hi')], { model: 'busy', stream }, { maxRetries: 0 }).catch(
      (e) => e,
    );
    assert.deepEqual([status, headers.get('x-should-retry')], [429, 'true']);
  }
  for (const { id } of ahead.reverse()) await node.api(`/api/tasks/${id}/cancel`, {});
});

test('a long reply arrives whole', async () => {
  const { say } = await start();
  assert.ok((await say([user(script({ say: 'é"\n', times: 500_000 }))])) === 'é"\n'.repeat(500_000));
});

test('a lost connection cancels the task, and the automatic retry does not run the agent again', async () => {
  const { node, newTasks } = await start();
  const [ran, cut] = [node.signal('ran'), new AbortController()];
  const messages = [user(script({ mark: ran.path }, { wait: node.signal('never').path }))];
  const flaky = (url, init) => fetch(url, cut.signal.aborted ? init : { ...init, signal: cut.signal });
  const request = clientOf(node, { fetch: flaky }).chat.completions.create({ model: 'coder', messages });
  const refused = assert.rejects(request, { status: 409, message: /automatic retry/ });
  await ran.raised();
  cut.abort();
  await refused;
  await until('one cancelled task', async () => `${(await newTasks()).map((t) => t.state)}` === 'canceled');
  assert.equal(ran.count(), 1);
});

test('a chat that the node lost in a crash is cancelled on its executor', async () => {
  const [laptop] = await startMesh({ laptop: {}, desktop: { agents: { coder: scripted() } } });
  const ran = laptop.signal('ran');
  const messages = [user(script({ mark: ran.path }, { wait: laptop.signal('never').path }))];
  const lost = assert.rejects(
    clientOf(laptop, { maxRetries: 0 }).chat.completions.create({ model: 'coder', messages }),
  );
  await ran.raised();
  await Promise.all([laptop.kill(), lost]);
  await laptop.start();
  const [{ id }] = await laptop.api('/api/tasks');
  assert.equal((await laptop.finished(id)).state, 'canceled');
});

test('a retry is refused for a task that has only just ended, and not for the same question of long ago', () => {
  const chat = { model: 'coder', history: [], news: [] };
  const endedAgo = (ms) => ({
    byAlias: () => ({ state: 'completed', finished: true, progress: { at: Date.now() - ms } }),
  });
  assert.deepEqual(
    [1000, 3_600_000].map((ms) => earlierAttempt(endedAgo(ms), chat)?.state),
    ['completed', undefined],
  );
});

test.run();
