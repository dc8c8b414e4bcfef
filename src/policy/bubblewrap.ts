// The sandbox on Linux.
import type { Environment } from '../config/presets.ts';
import type { Enclosure, Rule } from './sandbox-rules.ts';

/** NVIDIA, AMD, Intel, Tegra and WSL. */
const GPU_DEVICE = /^(nvidia.*|nvhost.*|nvmap|nvgpu|dri|kfd|accel|dxg)$/;
const NOBODY = '65534';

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

/** `devices` are the names in the machine's /dev. */
export function bubblewrapArguments(enclosure: Enclosure, devices: string[], cwd: string, env: Environment): string[] {
  const { rules, gpu, nests } = enclosure;
  const gpus = devices.filter((name) => gpu && GPU_DEVICE.test(name)).map((name) => `/dev/${name}`);
  const [root = [], ...below] = rules.map(argumentsFor);
  return [
    ...['--unshare-user', '--unshare-pid', '--unshare-ipc', '--cap-drop', 'ALL', '--die-with-parent', '--new-session'],
    // Root with no capabilities may not make a user namespace. Under another number it is the same user outside.
    ...(nests && process.getuid?.() === 0 ? ['--uid', NOBODY] : []),
    ...root,
    // The new /dev comes with an empty /dev/shm.
    ...['--proc', '/proc', '--dev', '/dev'],
    ...gpus.flatMap((device) => ['--dev-bind-try', device, device]),
    ...below.flat(),
    // A write to a hidden directory must fail, not seem to work and then vanish.
    ...rules.flatMap((rule) => (rule.kind === 'hide' && rule.isDirectory ? ['--remount-ro', rule.path] : [])),
    ...['--chdir', cwd],
    ...Object.entries(env).flatMap(([name, value]) => ['--setenv', name, value]),
  ];
}
