// The programs, and uses of programs, that are asked about in every mode.
import { UNKNOWN } from '../action.ts';
import { byName, words } from './behaviour.ts';

export const PRIVILEGED = 'gains privileges';
export const DESTRUCTIVE = 'destroys data';
export const UNREADABLE = 'runs something that is known only when it runs';
export const DOWNLOADED = 'runs downloaded code';
export const TOO_COMPLEX = 'is too long or too deeply nested to check';
const SYSTEM = 'changes the system';
const CREDENTIALS = 'touches credentials';
const PUBLISHES = 'publishes or removes a release';

const ALWAYS = byName({
  'sudo sudoedit doas su pkexec run0 runuser setpriv setcap chroot nsenter newgrp sg visudo': PRIVILEGED,
  'shred srm wipefs mkfs mke2fs mkswap fdisk sfdisk gdisk parted blkdiscard cryptsetup dropdb': DESTRUCTIVE,
  [`shutdown reboot halt poweroff init mount umount swapoff modprobe insmod rmmod iptables nft ufw pfctl chattr passwd
    chsh useradd userdel usermod groupadd crontab at systemd-run csrutil osascript`]: SYSTEM,
  'pkill killall': 'ends processes by name',
  'ssh scp sftp mosh nc ncat netcat socat telnet': 'reaches another machine',
  'ssh-add secret-tool security pass op': CREDENTIALS,
  'parallel alias enable hash fish csh tcsh pwsh': 'runs commands in a way that cannot be checked',
  'a2a-mesh': 'controls the mesh',
});

const when = (reason: string, triggers: string): [string, Set<string>] => [reason, new Set(words(triggers))];
const GLOBAL = when('installs outside the workspace', '-g --global --location=global global');

/** A program is risky when any of these words is among its arguments. */
const SOMETIMES = byName({
  'apt apt-get aptitude dnf yum zypper apk brew port snap flatpak': [
    when(SYSTEM, 'install reinstall uninstall remove purge autoremove upgrade dist-upgrade full-upgrade add del erase'),
  ],
  'dpkg rpm pacman': [when(SYSTEM, '-i --install -r --remove -P --purge -e -U -S -Sy -Syu -R -Rs')],
  'systemctl service launchctl': [
    when(
      SYSTEM,
      'start stop restart reload enable disable mask kill reboot poweroff halt load unload bootout bootstrap',
    ),
  ],
  diskutil: [when(DESTRUCTIVE, 'eraseDisk eraseVolume partitionDisk zeroDisk secureErase')],
  'npm pnpm yarn bun': [
    when(PUBLISHES, 'publish unpublish deprecate'),
    when(CREDENTIALS, 'token login adduser'),
    GLOBAL,
  ],
  'cargo poetry uv twine gem': [when(PUBLISHES, 'publish upload yank push')],
  'pip pip3': [when(SYSTEM, '--break-system-packages')],
  'docker podman docker-compose': [
    when(DESTRUCTIVE, 'prune rm rmi --volumes'),
    when(PUBLISHES, 'push'),
    // The daemon does what these ask as root.
    when(PRIVILEGED, '--privileged -v --volume --mount --cap-add --device --pid'),
  ],
  'kubectl helm terraform tofu pulumi': [
    when('changes live infrastructure', 'delete destroy uninstall apply drain up'),
  ],
  'aws gcloud gsutil az gh': [
    when(DESTRUCTIVE, 'delete rm rb terminate-instances DELETE'),
    when(CREDENTIALS, 'token --show-token print-access-token get-access-token export-credentials get-secret-value'),
  ],
  gpg: [when(CREDENTIALS, '--export-secret-keys --export-secret-subkeys')],
  'redis-cli': [when(DESTRUCTIVE, 'flushall flushdb FLUSHALL FLUSHDB')],
  shopt: [when('changes how the shell reads commands', 'dotglob expand_aliases cdable_vars lastpipe')],
});

export function riskOf(name: string, args: string[]): string | undefined {
  const always = ALWAYS.get(name.startsWith('mkfs.') ? 'mkfs' : name);
  if (always) return always;
  if (name === 'kill' && args.slice(1).includes('-1')) return 'ends every process';
  if (/^(psql|mysql|mariadb|sqlite3)$/.test(name) && args.some((arg) => /\b(drop|truncate)\s+\w/i.test(arg))) {
    return DESTRUCTIVE;
  }
  const triggers = SOMETIMES.get(name);
  if (triggers && args[0]?.includes(UNKNOWN)) return UNREADABLE;
  // What follows `--` belongs to another program, as in `npm test -- -g name`.
  const own = args.includes('--') ? args.slice(0, args.indexOf('--')) : args;
  return triggers?.find(([, set]) => own.some((arg) => set.has(arg) || set.has(arg.split('=')[0] ?? '')))?.[0];
}
