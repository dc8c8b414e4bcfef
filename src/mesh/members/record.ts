import * as z from 'zod';
import { parse } from '../../base/parse.ts';
import { NAME } from '../../config/values.ts';
import { addressSchema, MOST_ADDRESSES } from './addresses.ts';
import type { Identity } from './identity.ts';
import { jsonText } from './json-text.ts';
import { keySchema, type Signed, signatureOf } from './signature.ts';

export const LINK_VERSION = 1;

const name = z.string().regex(NAME);
const agentOffer = z.object({
  name,
  description: z.string(),
  max_tasks: z.int().nonnegative(),
  inbox: z.boolean().default(false),
  shell: z.boolean().default(false),
});
export type AgentOffer = z.infer<typeof agentOffer>;

const recordSchema = z.object({
  key: keySchema,
  /** Of two records with one key, the higher wins. */
  sequence: z.int().nonnegative(),
  name,
  labels: z.array(name),
  addresses: z.array(addressSchema).max(MOST_ADDRESSES),
  agents: z.array(agentOffer),
  projects: z.array(z.string()),
  version: z.string().regex(/^[\w.+-]{1,64}$/),
  link: z.int(),
  /** The node's last record in this mesh. It is kept so that an older one cannot bring the node back. */
  left: z.boolean(),
});
const recordText = jsonText(recordSchema);

/** What a node says about itself. */
export type NodeRecord = z.infer<typeof recordSchema>;

export function signRecord(record: NodeRecord, identity: Identity): Signed {
  const body = JSON.stringify(record);
  return { body, signature: signatureOf('record', body, identity.privateKey) };
}

/** The signature is not checked here: most records that arrive are already known. */
export function readRecord(signed: Signed): NodeRecord {
  return parse(recordText, signed.body);
}
