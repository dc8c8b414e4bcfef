// One message of a chat, as its text and its files.
import * as z from 'zod';
import { base64Schema, type GivenFile } from '../../tasks/attachment.ts';
import { wordsFor } from '../only-files.ts';

export interface Message {
  role: string;
  text: string;
  files: GivenFile[];
}

const BASE64_URL = /^data:([^;,]*)(?:;[^,]*)?;base64,/i;

/** Base64, bare or in a data URL. */
const inlineFile = z
  .string('this node stores no uploads. Send the data')
  .transform((data) => {
    const [head = '', media_type] = BASE64_URL.exec(data) ?? [];
    return { media_type: media_type?.toLowerCase() || undefined, bytes: data.slice(head.length) };
  })
  .pipe(z.object({ media_type: z.string().or(z.undefined()), bytes: base64Schema }));

const webImage = z.url({ protocol: /^https?$/ }).transform((url) => ({ url }));
const image = z.union([webImage, inlineFile], 'expected an http(s) URL, or a data URL with base64');

const partSchema = z.discriminatedUnion('type', [
  z.object({ type: z.literal('text'), text: z.string() }),
  z.object({ type: z.literal('refusal'), refusal: z.string() }),
  z.object({ type: z.literal('image_url'), image_url: z.object({ url: image }) }),
  z.object({ type: z.literal('input_audio'), input_audio: z.object({ data: base64Schema, format: z.string() }) }),
  z.object({ type: z.literal('file'), file: z.object({ file_data: inlineFile, filename: z.string().nullish() }) }),
]);

function contentOf(part: z.infer<typeof partSchema>): string | GivenFile {
  switch (part.type) {
    case 'text':
      return part.text;
    case 'refusal':
      return part.refusal;
    case 'image_url':
      return part.image_url.url;
    case 'input_audio':
      return { media_type: `audio/${part.input_audio.format}`, bytes: part.input_audio.data };
    case 'file':
      return { name: part.file.filename ?? undefined, ...part.file.file_data };
  }
}

export const messageSchema = z
  .object({
    role: z.enum(['system', 'developer', 'user', 'assistant', 'tool', 'function']),
    content: z
      .preprocess((text) => (typeof text === 'string' ? [{ type: 'text', text }] : text), z.array(partSchema))
      .nullish(),
    tool_calls: z.array(z.unknown()).nullish(),
  })
  .transform(({ role, content, tool_calls }): Message => {
    const pieces = [...(content ?? []).map(contentOf), ...(tool_calls ?? []).map((call) => JSON.stringify(call))];
    const files = pieces.filter((piece) => typeof piece !== 'string');
    const text = pieces.filter((piece) => typeof piece === 'string').join('\n');
    return { role, text: wordsFor(text, files), files };
  });
