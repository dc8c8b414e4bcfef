import type { Readable } from 'node:stream';

/** The whole lines in each chunk. Unlike readline, it takes only a line feed for the end of a line. */
export async function* linesOf(stream: Readable): AsyncGenerator<string[]> {
  let partial = '';
  for await (const chunk of stream.setEncoding('utf8')) {
    const lines = chunk.split('\n');
    lines[0] = partial + lines[0];
    partial = lines.pop();
    yield lines;
  }
}
