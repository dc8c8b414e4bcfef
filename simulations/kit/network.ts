// A LAN of namespaces that a scenario can cut, spoil and put machines behind NAT on. It has no way out.
import { once } from 'node:events';
import { fileURLToPath } from 'node:url';
import { createLan, Namespace } from '../../test/support/namespaces.ts';

export const PORT = 18010;
const SUBNET = '10.77.0';
const PROXY = fileURLToPath(new URL('slow-proxy.mjs', import.meta.url));
// Packets for any other network vanish without an answer, as they do on the Internet.
const ROUTE_TO_NOWHERE = `
  ip neigh replace ${SUBNET}.254 lladdr 02:00:00:00:00:fe dev eth0
  ip route replace default via ${SUBNET}.254`;
// Faults act on arriving packets, since a drop on the way out gives the sender an error.
const FAULTS = `nft 'add table ip sim; add chain ip sim faults { type filter hook input priority 0; }'`;

export class Network {
  #spoiled = new Set();
  #lastAddress = 100;

  constructor(lan) {
    this.lan = lan;
  }

  static async create() {
    return new Network(await createLan(SUBNET));
  }

  /** `address` is where the LAN sees the host's packets come from. */
  async addHost() {
    const host = await this.lan.addHost();
    host.sh(`${ROUTE_TO_NOWHERE}; ${FAULTS}`);
    return host;
  }

  /** Every such host is 192.168.1.2, as in two homes with one make of router. */
  async addHostBehindNat() {
    const router = await this.addHost();
    const host = await Namespace.create(router);
    router.sh(`
      ip link add inside type veth peer name eth0 netns ${host.pid}
      ip addr add 192.168.1.1/24 dev inside; ip link set inside up
      echo 1 > /proc/sys/net/ipv4/ip_forward
      nft 'add chain ip sim out { type nat hook postrouting priority 100; }; add rule ip sim out oif eth0 masquerade'`);
    host.sh(
      `ip addr add 192.168.1.2/24 dev eth0; ip link set eth0 up; ip route add default via 192.168.1.1; ${FAULTS}`,
    );
    return Object.assign(host, { address: router.address });
  }

  /** Gives each node a second interface, on which they can dial each other. */
  addVpn(...nodes) {
    for (const [index, { host }] of nodes.entries()) {
      this.lan.bridge.sh(`
        ip link add vpn${index} type veth peer name vpn netns ${host.pid}; ip link set vpn${index} master br0 up`);
      host.sh(`ip addr add 100.64.0.${index + 1}/24 dev vpn; ip link set vpn up`);
    }
  }

  /** All namespaces share the kernel's limit of 1,024 learnt neighbours, which 32 hosts reach. Fixed ones are free. */
  pinNeighbours(nodes) {
    const entries = nodes.map(({ host }) => {
      const [, hardware] = /link\/ether (\S+)/.exec(host.sh('ip link show eth0'));
      return `neigh replace ${host.address} lladdr ${hardware} dev eth0`;
    });
    for (const { host } of nodes) host.sh(`echo '${entries.join('\n')}' | ip -batch -`);
  }

  changeAddress(host) {
    host.address = `${SUBNET}.${++this.#lastAddress}`;
    host.sh(`ip -4 addr flush dev eth0; ip addr add ${host.address}/24 dev eth0; ${ROUTE_TO_NOWHERE}`);
  }

  /** Silently drops everything between two groups of nodes. */
  partition(some, others) {
    const from = (nodes) => `ip saddr { ${nodes.map(({ host }) => host.address).join(', ')} }`;
    for (const { host } of some) this.#drop(host, from(others));
    for (const { host } of others) this.#drop(host, from(some));
  }

  /** Lets only `kib` more reach the node. */
  cutAfter({ host }, kib) {
    this.#drop(host, `iif eth0 quota over ${kib} kbytes`);
  }

  /** Returns a function that counts the packets lost so far. */
  lose({ host }, percent) {
    // Otherwise the kernel passes 64 KiB along as one packet.
    host.sh('ip link set eth0 gso_max_segs 1');
    this.#drop(host, `iif eth0 numgen random mod 100 < ${percent} counter`);
    return () => Number(/packets (\d+)/.exec(host.sh('nft list chain ip sim faults'))[1]);
  }

  /** The connections that the node has dialled go dead without a word, as when a firewall forgets them. */
  forgetConnections({ host }) {
    const ports = [...host.sh(`ss -Htn state established dport ${PORT}`).matchAll(/:(\d+) +\S+:/g)].map(
      ([, port]) => port,
    );
    this.#drop(host, `tcp dport { ${ports.join(', ')} }`);
  }

  heal() {
    for (const host of this.#spoiled) host.sh('nft flush chain ip sim faults');
    this.#spoiled.clear();
  }

  /** Connections made to the node from now on pass through a proxy, with this delay and rate in each direction. */
  async slowDown({ host }, { delayMs, bytesPerSecond }) {
    const proxy = host.spawn(process.execPath, [PROXY, host.address, PORT, delayMs, bytesPerSecond].map(String));
    await once(proxy.stdout, 'data');
    host.sh(`nft 'add chain ip sim in { type nat hook prerouting priority -100; }
      add rule ip sim in tcp dport ${PORT} redirect to ${PORT + 1}'`);
  }

  #drop(host, match) {
    host.sh(`nft 'add rule ip sim faults ${match} drop'`);
    this.#spoiled.add(host);
  }
}
