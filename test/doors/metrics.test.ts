import assert from 'node:assert/strict';
import { OPERATOR_TOKEN, script, scripted, startMesh } from '../support/nodes.ts';
import { test } from '../support/suite.ts';

test("/metrics counts each agent's tasks and shows each peer", async () => {
  const lint = { mode: 'command', command: 'false' };
  const [a] = await startMesh({ a: { agents: { bot: scripted({ max_tasks: 1 }), lint } }, b: {} });
  await a.run('bot', 'hi');
  await a.run('lint', 'hi');
  const started = a.signal('started');
  for (let count = 0; count < 3; count++) await a.submit('bot', script({ mark: started.path }, { wait: '/never' }));
  await started.raised();

  const response = await fetch(`${a.url}/metrics`, { headers: { authorization: `Bearer ${OPERATOR_TOKEN}` } });
  assert.match(response.headers.get('content-type'), /^text\/plain; version=0\.0\.4/);
  const lines = (await response.text()).split('\n');
  const expected = [
    'a2a_mesh_tasks_open 3',
    'a2a_mesh_agent_tasks_running{agent="bot"} 1',
    'a2a_mesh_agent_tasks_queued{agent="bot"} 2',
    '# TYPE a2a_mesh_agent_tasks_ended_total counter',
    'a2a_mesh_agent_tasks_ended_total{agent="bot",state="completed"} 1',
    'a2a_mesh_agent_tasks_ended_total{agent="bot",state="failed"} 0',
    'a2a_mesh_agent_tasks_ended_total{agent="lint",state="failed"} 1',
    'a2a_mesh_peer_up{peer="b"} 1',
  ];
  assert.deepEqual(
    expected.filter((line) => !lines.includes(line)),
    [],
  );
});

test.run();
