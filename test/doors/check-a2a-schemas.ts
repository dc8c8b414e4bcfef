// Runs the A2A tests, and checks every card, reply and event that they get against the A2A project's JSON schemas.
// Usage: npm run build && npx tsx test/doors/check-a2a-schemas.ts DIRECTORY, which holds 0.1.json, 0.3.json and 1.0.json.
import { spawnSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { Ajv, addFormats } from '@modelcontextprotocol/server/validators/ajv';

const SUITES = ['a2a', 'a2a-clients', 'a2a-files', 'a2a-methods', 'webhooks'];
// 1.0's schema describes a result, and the older ones a whole response.
const SHAPES = {
  '1.0': {
    SendMessage: 'SendMessageResponse',
    SendStreamingMessage: 'StreamResponse',
    SubscribeToTask: 'StreamResponse',
    GetTask: 'Task',
    CancelTask: 'Task',
    ListTasks: 'ListTasksResponse',
    CreateTaskPushNotificationConfig: 'TaskPushNotificationConfig',
    GetTaskPushNotificationConfig: 'TaskPushNotificationConfig',
    ListTaskPushNotificationConfigs: 'ListTaskPushNotificationConfigsResponse',
    DeleteTaskPushNotificationConfig: 'Struct',
    GetExtendedAgentCard: 'AgentCard',
  },
  0.3: {
    'message/send': 'SendMessageResponse',
    'message/stream': 'SendStreamingMessageResponse',
    'tasks/resubscribe': 'SendStreamingMessageResponse',
    'tasks/get': 'GetTaskResponse',
    'tasks/cancel': 'CancelTaskResponse',
    'tasks/pushNotificationConfig/set': 'SetTaskPushNotificationConfigResponse',
    'tasks/pushNotificationConfig/get': 'GetTaskPushNotificationConfigResponse',
    'tasks/pushNotificationConfig/list': 'ListTaskPushNotificationConfigResponse',
    'tasks/pushNotificationConfig/delete': 'DeleteTaskPushNotificationConfigResponse',
    'agent/getAuthenticatedExtendedCard': 'GetAuthenticatedExtendedCardResponse',
  },
  0.1: {
    'tasks/send': 'SendTaskResponse',
    'tasks/sendSubscribe': 'SendTaskStreamingResponse',
    'tasks/resubscribe': 'SendTaskStreamingResponse',
    'tasks/get': 'GetTaskResponse',
    'tasks/cancel': 'CancelTaskResponse',
    'tasks/pushNotification/set': 'SetTaskPushNotificationResponse',
    'tasks/pushNotification/get': 'GetTaskPushNotificationResponse',
  },
};

function loadSchemas(directory) {
  const ajv = addFormats(new Ajv({ strict: false, validateSchema: false }));
  for (const version of Object.keys(SHAPES)) {
    // 1.0's references name the files that its definitions were bundled from.
    const text = readFileSync(join(directory, `${version}.json`), 'utf8').replace(
      /"[\w.]+\.(\w+)\.jsonschema\.json"/g,
      '"#/definitions/$1"',
    );
    const { definitions = {}, $defs } = JSON.parse(text);
    const named = Object.entries(definitions).map(([name, schema]) => [name.replaceAll(' ', ''), schema]);
    ajv.addSchema({ definitions: { ...$defs, ...Object.fromEntries(named) }, $defs }, `v${version}`);
  }
  return ajv;
}

function watchFetch(ajv) {
  const [counts, namedIn01] = [{ '1.0': 0, 0.3: 0, 0.1: 0, invalid: 0 }, new Set()];
  const check = (version, shape, value, counted = version) => {
    counts[counted]++;
    if (ajv.validate(`v${version}#/definitions/${shape}`, value)) return;
    counts.invalid++;
    console.log(
      `INVALID ${version} ${shape}: ${ajv.errorsText().slice(0, 500)}\n${JSON.stringify(value).slice(0, 500)}`,
    );
  };
  const checkReply = (body, reply) => {
    const [, method] = /"method":"([\w/]+)"/.exec(body) ?? [];
    const versions = ['1.0', '0.3', '0.1'].filter((each) => Object.hasOwn(SHAPES[each], method));
    const id = versions.includes('0.1') && JSON.parse(body).params?.id;
    if (versions[0] === '0.1') namedIn01.add(id);
    const version = namedIn01.has(id) ? versions.at(-1) : versions[0];
    // 1.0's schema has no errors, which are plain JSON-RPC.
    if (!version || (version === '1.0' && reply.error)) check('0.3', 'JSONRPCErrorResponse', reply, version);
    else check(version, SHAPES[version][method], version === '1.0' ? reply.result : reply);
  };

  const plainFetch = globalThis.fetch;
  globalThis.fetch = async (target, init = {}) => {
    const [url, response] = [String(target), await plainFetch(target, init)];
    if (url.includes('/.well-known/') && response.status === 200) {
      const asked = new Headers(init.headers).get('a2a-version') ?? '0.3';
      check(url.endsWith('agent.json') ? '0.1' : asked, 'AgentCard', await response.clone().json());
    }
    if (!url.endsWith('/a2a')) return response;
    if (response.headers.get('content-type') !== 'text/event-stream') {
      checkReply(String(init.body), await response.clone().json());
      return response;
    }
    let partial = '';
    const transform = (chunk, controller) => {
      const events = (partial + chunk).split('\n\n');
      partial = events.pop();
      for (const event of events) if (event.startsWith('data: ')) checkReply(init.body, JSON.parse(event.slice(6)));
      controller.enqueue(Buffer.from(chunk));
    };
    return new Response(
      response.body.pipeThrough(new TextDecoderStream()).pipeThrough(new TransformStream({ transform })),
      response,
    );
  };
  process.on('exit', () => {
    console.log(`checked: ${JSON.stringify(counts)}`);
    if (counts.invalid > 0 || Object.values(counts).every((count) => count === 0)) process.exitCode = 1;
  });
}

const [directory, suite] = process.argv.slice(2);
if (!directory) throw new Error("Name the directory that holds A2A's schemas.");
if (suite) {
  watchFetch(loadSchemas(directory));
  await import(`./${suite}.test.ts`);
} else {
  const run = (each) =>
    spawnSync(process.execPath, ['--import', 'tsx', process.argv[1], resolve(directory), each], { stdio: 'inherit' });
  process.exitCode = SUITES.map(run).some(({ status }) => status !== 0) ? 1 : 0;
}
