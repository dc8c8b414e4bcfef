// The sandbox on macOS: a profile for sandbox-exec, in which the last rule that matches decides.
import type { Enclosure, Rule } from './sandbox-rules.ts';

/** Name lookup, certificates, users and logging. The keychain, the clipboard and launching apps are not among them. */
const SERVICES = [
  'com.apple.system.opendirectoryd.libinfo',
  'com.apple.system.opendirectoryd.membership',
  'com.apple.system.notification_center',
  'com.apple.system.logger',
  'com.apple.logd',
  'com.apple.bsd.dirhelper',
  'com.apple.networkd',
  'com.apple.ocspd',
  'com.apple.trustd.agent',
  'com.apple.SystemConfiguration.DNSConfiguration',
  'com.apple.SystemConfiguration.configd',
  'com.apple.PowerManagement.control',
  'com.apple.FSEvents',
];

/** Not all of `kern`, which would give away the environment of the user's other processes. */
const SYSTEM_FACTS = [
  ...['hw.', 'machdep.cpu.', 'vm.loadavg', 'sysctl.', 'net.routetable.', 'kern.os', 'kern.version', 'kern.hostname'],
  ...['kern.argmax', 'kern.max', 'kern.boottime', 'kern.usrstack', 'kern.ngroups', 'kern.proc.pid.', 'kern.proc.pgrp.'],
];

const BASE = [
  '(version 1)',
  '(deny default)',
  '(allow process-exec process-fork mach-host* user-preference-read pseudo-tty ipc-posix-sem ipc-posix-shm system-socket)',
  `(allow sysctl-read ${SYSTEM_FACTS.map((prefix) => `(sysctl-name-prefix "${prefix}")`).join(' ')})`,
  '(allow signal (target same-sandbox))',
  '(allow process-info* (target same-sandbox))',
  '(allow iokit-open (iokit-registry-entry-class "RootDomainUserClient"))',
  `(allow mach-lookup ${SERVICES.map((name) => `(global-name "${name}")`).join(' ')})`,
  '(allow network-outbound (remote ip "*:*"))',
  '(allow network-bind network-inbound (local ip "*:*"))',
];

const ALWAYS = [
  // Resolving a path needs the metadata of each directory on the way, hidden or not.
  '(allow file-read-metadata)',
  '(allow network-outbound (literal "/private/var/run/mDNSResponder"))',
  '(allow file-write-data file-ioctl (regex #"^/dev/(null|zero|ptmx|dtracehelper|fd/[0-9]+)$"))',
  // Only terminals that were opened inside the sandbox.
  '(allow file-write* file-ioctl (require-all (regex #"^/dev/ttys[0-9]+$") (extension "com.apple.sandbox.pty")))',
];

const GPU = [
  '(allow iokit-open (iokit-user-client-class "AGXDeviceUserClient" "AGXSharedUserClient" "IOSurfaceRootUserClient"))',
  '(allow iokit-get-properties)',
  '(allow mach-lookup (global-name "com.apple.MTLCompilerService") (xpc-service-name "com.apple.MTLCompilerService"))',
];

const READ = 'file-read*';
const WRITE = 'file-write* network-bind network-outbound';

/** Paths travel as parameters, so no file name can be taken for part of the profile. */
function linesFor(rule: Rule, path: string): string[] {
  switch (rule.kind) {
    case 'read':
      return [`(allow ${READ} (subpath ${path}))`, `(deny ${WRITE} (subpath ${path}))`];
    case 'write':
    case 'pin':
      return [`(allow ${READ} ${WRITE} (subpath ${path}))`, `(deny file-write-unlink (literal ${path}))`];
    case 'hide':
    case 'scratch':
      return [`(deny ${READ} ${WRITE} (subpath ${path}))`];
    case 'link':
      return [];
  }
}

/** macOS has no bind mounts, so the rules must show each path in its own place. */
export function seatbeltArguments({ rules, gpu }: Enclosure): string[] {
  const lines = rules.flatMap((rule, index) => linesFor(rule, `(param "P${index}")`));
  const profile = [...BASE, ...lines, ...ALWAYS, ...(gpu ? GPU : [])].join('\n');
  return ['-p', profile, ...rules.map((rule, index) => `-DP${index}=${rule.path}`)];
}
