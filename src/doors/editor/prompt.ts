// An editor's prompt as text that makes sense on another machine, where the project has another path.
import { basename, relative } from 'node:path';
import { unescape as decodePath } from 'node:querystring';
import type { ContentBlock } from '@agentclientprotocol/sdk';
import type { Attachment } from '../../tasks/attachment.ts';
import { wordsFor } from '../only-files.ts';
import { fenced } from './markdown.ts';

export interface Prompt {
  text: string;
  files: Attachment[];
  /** What the person attached that the agent will not get. */
  leftOut: string[];
}

/** Replaces `from` wherever it is a whole path or the start of one. The slash keeps a full stop from making `..`. */
export function repath(text: string, from: string, to: string): string {
  const directory = RegExp.escape(from.replace(/\/+$/, ''));
  if (!directory) return text;
  const letter = '\\p{L}\\p{M}\\p{N}_';
  const isLonger = `[${letter}-]|[.+@~#][${letter}]`;
  const path = new RegExp(`(?<![${letter}./~-])(?:file://)?${directory}(?:/|(?!${isLonger}))`, 'gu');
  return text.replace(path, () => `${to}/`);
}

/** A file's path from `directory`, with the lines that the URI selects. Undefined for anything else. */
function projectPath(uri: string, directory: string): string | undefined {
  const url = URL.parse(uri);
  if (url?.protocol !== 'file:' || url.host) return undefined;
  const path = relative(directory, decodePath(url.pathname));
  return path.split('/')[0] === '..' ? undefined : `./${path}${url.hash}`;
}

export function promptOf(blocks: ContentBlock[], directory: string): Prompt {
  const [excerpts, files, leftOut]: [string[], Attachment[], string[]] = [[], [], []];
  const leaveOut = (name: string): string => {
    leftOut.push(name);
    return `[${name}, which was not sent]`;
  };
  const inline = (block: ContentBlock): string => {
    switch (block.type) {
      case 'text':
        return repath(block.text, directory, '.');
      case 'resource_link':
        return projectPath(block.uri, directory) ?? (/^https?:/.test(block.uri) ? block.uri : leaveOut(block.uri));
      case 'resource': {
        const { resource } = block;
        const path = projectPath(resource.uri, directory);
        if ('text' in resource) {
          excerpts.push(`${path ?? resource.uri}, as it is in the editor:\n${fenced(resource.text)}`);
          return path ?? resource.uri;
        }
        const name = basename(decodePath(resource.uri));
        files.push({ name, media_type: resource.mimeType ?? undefined, bytes: resource.blob });
        return path ?? name;
      }
      default:
        files.push({ media_type: block.mimeType, bytes: block.data });
        return '';
    }
  };
  // A mention is a block of its own in the middle of a sentence, and not every editor puts spaces around it.
  const sentence = blocks
    .map(inline)
    .filter(Boolean)
    .map((piece, at, all) => (/^\S/.test(piece) && /\S/.test(all[at - 1]?.slice(-1) ?? '') ? ` ${piece}` : piece))
    .join('');
  return { text: [wordsFor(sentence, files), ...excerpts].join('\n\n'), files, leftOut };
}
