// The checks behind `doctor` and `status`. A running node makes them itself, since its environment is the one that counts.
import { type Health, notice, type Problem } from '../base/health.ts';
import type { Mesh } from '../mesh/mesh.ts';
import type { Guard } from '../net/guard.ts';
import { inspectAgent, type TrialParts, tryAgents } from './agents.ts';
import { checkInstalled } from './installed.ts';
import { checkDisk, checkGit } from './machine.ts';
import { checkPeers, peerCode } from './peers.ts';

export interface CheckupParts extends TrialParts {
  health: Health;
  guard: Guard;
  /** Undefined when the node is down. */
  mesh: Mesh | undefined;
}

function absencesIn(mesh: Mesh | undefined): Problem[] {
  const away = (mesh?.peers() ?? []).filter((peer) => !peer.healthy);
  return away.map(({ key, name, needsUpgrade }) =>
    needsUpgrade
      ? notice(`link_version:${key}`, `${name} speaks another link version. Upgrade the older node.`)
      : notice(peerCode(key), `${name} is down. \`a2a-mesh doctor\` tries its addresses.`),
  );
}

/** Puts what it finds in `health`. */
export class Checkup {
  #examining: Promise<void> | undefined;

  constructor(private readonly parts: CheckupParts) {
    const { home, config, mesh, health } = parts;
    health.watch(() => [
      ...config.agents.flatMap(inspectAgent),
      ...checkDisk(home),
      ...checkInstalled(),
      ...absencesIn(mesh),
    ]);
    const forget = (key: string): void => {
      health.clear(peerCode(key));
      health.clearKinds('seed');
    };
    mesh?.on('up', forget).on('removed', forget);
  }

  async lookForGit(): Promise<void> {
    const [problem] = await checkGit();
    if (problem) this.parts.health.report(problem);
    else this.parts.health.clear('git');
  }

  /** Starts each agent and dials each missing peer. Callers that overlap share one run. */
  examine(): Promise<void> {
    this.#examining ??= this.#examine().finally(() => {
      this.#examining = undefined;
    });
    return this.#examining;
  }

  async #examine(): Promise<void> {
    const { home, config, guard, health, mesh } = this.parts;
    const linked = (): string[] | undefined => mesh?.peers().flatMap(({ key, healthy }) => (healthy ? [key] : []));
    const [agents] = await Promise.all([tryAgents(this.parts), this.lookForGit()]);
    const peers = config.mesh.enabled
      ? await checkPeers({ home, guard, seeds: config.mesh.seeds, linked: linked() })
      : [];
    const back = linked()?.map(peerCode);
    health.clearKinds('agent_trial', 'peer', 'seed');
    for (const problem of [...agents, ...peers]) if (!back?.includes(problem.code)) health.report(problem);
  }
}
