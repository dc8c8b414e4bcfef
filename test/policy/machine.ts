// A made-up machine, so that no decision in these tests depends on the real disk.
import { decide } from '../../src/policy/permissions.ts';

export const ROOT = '/home/u/.a2a-mesh/slots/app';
export const AGENT_HOME = '/home/u/.a2a-mesh/homes/app';
const DIRECTORIES = [
  `${ROOT}/src`,
  `${ROOT}/web`,
  `${ROOT}/.git`,
  AGENT_HOME,
  '/home/u/.ssh',
  '/tmp',
  '/etc/ssl',
  '/srv/out',
];
const LINKS = {
  [`${ROOT}/keys`]: '/home/u/.ssh',
  [`${ROOT}/certs`]: '/etc/ssl',
  [`${ROOT}/mesh`]: '../..',
  [`${ROOT}/dangling`]: '/etc/new.conf',
  [`${ROOT}/loop`]: 'loop',
  [`${ROOT}/alias`]: 'src',
  '/home/u/.aws': 'dotfiles/aws',
};

export function inspect(path) {
  if (path in LINKS) return { link: LINKS[path] };
  return DIRECTORIES.some((directory) => `${directory}/`.startsWith(`${path}/`)) ? 'directory' : undefined;
}

/** A string is a shell command. It is only ever parsed. */
export function judge(action, mode, { allow = [], ask = [], deny = [], ...rest } = {}) {
  const scope = {
    mode,
    rules: { allow, ask, deny },
    granted: [],
    root: ROOT,
    cwd: ROOT,
    writable: [AGENT_HOME, '/srv/out'],
    nodeData: ['/home/u/.a2a-mesh', '/etc/mesh.yaml'],
    userHome: '/home/u',
    agentHome: AGENT_HOME,
    ...rest,
  };
  return decide(typeof action === 'string' ? { kind: 'execute', command: action } : action, scope, inspect);
}
