// What a chat request asks for. Clients send sampling settings and tools unasked, so what an agent cannot use is ignored.
import * as z from 'zod';
import { MeshError } from '../../base/errors.ts';
import { parse } from '../../base/parse.ts';
import { type Message, messageSchema } from './message.ts';

const optionalCall = z.union(
  [z.enum(['auto', 'none']), z.object({ allowed_tools: z.object({ mode: z.literal('auto') }) })],
  "an agent uses its own tools and cannot be made to call the caller's",
);

const requestSchema = z.object({
  model: z.string(),
  messages: z.array(messageSchema).min(1),
  stream: z.boolean().nullish(),
  stream_options: z.object({ include_usage: z.boolean().nullish() }).nullish(),
  n: z.literal(1, 'an agent gives one reply. Send a request for each').nullish(),
  tool_choice: optionalCall.nullish(),
  function_call: optionalCall.nullish(),
  response_format: z
    .object({ type: z.string(), json_schema: z.object({ schema: z.unknown().optional() }).nullish() })
    .nullish(),
});

export interface Chat {
  model: string;
  /** Up to and including the last reply. */
  history: Message[];
  /** What has been said since. */
  news: Message[];
  /** How the reply should be written, in words. */
  format: string | undefined;
  stream: boolean;
  includeUsage: boolean;
}

function formatOf({ response_format: format }: z.infer<typeof requestSchema>): string | undefined {
  if (!format || format.type === 'text') return undefined;
  const schema = format.json_schema?.schema;
  return `Reply with one JSON object and nothing else.${schema ? ` It must fit this schema: ${JSON.stringify(schema)}` : ''}`;
}

export function readChat(body: unknown): Chat {
  const request = parse(requestSchema, body);
  const { model, messages } = request;
  const start = messages.map(({ role }) => role).lastIndexOf('assistant') + 1;
  const news = messages.slice(start);
  if (!news.some(({ text }) => text.trim())) {
    throw new MeshError('bad_request', 'messages: there is nothing to answer. End with a message from the user.');
  }
  return {
    model,
    history: messages.slice(0, start),
    news,
    format: formatOf(request),
    stream: Boolean(request.stream),
    includeUsage: Boolean(request.stream_options?.include_usage),
  };
}
