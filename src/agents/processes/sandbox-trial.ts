// A sandbox is trusted only once a trial run has shown that it lets through what it should, and nothing else.
import { existsSync, mkdirSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { MeshError, messageOf } from '../../base/errors.ts';
import { findProgram } from '../../config/program.ts';
import { type Enclosure, sandboxRules } from '../../policy/sandbox-rules.ts';
import type { Child } from './child.ts';
import { type Launch, startUnderBubblewrap, startUnderSeatbelt } from './start-process.ts';

const TRIAL_MS = 60_000;
const TRIAL = 'echo > allowed; (echo > ../escaped) 2>&-; (read -r line < ../secret) 2>&- && echo > leaked; exit 0';

export interface Sandbox {
  hasBindMounts: boolean;
  start(enclosure: Enclosure, launch: Launch): Promise<Child>;
}

async function faultOf(sandbox: Sandbox, nodeHome: string, userHome: string): Promise<string | undefined> {
  const directory = mkdtempSync(join(nodeHome, 'trial-'));
  const cwd = join(directory, 'slot');
  try {
    mkdirSync(cwd);
    writeFileSync(join(directory, 'secret'), 'secret\n');
    const nothingElse = { readable: [], allowedRoots: [], programs: [], mounts: [] };
    const rules = sandboxRules({ trust: 'sandboxed', userHome, secrets: [nodeHome], writable: [cwd], ...nothingElse });
    const launch = { program: '/bin/sh', args: ['-c', TRIAL], cwd, env: {}, nodeHome, cleanUp: () => {} };
    const child = await sandbox.start({ rules, gpu: false, nests: false }, launch);
    let isLate = false;
    const timer = setTimeout(() => {
      isLate = true;
      void child.kill();
    }, TRIAL_MS);
    const [complaint, { code }] = await Promise.all([text(child.stderr), child.exited]);
    clearTimeout(timer);
    if (isLate) throw new Error(`it took over ${TRIAL_MS / 1000} s`);
    if (code !== 0 || !existsSync(join(cwd, 'allowed'))) return complaint.trim() || 'it did not run the command';
    if (existsSync(join(cwd, 'leaked')) || existsSync(join(directory, 'escaped'))) return 'it confined nothing';
    return undefined;
  } finally {
    rmSync(directory, { recursive: true, force: true });
  }
}

/** This machine's sandbox, or else why it has none and what to do. */
export async function findSandbox(nodeHome: string, userHome: string): Promise<Sandbox | string> {
  const onMac = process.platform === 'darwin';
  const program = findProgram(onMac ? '/usr/bin/sandbox-exec' : 'bwrap', process.env.PATH);
  if (!program) {
    return onMac
      ? 'this macOS has no /usr/bin/sandbox-exec.'
      : 'bwrap is not on PATH. Install bubblewrap (apt install bubblewrap, or dnf install bubblewrap) and restart the node.';
  }
  const start = onMac ? startUnderSeatbelt : startUnderBubblewrap;
  const sandbox: Sandbox = { hasBindMounts: !onMac, start: (...given) => start(program, ...given) };
  // A full disk or a starved machine says nothing of the sandbox, and is no reason to do without it.
  const fault = await faultOf(sandbox, nodeHome, userHome).catch((error) => {
    throw new MeshError(
      'agent_failed',
      `The sandbox could not be tried: ${messageOf(error)}. Fix that, and start again.`,
    );
  });
  if (!fault) return sandbox;
  const fix = onMac
    ? 'It cannot run inside another sandbox: start the node from a plain terminal.'
    : 'It needs bubblewrap 0.5 or later and unprivileged user namespaces, which containers and Ubuntu 24.04 restrict; docs/sandbox.md says how to allow them.';
  return `${program} failed its trial run (${fault}). ${fix}`;
}
