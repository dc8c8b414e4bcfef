// The sandbox on Linux.
import { readdirSync } from 'node:fs';
import type { Environment } from '../config/presets.ts';
import type { Rule } from './sandbox-rules.ts';

/** NVIDIA, AMD, Intel, Tegra and WSL. */
const GPU_DEVICE = /^(nvidia.*|nvhost.*|nvmap|nvgpu|dri|kfd|accel|dxg)$/;

export function gpuDevices(directory = '/dev'): string[] {
  return readdirSync(directory)
    .filter((name) => GPU_DEVICE.test(name))
    .map((name) => `${directory}/${name}`);
}

function argumentsFor(rule: Rule): string[] {
  switch (rule.kind) {
    case 'read':
      return ['--ro-bind', rule.from, rule.path];
    case 'write':
    case 'pin':
      return ['--bind', rule.from, rule.path];
    case 'hide':
      return rule.isDirectory ? ['--tmpfs', rule.path] : ['--ro-bind', '/dev/null', rule.path];
    case 'scratch':
      return ['--perms', '1777', '--tmpfs', rule.path];
    case 'link':
      return ['--symlink', rule.target, rule.path];
  }
}

export function bubblewrapArguments(rules: Rule[], devices: string[], cwd: string, env: Environment): string[] {
  const [root = [], ...below] = rules.map(argumentsFor);
  return [
    ...['--unshare-user', '--unshare-pid', '--unshare-ipc', '--cap-drop', 'ALL', '--die-with-parent', '--new-session'],
    ...root,
    // The new /dev comes with an empty /dev/shm.
    ...['--proc', '/proc', '--dev', '/dev'],
    ...devices.flatMap((device) => ['--dev-bind-try', device, device]),
    ...below.flat(),
    // A write to a hidden directory must fail, not seem to work and then vanish.
    ...rules.flatMap((rule) => (rule.kind === 'hide' && rule.isDirectory ? ['--remount-ro', rule.path] : [])),
    ...['--chdir', cwd],
    ...Object.entries(env).flatMap(([name, value]) => ['--setenv', name, value]),
  ];
}
