import * as z from 'zod';
import type { Secrets } from '../base/secrets.ts';
import { TRUST_LEVELS, type TrustLevel } from '../config/modes.ts';
import type { Database } from '../store/database.ts';
import type { Task } from './task.ts';

export interface AuditedDecision {
  /** `task`, or the kind of thing that an agent wanted to do. */
  action: string;
  detail: string;
  outcome: 'allowed' | 'denied';
  /** `policy`, or the node where a person answered. */
  decided_by: string;
  reason: string;
}

export interface AuditRow extends AuditedDecision {
  at: string;
  task_id: string;
  agent: string;
  trust_level: TrustLevel | null;
  asked_by: string;
}

export const auditFilterSchema = z.strictObject({
  agent: z.string().optional(),
  trust_level: z.enum(TRUST_LEVELS).optional(),
  outcome: z.enum(['allowed', 'denied']).optional(),
  since: z
    .string()
    .transform((time) => (/^[\d.]+$/.test(time) ? Number(time) * 1000 : Date.parse(time)))
    .pipe(z.number('expected an ISO time, or seconds since 1970'))
    .optional(),
  limit: z.coerce.number().int().min(1).max(10_000).default(100),
});

const LONGEST_DETAIL = 4096;

/** Who asked this node's agents for what, and every decision on it. */
export class Audit {
  constructor(
    private readonly database: Database,
    private readonly secrets: Secrets,
  ) {}

  record(task: Task, trust: TrustLevel | undefined, decision: AuditedDecision): void {
    this.database.write(
      'INSERT INTO audit VALUES (?,?,?,?,?,?,?,?,?,?)',
      Date.now(),
      task.id,
      task.spec.agent,
      trust ?? null,
      `${task.spec.door}@${task.facts.originName}`,
      decision.action,
      // As JSON, since SQLite's text ends at a NUL.
      JSON.stringify(this.secrets.mask(decision.detail).slice(0, LONGEST_DETAIL)),
      decision.outcome,
      decision.decided_by,
      JSON.stringify(this.secrets.mask(decision.reason)),
    );
  }

  /** The newest first. */
  list({ agent, trust_level, outcome, since, limit }: z.output<typeof auditFilterSchema>): AuditRow[] {
    return this.database
      .all<Omit<AuditRow, 'at'> & { at: number }>(
        `SELECT * FROM audit WHERE agent = coalesce(?, agent) AND trust_level IS coalesce(?, trust_level)
           AND outcome = coalesce(?, outcome) AND at >= ? ORDER BY rowid DESC LIMIT ?`,
        agent ?? null,
        trust_level ?? null,
        outcome ?? null,
        since ?? 0,
        limit,
      )
      .map((row) => ({
        ...row,
        at: new Date(row.at).toISOString(),
        detail: JSON.parse(row.detail),
        reason: JSON.parse(row.reason),
      }));
  }

  forgetBefore(time: number): void {
    this.database.write('DELETE FROM audit WHERE at < ?', time);
  }
}
