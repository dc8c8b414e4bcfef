import assert from 'node:assert/strict';
import { availableParallelism, loadavg } from 'node:os';
import { createLan, namespaces } from '../support/namespaces.ts';
import { startNode } from '../support/nodes.ts';
import { test, until } from '../support/suite.ts';

const options = { needs: { namespaces } };
const startOn = (host, name, mesh = {}) =>
  startNode(name, { server: { host: '0.0.0.0' }, mesh }, { prefix: host.prefix });
const peersOf = async (node) => (await node.api('/a2a/peers')).peers;
const namesAt = async (node) => (await peersOf(node)).map(({ name }) => name).sort();
const allMeet = (nodes) =>
  Promise.all(nodes.flatMap((node) => nodes.filter((other) => other !== node).map(({ name }) => node.sees(name))));

/** The limit stretches only on a machine that has more to do than it has cores. */
async function within(limitMs, waiting) {
  const began = performance.now();
  await waiting;
  const took = Math.round(performance.now() - began);
  assert.ok(took < limitMs * Math.max(1, loadavg()[0] / availableParallelism()), `it took ${took} ms`);
}

/** As Docker leaves them: one bridge with no carrier, and one that leads nowhere and has one address on every host. */
function addDeadBridges(host) {
  host.sh(`
    ip link add br-idle type bridge; ip addr add 172.18.0.1/16 dev br-idle; ip link set br-idle up
    ip link add docker0 type bridge; ip addr add 172.17.0.1/16 dev docker0; ip link set docker0 up
    ip link add veth0 type veth peer name veth1; ip link set veth0 master docker0 up; ip link set veth1 up
    ip route add default dev docker0`);
}

test(
  'three nodes on a LAN with dead bridges meet within 3 seconds, and a fourth with another token is never listed',
  async () => {
    const lan = await createLan();
    const hosts = [await lan.addHost(), await lan.addHost(), await lan.addHost(), await lan.addHost()];
    for (const host of hosts.slice(0, 2)) addDeadBridges(host);
    const stranger = await startNode(
      'stranger',
      { server: { host: '0.0.0.0', log_level: 'debug' }, mesh: { token: 'the-token-of-another-mesh' } },
      { prefix: hosts[3].prefix },
    );
    const nodes = await Promise.all(['alpha', 'beta', 'gamma'].map((name, index) => startOn(hosts[index], name)));
    await within(3000, allMeet(nodes));

    const refusedBy = ({ address }) => new RegExp(`"${address}:\\d+".*needs the mesh token`).test(stranger.log());
    await until('the stranger to have tried them all', () => hosts.slice(0, 3).every(refusedBy));
    assert.deepEqual(await namesAt(nodes[0]), ['beta', 'gamma']);
    assert.deepEqual(await namesAt(stranger), []);
    assert.doesNotMatch(stranger.log(), /alpha|beta|gamma/);
  },
  options,
);

test(
  'a neighbour that was refused for a while has direct links within 3 seconds of joining',
  async () => {
    const lan = await createLan();
    const hosts = [await lan.addHost(), await lan.addHost(), await lan.addHost()];
    const [a, b] = await Promise.all([startOn(hosts[0], 'a'), startOn(hosts[1], 'b')]);
    const config = { server: { host: '0.0.0.0', log_level: 'debug' }, mesh: { token: undefined } };
    const c = await startNode('c', config, { prefix: hosts[2].prefix });
    await until('a long backoff', () => c.log().split(`"${hosts[1].address}:`).length > 6, 40_000);
    await c.json(['join', (await a.json(['invite'])).code]);
    const direct = async () => (await peersOf(b)).some(({ name, healthy, via }) => name === 'c' && healthy && !via);
    await within(3000, until('a direct link', direct));
    assert.deepEqual(await namesAt(c), ['a', 'b']);
  },
  options,
);

test(
  'a node whose address goes away stays up, and is found again within 3 seconds of getting another',
  async () => {
    const lan = await createLan();
    const [still, roaming, late] = [await lan.addHost(), await lan.addHost(), await lan.addHost()];
    const [a, b] = await Promise.all([startOn(still, 'a'), startOn(roaming, 'b')]);
    await allMeet([a, b]);
    roaming.sh('ip addr flush dev eth0');
    await within(5000, a.sees('b', false));
    const c = await startOn(late, 'c');
    await allMeet([a, c]);

    roaming.sh('ip addr add 10.77.0.99/24 dev eth0');
    await within(3000, allMeet([a, b, c]));
    const shownUrl = async () => (await peersOf(a)).find(({ name }) => name === 'b').url;
    await until('the new address to be shown', async () => (await shownUrl()) === `https://10.77.0.99:${b.port}`);
  },
  options,
);

test(
  'a node that starts with no network finds the others once it has one',
  async () => {
    const lan = await createLan();
    const [online, offline] = [await lan.addHost(), await lan.addHost()];
    offline.sh('ip link set eth0 down');
    const nodes = await Promise.all([startOn(online, 'a'), startOn(offline, 'b')]);
    offline.sh('ip link set eth0 up');
    await allMeet(nodes);
    assert.deepEqual(await namesAt(nodes[1]), ['a']);
  },
  options,
);

test(
  'with mDNS off nothing is multicast, and one seed is enough for all to meet',
  async () => {
    const lan = await createLan();
    const hosts = [await lan.addHost(), await lan.addHost(), await lan.addHost()];
    const seed = await startOn(hosts[0], 'a', { mdns: false });
    const mesh = { mdns: false, seeds: [`${hosts[0].address}:${seed.port}`] };
    await allMeet([seed, ...(await Promise.all([startOn(hosts[1], 'b', mesh), startOn(hosts[2], 'c', mesh)]))]);
    for (const host of hosts) assert.equal(host.sh('tail -n +2 /proc/net/udp'), '');
  },
  options,
);

test.run();
