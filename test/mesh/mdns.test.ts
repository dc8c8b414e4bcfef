import assert from 'node:assert/strict';
import { json } from 'node:stream/consumers';
import { fileURLToPath } from 'node:url';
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

/** As Docker leaves them: one bridge with no carrier, and one that leads nowhere and has one address on every host. */
function addDeadBridges(host) {
  host.sh(`
    ip link add br-idle type bridge; ip addr add 172.18.0.1/16 dev br-idle; ip link set br-idle up
    ip link add docker0 type bridge; ip addr add 172.17.0.1/16 dev docker0; ip link set docker0 up
    ip link add veth0 type veth peer name veth1; ip link set veth0 master docker0 up; ip link set veth1 up
    ip route add default dev docker0`);
}

test(
  'nodes on a LAN with dead bridges meet, and so does a neighbour that was refused until it joined',
  async () => {
    const lan = await createLan();
    const hosts = [await lan.addHost(), await lan.addHost(), await lan.addHost()];
    for (const host of hosts.slice(0, 2)) addDeadBridges(host);
    const config = { server: { host: '0.0.0.0', log_level: 'debug' }, mesh: { token: undefined } };
    const stranger = await startNode('stranger', config, { prefix: hosts[2].prefix });
    const [alpha, beta] = await Promise.all([startOn(hosts[0], 'alpha'), startOn(hosts[1], 'beta')]);
    await allMeet([alpha, beta]);

    const refusals = ({ address }) => stranger.log().match(new RegExp(`"${address}:\\d+".*needs the mesh token`, 'g'));
    await until('both to refuse it', () => hosts.slice(0, 2).every((host) => refusals(host)));
    assert.deepEqual([await namesAt(alpha), await namesAt(stranger)], [['beta'], []]);
    assert.doesNotMatch(stranger.log(), /alpha|beta/);

    await stranger.json(['join', (await alpha.json(['invite'])).code]);
    const isDirect = ({ name, healthy, via }) => name === 'stranger' && healthy && !via;
    await until('a direct link', async () => (await peersOf(beta)).some(isDirect));
    assert.deepEqual(await namesAt(stranger), ['alpha', 'beta']);
  },
  options,
);

test(
  'a node that loses its address, or starts with no network, is found when it gets one',
  async () => {
    const lan = await createLan();
    const [still, roaming, late] = [await lan.addHost(), await lan.addHost(), await lan.addHost()];
    const [a, b] = await Promise.all([startOn(still, 'a'), startOn(roaming, 'b')]);
    await allMeet([a, b]);
    roaming.sh('ip addr flush dev eth0');
    await a.sees('b', false);
    late.sh('ip link set eth0 down');
    const c = await startOn(late, 'c');
    late.sh('ip link set eth0 up');
    await allMeet([a, c]);

    roaming.sh('ip addr add 10.77.0.99/24 dev eth0');
    await allMeet([a, b, c]);
    const shownUrl = async () => (await peersOf(a)).find(({ name }) => name === 'b').url;
    await until('the new address to be shown', async () => (await shownUrl()) === `https://10.77.0.99:${b.port}`);
  },
  options,
);

test(
  'a packet of thousands of questions gets a few answers, and a sighting from another subnet is not dialled',
  async () => {
    const lan = await createLan();
    const [host, neighbour] = [await lan.addHost(), await lan.addHost()];
    neighbour.sh('ip addr add 10.99.0.1/24 dev eth0');
    host.sh('ip route add 10.99.0.0/24 dev eth0');
    await startOn(host, 'a');
    const script = fileURLToPath(new URL('noisy-neighbour.mjs', import.meta.url));
    const noise = neighbour.spawn(process.execPath, [script, host.address, neighbour.address, '10.99.0.1']);
    const { dialled, multicast } = await json(noise.stdout);
    assert.equal(dialled, neighbour.address);
    assert.ok(multicast < 20, `the node multicast ${multicast} packets`);
  },
  options,
);

test(
  'with mDNS off nothing is multicast, and a seed is enough',
  async () => {
    const lan = await createLan();
    const hosts = [await lan.addHost(), await lan.addHost()];
    const seed = await startOn(hosts[0], 'a', { mdns: false });
    const mesh = { mdns: false, seeds: [`${hosts[0].address}:${seed.port}`] };
    await allMeet([seed, await startOn(hosts[1], 'b', mesh)]);
    for (const host of hosts) assert.equal(host.sh('tail -n +2 /proc/net/udp'), '');
  },
  options,
);

test.run();
