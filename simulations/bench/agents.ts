import assert from 'node:assert/strict';
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { createInterface } from 'node:readline';
import { Readable, Writable } from 'node:stream';
import * as acp from '@agentclientprotocol/sdk';
import { PRESETS } from '../../src/config/presets.ts';
import { atWork, startNodes } from '../../test/real-agents/hop.ts';
import { promptFor, startMockModel } from '../../test/support/mock-model.ts';
import { needsOf, REAL_AGENTS, realAgent } from '../../test/support/real-agents.ts';
import { tempDir, withCleanUp } from '../../test/support/suite.ts';
import { compare } from './rig.ts';

const FILES = Object.fromEntries(Array.from({ length: 300 }, (_, index) => [`src/f${index}.txt`, `${index}\n`]));

/** The baseline: the agent is started in the project for this one prompt, with no sandbox, copy or hop. */
async function coldReply({ preset, command, env }, HOME, cwd) {
  const began = performance.now();
  const child = spawn(command, PRESETS.get(preset).args, {
    cwd,
    env: { PATH: process.env.PATH, HOME, ...env },
    stdio: ['pipe', 'pipe', 'ignore'],
    detached: true,
  });
  const exited = once(child, 'exit');
  let time;
  const { agent } = acp
    .client({ name: 'baseline' })
    .onNotification('session/update', ({ params: { update } }) => {
      if (update.content?.text?.includes('Done')) time ??= performance.now() - began;
    })
    .connect(acp.ndJsonStream(Writable.toWeb(child.stdin), Readable.toWeb(child.stdout)));
  try {
    await agent.request('initialize', { protocolVersion: acp.PROTOCOL_VERSION, clientCapabilities: {} });
    const { sessionId } = await agent.request('session/new', { cwd, mcpServers: [] });
    await agent.request('session/prompt', { sessionId, prompt: [{ type: 'text', text: promptFor() }] });
  } finally {
    process.kill(-child.pid, 'SIGKILL');
    await exited;
  }
  assert.ok(time, 'a reply was wrong');
  return time;
}

async function warmReply(node, address, workspace) {
  const began = performance.now();
  const { id } = await node.submit(address, promptFor(), { workspace });
  let time;
  for await (const line of createInterface(await node.client.open(`/api/tasks/${id}/events`))) {
    if (JSON.parse(line).events.some(({ text }) => text?.includes('Done'))) time ??= performance.now() - began;
  }
  assert.ok(time, 'a reply was wrong');
  return time;
}

export async function agents() {
  for (const name of REAL_AGENTS) {
    const row = `first reply from a warm ${name}, with a workspace`;
    const missing = Object.entries(needsOf(name)).find(([, isThere]) => !isThere);
    if (missing) {
      console.log(`skip ${row}: needs ${missing[0]}`);
      continue;
    }
    await withCleanUp(async () => {
      const [{ a, project }, home] = [atWork(await startNodes([name]), name, FILES), tempDir()];
      const agent = realAgent(name, await startMockModel(), home);
      await compare(
        row,
        { target: '<= 0.33', unit: 'ms', rounds: 3 },
        () => warmReply(a, `${name}@b`, project.cwd),
        () => coldReply(agent, home, project.cwd),
      );
    });
  }
}
