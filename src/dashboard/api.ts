// The operator API, as a signed-in browser sees it.
import { type Failure, MeshError } from '../base/errors.ts';

// Storage belongs to one origin, port included. A cookie would also go to every dev server on this host.
const KEY = 'a2a-mesh sign-in';

export const isSignedIn = (): boolean => localStorage.getItem(KEY) !== null;

/** Other tabs hear of the change by the same event. */
function keep(token: string | null): void {
  if (token === null) localStorage.removeItem(KEY);
  else localStorage.setItem(KEY, token);
  dispatchEvent(new Event('storage'));
}

interface Sending {
  body?: object;
  signal?: AbortSignal;
  bearer?: string;
}

export async function open(path: string, { body, signal, bearer }: Sending = {}): Promise<Response> {
  const token = bearer ?? localStorage.getItem(KEY);
  const response = await fetch(path, {
    method: body ? 'POST' : 'GET',
    headers: { authorization: `Bearer ${token}`, 'content-type': 'application/json' },
    body: body && JSON.stringify(body),
    cache: 'no-store',
    signal,
  }).catch(() => {
    throw new MeshError('node_down', 'The node does not answer.');
  });
  if (response.ok) return response;
  const { error }: { error: Failure } = await response.json().catch(() => {
    throw new MeshError('node_down', `Something between here and the node answered ${response.status}.`);
  });
  const isRefused = error.code === 'unauthorized' || (path === '/api/feed' && error.code === 'rate_limited');
  if (isRefused && token === localStorage.getItem(KEY)) keep(null);
  throw new MeshError(error.code, error.message);
}

export async function get<T>(path: string, signal?: AbortSignal): Promise<T> {
  return (await open(path, { signal })).json();
}

export async function post<T>(path: string, body: object = {}): Promise<T> {
  return (await open(path, { body })).json();
}

export async function* textOf(path: string, signal: AbortSignal): AsyncGenerator<string> {
  const reader = (await open(path, { signal })).body?.pipeThrough(new TextDecoderStream()).getReader();
  try {
    for (let piece = await reader?.read(); piece?.value !== undefined; piece = await reader?.read()) yield piece.value;
  } finally {
    await reader?.cancel();
  }
}

export async function* linesOf<T>(path: string, signal: AbortSignal): AsyncGenerator<T> {
  let partial = '';
  for await (const text of textOf(path, signal)) {
    const [first, ...rest] = text.split('\n');
    const lines = [partial + first, ...rest];
    partial = lines.pop() ?? '';
    for (const line of lines) yield JSON.parse(line);
  }
}

export async function signIn(code: string): Promise<void> {
  keep((await (await open('/api/sign-in', { body: {}, bearer: code })).json()).token);
}

export async function signOut(): Promise<void> {
  await post('/api/sign-out').finally(() => keep(null));
}
