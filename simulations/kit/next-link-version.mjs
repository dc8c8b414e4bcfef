// Loaded before the built package, this makes it a release with the next version of the link protocol.
import { register } from 'node:module';
import { isMainThread } from 'node:worker_threads';

if (isMainThread) register(import.meta.url);

export async function load(url, context, next) {
  const loaded = await next(url, context);
  if (loaded.format !== 'module') return loaded;
  return { ...loaded, source: String(loaded.source).replace(/LINK_VERSION\s*=/, '$& 1 + ') };
}
