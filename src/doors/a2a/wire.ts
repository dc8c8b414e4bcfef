// What the three dialects' requests have in common.
import * as z from 'zod';
import { compiled } from '../../base/parse.ts';
import { base64Schema, type FileLabel, type GivenFile } from '../../tasks/attachment.ts';
import { callerId } from '../../tasks/spec.ts';
import type { Send } from './dialect.ts';
import { RpcError } from './errors.ts';

export type GivenPart = { text: string } | { data: unknown } | { file: GivenFile };

/** Protobuf's JSON gives an empty string, and Python gives null, for text that is not there. */
export const optional = <T>(schema: z.ZodType<T>): z.ZodType<T | undefined> =>
  z.preprocess((input) => (input === '' || input === null ? undefined : input), schema.optional());
export const optionalId = optional(callerId);
/** Protobuf's JSON may give a number as a string. */
export const optionalCount = (schema = z.int().min(0)): z.ZodType<number | undefined> =>
  optional(z.preprocess((input) => (typeof input === 'string' && /^\d+$/.test(input) ? Number(input) : input), schema));
export const historyLength = optionalCount();
export const url = z.string().max(16_384);
// Fields of these two types are checked, as the protocol asks, and then not used.
export const strings = z.array(z.string()).nullish();
const metadata = z.object({}).nullish();

/** An object that takes its fields in snake_case too, as protobuf's JSON does. */
export function fields<Shape extends z.ZodRawShape>(shape: Shape): z.ZodType<z.output<z.ZodObject<Shape>>> {
  const aliases = Object.keys(shape)
    .map((key) => [key, key.replace(/[A-Z]/g, (letter) => `_${letter.toLowerCase()}`)] as const)
    .filter(([key, alias]) => key !== alias);
  return z.preprocess((input) => {
    if (typeof input !== 'object' || input === null) return input;
    const given = aliases.filter(([, alias]) => alias in input);
    return given.length === 0
      ? input
      : { ...Object.fromEntries(given.map(([key, alias]) => [key, Reflect.get(input, alias)])), ...input };
  }, z.object(shape));
}

const label = optional(z.string().max(1024));
const base64 = base64Schema.nullish();

/** Each dialect tags a part differently, but its content says what it is. */
const part = fields({
  text: z.string().nullish(),
  data: z.unknown().optional(),
  raw: base64,
  url: optional(url),
  filename: label,
  mediaType: label,
  metadata,
  file: fields({ bytes: base64, uri: optional(url), name: label, mimeType: label }).nullish(),
}).transform(({ text, data, file, ...flat }, context): GivenPart => {
  // Taking one would drop the other without a word.
  if ([text, flat.raw, flat.url, file?.bytes, file?.uri].filter(Boolean).length + Number(data != null) > 1)
    context.addIssue({ code: 'custom', message: 'expected one content. Give each a part of its own' });
  if (text) return { text };
  if (data != null) return { data };
  const labels = { name: flat.filename ?? file?.name, media_type: (flat.mediaType ?? file?.mimeType)?.toLowerCase() };
  const url = flat.url ?? file?.uri;
  if (url !== undefined) return { file: { ...labels, url } };
  // Some clients fill in every field, so an empty one counts only when no other has content.
  if (flat.raw != null || file?.bytes != null) return { file: { ...labels, bytes: flat.raw || file?.bytes || '' } };
  if (text === '') return { text };
  // In 1.0 data is any JSON value, null too.
  if (data === undefined || text === null)
    context.addIssue({ code: 'custom', message: "expected text, data, or a file's bytes or URL" });
  return { data };
});
export const parts = z.array(part).min(1);

/** A send since 0.3. The dialects differ in how they spell its message's role and its configuration. */
export const sendWith = (
  role: z.ZodType,
  configuration: z.ZodType<Pick<Send, 'wait' | 'historyLength' | 'push'>>,
): z.ZodType<Send> =>
  compiled(
    z
      .object({
        message: fields({
          parts,
          messageId: callerId,
          role,
          taskId: optionalId,
          contextId: optionalId,
          metadata,
          extensions: strings,
          referenceTaskIds: strings,
        }),
        metadata,
        configuration: configuration.nullish(),
      })
      .transform(({ message: { parts, messageId, taskId, contextId }, configuration }) => ({
        ...{ parts, messageId, taskId, context: contextId },
        ...(configuration ?? { wait: true, push: undefined }),
      })),
  );

/** Any file can reach an agent, but the agent needs a name or a registered type to tell what it is. */
export function checkRecognisable({ name, media_type }: FileLabel): void {
  if (name !== undefined || !media_type?.startsWith('application/x-')) return;
  throw new RpcError('CONTENT_TYPE_NOT_SUPPORTED', `${media_type} is not a registered type. Give the file a name.`);
}

const headerValue = optional(z.string().regex(/^[ -~]{1,8192}$/, 'expected printable ASCII'));
const scheme = z.string().regex(/^[\w.+-]{1,64}$/, 'expected the name of an HTTP authentication scheme');

/** 1.0 names one scheme, and the older dialects a list. */
export const pushFields = {
  id: optionalId,
  url,
  token: headerValue,
  authentication: z
    .object({ scheme: optional(scheme), schemes: z.array(scheme).max(16).nullish(), credentials: headerValue })
    .transform(({ scheme, schemes, credentials }) => ({ schemes: scheme ? [scheme] : (schemes ?? []), credentials }))
    .nullish(),
};
export const pushConfig = z.object(pushFields);
export type PushConfig = z.infer<typeof pushConfig>;
