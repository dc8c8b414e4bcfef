// The dashboard's front door: its files, and the way from `a2a-mesh open` to a sign-in.
import { readFile } from 'node:fs/promises';
import { MeshError, messageOf } from '../../base/errors.ts';
import { bearerOf } from '../../net/gate.ts';
import type { Call, Route } from '../../net/router.ts';
import { checkSite, namesPublicOrigin } from '../../net/site.ts';
import { comesFromOwnUser } from '../../net/socket-owner.ts';
import { LIVES, SIGN_IN_ROUTE, type SignIns } from './sign-ins.ts';

export interface PageParts {
  signIns: SignIns;
  /** The directory that holds the built page. */
  pageFiles: URL;
  publicOrigins: readonly string[];
  loopbackOrigin(): string;
}

export interface SignInLinks {
  /** This and `public_urls` hold the same code, which works once. */
  url: string;
  public_urls: string[];
  /** For a browser's command line, which `ps` shows to everyone. On Linux it works only for the node's user. */
  launch_url: string;
  expires_at: string;
}

const FILES = [
  { path: '/', name: 'index.html', type: 'text/html' },
  { path: '/app.js', name: 'app.js', type: 'text/javascript' },
  { path: '/app.css', name: 'app.css', type: 'text/css' },
  { path: '/icon.svg', name: 'icon.svg', type: 'image/svg+xml' },
];

const HEADERS = {
  'content-security-policy': [
    ...['default-src', 'base-uri', 'form-action', 'frame-ancestors', 'trusted-types'].map((rule) => `${rule} 'none'`),
    ...['script-src', 'style-src', 'img-src', 'connect-src'].map((rule) => `${rule} 'self'`),
    // With no policy allowed either, no string can become markup.
    "require-trusted-types-for 'script'",
  ].join('; '),
  'cross-origin-opener-policy': 'same-origin',
  'cross-origin-resource-policy': 'same-origin',
  'x-content-type-options': 'nosniff',
  'cache-control': 'no-store',
};

export function pageRoutes({ signIns, pageFiles, publicOrigins, loopbackOrigin }: PageParts): Route[] {
  // Anyone may ask for these, so each is read once.
  const files = new Map<string, Promise<Buffer>>();
  const bytesOf = (name: string): Promise<Buffer> => {
    const reading = files.getOrInsertComputed(name, () => readFile(new URL(name, pageFiles)));
    return reading.catch((error) => {
      files.delete(name);
      throw new MeshError('not_found', `The dashboard is missing: ${messageOf(error)}. Install a2a-mesh again.`);
    });
  };
  const fileRoute = ({ path, name, type }: (typeof FILES)[number]): Route => ({
    method: 'GET',
    path,
    plane: 'public',
    async handle({ request, response }: Call): Promise<void> {
      checkSite(request, publicOrigins);
      const bytes = await bytesOf(name);
      response.writeHead(200, { ...HEADERS, 'content-type': `${type}; charset=utf-8` }).end(bytes);
    },
  });
  const links = (): SignInLinks => {
    const code = signIns.issueCode();
    // A browser never sends the fragment, so no proxy logs the code.
    const linkTo = (origin: string, secret = code): string => `${origin}/#code=${secret}`;
    const expires_at = new Date(Date.now() + LIVES.code).toISOString();
    return {
      url: linkTo(loopbackOrigin()),
      public_urls: publicOrigins.map((origin) => linkTo(origin)),
      launch_url: linkTo(loopbackOrigin(), process.platform === 'linux' ? signIns.issueCode(true) : code),
      expires_at,
    };
  };
  const swap = ({ request }: Call): object => {
    const code = bearerOf(request);
    if (signIns.isExposed(code) && (namesPublicOrigin(request, publicOrigins) || !comesFromOwnUser(request.socket))) {
      const cause = "This link works only in a browser that the node's own user runs";
      throw new MeshError('forbidden', `${cause}. Use the link that \`a2a-mesh open\` printed.`);
    }
    return { token: signIns.swap(code) };
  };

  const plane = 'operator';
  return [
    ...FILES.map(fileRoute),
    { method: 'POST', path: '/api/sign-in-codes', plane, handle: links },
    { method: 'POST', path: SIGN_IN_ROUTE, plane, handle: swap },
    { method: 'POST', path: '/api/sign-out', plane, handle: ({ request }) => signIns.end(bearerOf(request)) },
    { method: 'POST', path: '/api/sign-out-all', plane, handle: () => signIns.endAll() },
  ];
}
