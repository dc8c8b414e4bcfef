// This file runs a node in its own process, to read the route table that the node really serves.
import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { request } from 'node:http';
import { join } from 'node:path';
import { findHome } from '../../src/config/home.ts';
import { Router } from '../../src/net/router.ts';
import { startNode as startHere } from '../../src/node/node.ts';
import { MESH_TOKEN, OPERATOR_TOKEN, scripted, TestNode } from '../support/nodes.ts';
import { test } from '../support/suite.ts';

function statusOf(url, { method, path, upgrade }, bearer) {
  const headers = {
    ...(bearer === undefined ? {} : { authorization: `Bearer ${bearer}` }),
    ...(upgrade ? { connection: 'upgrade', upgrade: 'websocket' } : {}),
  };
  return new Promise((resolve, reject) => {
    request(url + path.replace(/:\w+/, 'x'), { method, headers }, (response) => resolve(response.destroy().statusCode))
      .on('upgrade', () => resolve(101))
      .on('error', reject)
      .end(method === 'POST' ? '{}' : undefined);
  });
}

test("each route refuses every other plane's credential, and none at all", async () => {
  const node = new TestNode('a', { agents: { bot: scripted() }, limits: { failed_sign_ins: 10_000 } });
  const here = process.cwd();
  const running = await startHere({ home: findHome(node.home), configFile: undefined });
  process.chdir(here);
  const { url } = await node.api('/api/status');
  const credentials = {
    mesh: MESH_TOKEN,
    operator: OPERATOR_TOKEN,
    invite: (await node.api('/api/invite', {})).code,
    socket: JSON.parse(readFileSync(join(node.home, 'node.json'), 'utf8')).credential,
    empty: '',
    none: undefined,
  };
  // Only the built package has the page's files, so the dashboard's own tests fetch those.
  const pageFiles = ['/', '/app.js', '/app.css', '/icon.svg'];
  const open = running.routes.filter((route) => route.plane === 'public' && !pageFiles.includes(route.path));
  assert.deepEqual(open.map(({ path }) => path).sort(), [
    '/.well-known/agent-card.json',
    '/.well-known/agent.json',
    '/agents/:address/.well-known/agent-card.json',
    '/agents/:address/.well-known/agent.json',
    '/health',
    '/live',
    '/ready',
  ]);
  for (const { method, path } of open)
    assert.equal(await statusOf(url, { method, path: path.replace(':address', 'bot') }, undefined), 200, path);

  const guarded = running.routes.filter((route) => route.plane !== 'public');
  assert.deepEqual(new Set(guarded.map(({ plane }) => plane)), new Set(['mesh', 'operator', 'invite', 'task']));
  for (const route of guarded) {
    for (const [kind, bearer] of Object.entries(credentials)) {
      if (kind !== route.plane) assert.equal(await statusOf(url, route, bearer), 401, `${route.path} with ${kind}`);
    }
  }
  for (const route of guarded.filter(({ plane, path }) => plane === 'operator' && !/down|leave/.test(path))) {
    assert.notEqual(await statusOf(url, route, OPERATOR_TOKEN), 401, route.path);
  }
  running.stop(true);
  await running.stopped;
});

test('a route with no access class stops the node from starting', () => {
  assert.throws(() => new Router([{ method: 'GET', path: '/oops', handle() {} }]), /GET \/oops has no access class/);
});

test.run();
