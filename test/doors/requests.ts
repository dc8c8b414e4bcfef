// A valid request for each way into each door, and the ways to spoil one.
import { MESH_TOKEN, OPERATOR_TOKEN } from '../support/nodes.ts';

const bytes = btoa('file');

/** `task` is an A2A task's id, `hook` a URL on loopback, and `cwd` a git tree. */
export function validRequests({ task, hook, cwd, toolsToken }) {
  const rpc = (path, token) => (method, params) => ({ path, token, body: { jsonrpc: '2.0', id: 1, method, params } });
  const [a2a, mcp] = [rpc('/a2a', MESH_TOKEN), rpc('/mcp', toolsToken)];
  const operator = (path, body) => ({ path, token: OPERATOR_TOKEN, body });
  const read = (path, query = {}) => ({ path, token: OPERATOR_TOKEN, query });
  const tool = (name, input) => mcp('tools/call', { name, arguments: input, _meta: { progressToken: 1 } });

  const push = { id: 'p', url: hook, token: 't', authentication: { schemes: ['Bearer'], credentials: 'c' } };
  const parts = [{ text: 'hi' }, { data: { a: [1] } }, { raw: bytes, filename: 'a.txt', mediaType: 'text/plain' }];
  const oldParts = [{ text: 'hi' }, { file: { bytes, name: 'a.txt', mimeType: 'text/plain' } }];
  const message = { messageId: 'm', contextId: 'c', role: 'ROLE_USER', parts };
  const v1 = { tenant: 'bot', message, configuration: { historyLength: 1, taskPushNotificationConfig: push } };
  const v03 = {
    skill: 'bot',
    message: { ...message, role: 'user', parts: oldParts },
    configuration: { blocking: true },
  };
  const v01 = { id: 'mine', sessionId: 's', agent: 'bot', message: { parts: oldParts }, pushNotification: push };
  const content = [
    { type: 'text', text: 'hi' },
    { type: 'image_url', image_url: { url: `data:image/png;base64,${bytes}` } },
    { type: 'input_audio', input_audio: { data: bytes, format: 'wav' } },
    { type: 'file', file: { file_data: bytes, filename: 'a.txt' } },
  ];
  const chat = {
    model: 'bot',
    messages: [
      { role: 'assistant', content: 'hello', tool_calls: [{ id: '1' }] },
      { role: 'user', content },
    ],
    response_format: { type: 'json_schema', json_schema: { schema: { type: 'object' } } },
    stream_options: { include_usage: true },
    tool_choice: 'auto',
  };
  const run = { address: 'bot', prompt: 'hi', context: 'c', permissions: 'plan', timeout: '1m', client: 'x' };
  const plan = 'variables: { v: }\nsequence:\n  - { id: a, agent: bot, prompt: "{{v}}" }\n';
  return [
    ...['SendMessage', 'SendStreamingMessage'].map((method) => a2a(method, v1)),
    ...['message/send', 'message/stream'].map((method) => a2a(method, v03)),
    ...['tasks/send', 'tasks/sendSubscribe'].map((method) => a2a(method, v01)),
    ...['GetTask', 'tasks/resubscribe', 'CancelTask'].map((method) => a2a(method, { id: task, historyLength: 1 })),
    a2a('SendMessage', {
      message: { ...message, taskId: task, parts: [{ data: { approval: 'a', decision: 'deny' } }] },
    }),
    a2a('ListTasks', { tenant: 'bot@a', contextId: 'c', status: 3, pageSize: 2, pageToken: '1-1', historyLength: 1 }),
    a2a('ListTasks', { statusTimestampAfter: '2020-01-01T00:00:00Z', includeArtifacts: true, pageSize: 1 }),
    a2a('tasks/pushNotificationConfig/set', { taskId: task, pushNotificationConfig: push }),
    a2a('ListTaskPushNotificationConfigs', { taskId: task, pageSize: 1, pageToken: 'p' }),
    a2a('DeleteTaskPushNotificationConfig', { taskId: task, id: 'p' }),
    { path: '/a2a/announce', token: MESH_TOKEN, body: { agent_card: { url: 'bridge' }, peers: [] } },
    operator('/jobs', {
      agent_name: 'bot',
      prompt: 'hi',
      session_id: 's',
      callback_url: hook,
      callback_meta: { a: 1 },
    }),
    operator('/jobs', { agent_name: 'bot', prompt: 'hi', cwd }),
    ...[false, true].map((stream) => operator('/v1/chat/completions', { ...chat, stream })),
    mcp('initialize', { protocolVersion: '2025-06-18', capabilities: {}, clientInfo: { name: 'x', version: '1' } }),
    tool('delegate', { agent: 'bot', prompt: 'hi' }),
    tool('wait', { task: '', seconds: 0, merge_unfinished: false }),
    tool('cancel', { task }),
    tool('tell', { agent: 'bot', text: 'hi' }),
    operator('/api/tasks', { ...run, files: [{ name: 'a', media_type: 'text/plain', bytes }] }),
    operator('/api/tasks', { ...run, cwd, workspace: cwd, include: ['*.env'], continue: 'last', model: 'small' }),
    operator(`/api/tasks/${task}/apply`, { markers: true, branch: 'b' }),
    operator('/api/approvals/a', { allow: true, choice: '1', for_task: 'x' }),
    operator('/api/messages', { address: 'bot', text: 'hi', client: 'mcp' }),
    operator('/api/pipelines', { text: plan, source: 'p.yaml', variables: { v: 'hi' } }),
    read('/api/tasks', { limit: 2, replies: 1, context: 'c' }),
    read('/api/search', { q: 'hi b', show: 'failed', before: 9, limit: 2 }),
    read('/admin/fs-audit', { limit: 2, agent: 'bot', outcome: 'denied', since: '1' }),
    read('/api/tasks/last', { cwd }),
    read(`/api/tasks/${task}/events`, { after: 1 }),
    read(`/api/tasks/${task}/files`, { glob: '*' }),
    read(`/api/tasks/${task}/file`, { path: 'a', offset: 0, bytes: 1 }),
    ...['/api/tasks/:', '/api/tasks/:/outline', '/api/tasks/:/diff', '/jobs/:', '/v1/models/:'].map((path) =>
      read(path, { ':': task }),
    ),
    { path: '/agents/:/.well-known/agent-card.json', token: MESH_TOKEN, query: { ':': 'bot', 'A2A-Version': '1.0' } },
  ];
}

/** The same for `a2a-mesh acp`, as methods and their params. */
export function validEditorCalls({ sessionId, cwd }) {
  const prompt = [
    { type: 'text', text: `See ${cwd}/a` },
    { type: 'image', data: bytes, mimeType: 'image/png' },
    { type: 'resource_link', name: 'a', uri: `file://${cwd}/a#L1` },
    { type: 'resource', resource: { uri: `file://${cwd}/a`, text: 'a' } },
    { type: 'resource', resource: { uri: 'file:///a.pdf', blob: bytes, mimeType: 'application/pdf' } },
  ];
  return [
    { method: 'initialize', params: { protocolVersion: 1, clientCapabilities: { terminal: true } } },
    { method: 'session/new', params: { cwd, mcpServers: [] } },
    { method: 'session/prompt', params: { sessionId, prompt } },
    { method: 'session/load', params: { sessionId: 'other', cwd, mcpServers: [] } },
  ];
}

export const validToolCalls = [
  { method: 'tools/call', params: { name: 'delegate', arguments: { agent: 'bot', prompt: 'hi', continue: '' } } },
  { method: 'tools/call', params: { name: 'wait', arguments: { task: 'a', seconds: 0 }, _meta: { progressToken: 1 } } },
  { method: 'tools/call', params: { name: 'cancel', arguments: { task: 'a' } } },
  { method: 'tools/call', params: { name: 'tell', arguments: { agent: 'bot', text: 'hi' } } },
];

const LONG = 'x'.repeat(200_000);
const ENDINGS = ['\0', '\ud800', '\udc00\n\u202e', '../x', '%', ' ', LONG];
// None of these is a URL or an absolute path, so no spoilt request reaches beyond what the test set up.
const STRANGERS = [
  ...[undefined, null, true, 0, -1, 0.5, 1e21, Number.MAX_SAFE_INTEGER, '', '__proto__', 'constructor'],
  ...[[], {}, [null], Array(5000).fill(0), { toString: 1 }, JSON.parse('{"__proto__":{"text":"x"}}')],
  ...[90, 110].map((depth) => JSON.parse('['.repeat(depth) + ']'.repeat(depth))),
  ...ENDINGS,
];

/** Every way to change one thing in `value`, each as a function that makes the changed copy. */
export function spoilers(value) {
  const whole = [...STRANGERS, ...(typeof value === 'string' ? ENDINGS.map((ending) => value + ending) : [])];
  const withEntry = (key, child) =>
    Array.isArray(value) ? value.with(key, child) : Object.fromEntries([...Object.entries(value), [key, child]]);
  if (typeof value !== 'object') return whole.map((other) => () => other);
  return [
    ...whole.map((other) => () => other),
    ...(Array.isArray(value) ? [] : ['__proto__', '\ud800\0', LONG].map((key) => () => withEntry(key, 'x'))),
    ...Object.entries(value).flatMap(([key, child]) => spoilers(child).map((spoil) => () => withEntry(key, spoil()))),
  ];
}
