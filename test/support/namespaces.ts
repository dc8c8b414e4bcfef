// A private LAN of network namespaces. Each is held by a process and has no name, so runs can overlap, nothing touches
// this machine's own network, and even a killed test leaves nothing behind.
import { execFileSync, spawn } from 'node:child_process';
import { once } from 'node:events';
import { defer, succeeds } from './suite.ts';

const PATH = `${process.env.PATH}:/usr/sbin:/sbin`;
const isRoot = process.getuid() === 0;
const UNSHARE = ['unshare', '--net', ...(isRoot ? [] : ['--map-root-user'])];
const PROBE = 'nsenter --version && ip link add br0 type bridge && ip link add v0 type veth peer name v1';

/** For a test's `needs`. */
export const namespaces = succeeds('env', `PATH=${PATH}`, ...UNSHARE, 'sh', '-c', PROBE);

/** Starts a process that is killed when the test ends. */
function start([command, ...args], options = {}) {
  const child = spawn(command, args, { ...options, env: { ...process.env, PATH, ...options.env } });
  const exited = once(child, 'exit');
  defer(() => child.kill('SIGKILL') && exited);
  return child;
}

export class Namespace {
  /** The words that run a command in this namespace when put before it. */
  prefix;
  pid;

  static async create(parent = undefined) {
    const unshare = parent ? [...parent.prefix, 'unshare', '--net'] : UNSHARE;
    const holder = start([...unshare, 'sh', '-c', 'ip link set lo up && echo ready && exec cat']);
    await once(holder.stdout, 'data');
    const prefix = ['nsenter', '-t', String(holder.pid), '--net', ...(isRoot ? [] : ['-U', '--preserve-credentials'])];
    return Object.assign(new Namespace(), { prefix, pid: holder.pid });
  }

  /** Runs a shell script to its end and returns its output. Throws if any line fails. */
  sh(script) {
    const [command, ...args] = [...this.prefix, 'sh', '-ec', script];
    return execFileSync(command, args, { encoding: 'utf8', env: { ...process.env, PATH } });
  }

  /** Like child_process.spawn. The child's pid is the command's own. */
  spawn(command, args, options = {}) {
    return start([...this.prefix, command, ...args], options);
  }
}

/** A bridge for hosts in `subnet`.0/24. Rules for the whole LAN go in `lan.bridge`. */
export async function createLan(subnet = '10.77.0') {
  const bridge = await Namespace.create();
  bridge.sh('ip link add br0 type bridge; ip link set br0 up');
  let hosts = 0;
  return {
    bridge,
    /** A namespace with `address` on eth0 and no default route. `port` is its interface on the bridge. */
    async addHost() {
      const number = ++hosts;
      const host = await Namespace.create(bridge);
      const [address, port] = [`${subnet}.${number}`, `port${number}`];
      bridge.sh(`ip link add ${port} type veth peer name eth0 netns ${host.pid}; ip link set ${port} master br0 up`);
      host.sh(`ip addr add ${address}/24 dev eth0; ip link set eth0 up`);
      return Object.assign(host, { address, port });
    },
  };
}
