import { spawnSync } from 'node:child_process';
import { MeshError } from '../../base/errors.ts';

/** What a service manager is asked to run. */
export interface Definition {
  command: string[];
  environment: Record<string, string>;
  /** How long the node may take to stop. */
  stopSeconds: number;
}

/** One home's service, under systemd or launchd. */
export interface Service {
  file: string;
  render(definition: Definition): string;
  /** Makes it start with the machine. Returns what the user must still do for that. */
  enable(): string[];
  start(): void;
  /** Stops it, and keeps it from starting again. */
  disable(): void;
  /** The command that shows why it did not start. */
  diagnosis: string;
}

/** Runs a program of the service manager's, and returns its complaint if it fails. */
export function complaintOf(program: string, ...args: string[]): string | undefined {
  const { status, stderr, error } = spawnSync(program, args, { encoding: 'utf8', stdio: ['ignore', 'ignore', 'pipe'] });
  if (status === 0) return undefined;
  return `\`${[program, ...args].join(' ')}\` failed (${error ? `${program} cannot be run` : stderr.trim()}).`;
}

export function demand(program: string, ...args: string[]): void {
  const complaint = complaintOf(program, ...args);
  if (complaint) throw new MeshError('internal', `${complaint} Without a service, use \`a2a-mesh up --detach\`.`);
}
