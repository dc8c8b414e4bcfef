// What a chat request asks for. Clients send sampling settings and tools unasked, so what an agent cannot use is ignored.
import { z } from 'zod';
import { MeshError } from '../../base/errors.ts';
import { parse } from '../../base/parse.ts';

const part = z.object({ type: z.string(), text: z.string().optional(), refusal: z.string().optional() });

const message = z.object({
  role: z.enum(['system', 'developer', 'user', 'assistant', 'tool', 'function']),
  content: z.union([z.string().transform((text) => [part.parse({ type: 'text', text })]), z.array(part)]).nullish(),
  tool_calls: z.array(z.unknown()).nullish(),
});

const optionalCall = z.enum(['auto', 'none'], "an agent uses its own tools and cannot be made to call the caller's");

const requestSchema = z.object({
  model: z.string(),
  messages: z.array(message).min(1),
  stream: z.boolean().nullish(),
  stream_options: z.object({ include_usage: z.boolean().nullish() }).nullish(),
  n: z.literal(1, 'an agent gives one reply. Send a request for each').nullish(),
  tool_choice: optionalCall.nullish(),
  function_call: optionalCall.nullish(),
  response_format: z.object({ type: z.string(), json_schema: z.object({ schema: z.unknown() }).optional() }).nullish(),
});

export interface Message {
  role: string;
  text: string;
}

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

type WireMessage = z.infer<typeof message>;

function flatten({ role, content, tool_calls }: WireMessage): Message {
  const texts = (content ?? []).map(({ type, text, refusal }) => text ?? refusal ?? `[${type} left out]`);
  return { role, text: [...texts, ...(tool_calls ?? []).map((call) => JSON.stringify(call))].join('\n') };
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
  const unread = messages.slice(start);
  const media = unread.flatMap(({ content }) => content ?? []).find(({ text }) => text === undefined);
  if (media) throw new MeshError('bad_request', `messages: only text can be sent, not ${media.type.slice(0, 50)}.`);
  const news = unread.map(flatten);
  if (!news.some(({ text }) => text.trim())) {
    throw new MeshError('bad_request', 'messages: there is nothing to answer. End with a message from the user.');
  }
  return {
    model,
    history: messages.slice(0, start).map(flatten),
    news,
    format: formatOf(request),
    stream: Boolean(request.stream),
    includeUsage: Boolean(request.stream_options?.include_usage),
  };
}
