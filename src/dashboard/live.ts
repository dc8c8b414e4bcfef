// Hooks that keep what is on the page current.
import { createContext } from 'preact';
import { useContext, useEffect, useRef, useState } from 'preact/hooks';
import { messageOf } from '../base/errors.ts';
import type { Overview } from '../doors/operator/overview.ts';
import { get, linesOf } from './api.ts';

export const RETRY_MS = 1000;
const SILENCE_MS = 10_000;
// A search of a long history may take a while. Asking again waits this many times as long, to spare the node.
const REST_FACTOR = 10;

export const pause = (ms: number): Promise<void> => new Promise((resolve) => setTimeout(resolve, ms));

export const Revision = createContext('');

/** What `read` gives, again after each `event`. */
export function useWindowValue<T>(event: string, read: () => T): T {
  const [, setCount] = useState(0);
  useEffect(() => {
    const update = (): void => setCount((count) => count + 1);
    addEventListener(event, update);
    update();
    return () => removeEventListener(event, update);
  }, [event]);
  return read();
}

/** Runs `work` while the component is shown, and afresh when `key` changes. */
export function useWhileShown(key: string, work: (signal: AbortSignal) => Promise<void>): void {
  useEffect(() => {
    const stop = new AbortController();
    void work(stop.signal);
    return () => stop.abort();
  }, [key]);
}

export function useOverview(): { overview: Overview | undefined; lost: string | undefined } {
  const [overview, setOverview] = useState<Overview>();
  const [lost, setLost] = useState<string>();
  useWhileShown('feed', async (signal) => {
    while (!signal.aborted) {
      const attempt = new AbortController();
      const giveUpLater = (): number => window.setTimeout(() => attempt.abort(), SILENCE_MS);
      let timer = giveUpLater();
      try {
        for await (const changed of linesOf<Partial<Overview>>('/api/feed', attempt.signal)) {
          clearTimeout(timer);
          timer = giveUpLater();
          if (Object.keys(changed).length > 0) setOverview((before) => ({ ...before, ...changed }) as Overview);
          setLost(undefined);
          // A browser has six connections for all of a site's tabs, so a hidden one only looks in.
          if (document.hidden || signal.aborted) break;
        }
      } catch (error) {
        setLost(error instanceof TypeError || attempt.signal.aborted ? 'The node does not answer.' : messageOf(error));
      }
      clearTimeout(timer);
      await pause(RETRY_MS);
    }
  });
  return { overview, lost };
}

export interface Loaded<T> {
  value?: T;
  error?: string;
}

/** What `path` answers, asked again when the node has stored something. The last value stays while the next loads. */
export function useLoaded<T>(path: string): Loaded<T> {
  const [loaded, setLoaded] = useState<Loaded<T>>({});
  const revision = useRef('');
  revision.current = useContext(Revision);
  useWhileShown(path, async (signal) => {
    let seen: string | undefined;
    while (!signal.aborted) {
      const began = performance.now();
      if (seen !== revision.current && (seen === undefined || !document.hidden)) {
        seen = revision.current;
        const next = await get<T>(path, signal).then(
          (value) => () => ({ value }),
          (error) => {
            if (error.code === 'node_down') seen = undefined;
            return (before: Loaded<T>) => ({ ...before, error: messageOf(error) });
          },
        );
        if (!signal.aborted) setLoaded(next);
      }
      const rest = Math.min(5000, (performance.now() - began) * REST_FACTOR);
      await pause(seen === undefined ? RETRY_MS : Math.max(100, rest));
    }
  });
  return loaded;
}

export interface Action {
  busy: boolean;
  error: string | undefined;
  run(work: () => Promise<unknown>): void;
}

/** Something that a person asked for: one at a time, and a refusal is kept to be shown. */
export function useAction(): Action {
  const [state, setState] = useState<{ busy: boolean; error?: string }>({ busy: false });
  const run = (work: () => Promise<unknown>): void => {
    if (state.busy) return;
    setState({ busy: true });
    work().then(
      () => setState({ busy: false }),
      (error) => setState({ busy: false, error: messageOf(error) }),
    );
  };
  return { busy: state.busy, error: state.error, run };
}
