import { MeshError } from '../../base/errors.ts';

/** Rejects when `parent` aborts or `ms` pass, and aborts the signal given to `work`. It never aborts afterwards. */
export async function withDeadline<T>(
  parent: AbortSignal,
  ms: number,
  work: (signal: AbortSignal) => Promise<T>,
): Promise<T> {
  parent.throwIfAborted();
  const controller = new AbortController();
  const { signal } = controller;
  const aborted = new Promise<never>((_, reject) => signal.addEventListener('abort', () => reject(signal.reason)));
  const follow = (): void => controller.abort(parent.reason);
  const timer = setTimeout(() => controller.abort(new MeshError('timeout', `no answer in ${ms / 1000} s`)), ms);
  parent.addEventListener('abort', follow);
  try {
    return await Promise.race([aborted, work(signal)]);
  } finally {
    clearTimeout(timer);
    parent.removeEventListener('abort', follow);
  }
}
