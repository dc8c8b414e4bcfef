import type { Redirection } from 'unbash';
import { UNKNOWN } from '../action.ts';
import type { Commands } from './commands.ts';
import { expandText, expandWord, type Surroundings } from './expansion.ts';
import { UNREADABLE } from './risks.ts';

/** Runs `work` with the here-document, if that is its input, and records the files that are opened for it. */
export function redirecting<T>(
  redirects: readonly Redirection[],
  around: Surroundings,
  commands: Commands,
  work: (input: string | undefined) => T,
): T {
  let input: string | undefined;
  const outputs: string[] = [];
  for (const redirect of redirects) {
    const isInput =
      redirect.operator.startsWith('<') &&
      (!redirect.descriptor || (redirect.descriptor.type === 'FileDescriptor' && redirect.descriptor.value === 0));
    if (redirect.descriptor?.type === 'FileDescriptorVariable') commands.risk(UNREADABLE);
    if (redirect.type !== 'Redirect') {
      const text = redirect.type === 'HereDoc' ? redirect.body : redirect.target;
      if (isInput) input = text && expandText(text, around);
      continue;
    }
    if (isInput) input = undefined;
    for (const path of redirect.target ? expandWord(redirect.target, around) : [UNKNOWN]) {
      if (redirect.operator.endsWith('&') && /^(\d+-?|-)$/.test(path)) continue;
      if (redirect.operator.includes('>')) outputs.push(path);
      commands.use(redirect.operator.includes('>') ? 'edit' : 'read', path, around.state);
    }
  }
  const result = work(input);
  for (const path of outputs) commands.noteDownload(path);
  return result;
}
