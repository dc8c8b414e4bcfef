import { spawn } from 'node:child_process';
import { renderUnicodeCompact } from 'uqr';
import { MeshError } from '../../base/errors.ts';
import type { SignInLinks } from '../../doors/operator/page-routes.ts';
import type { Invocation } from '../command.ts';
import { print, say } from '../terminal.ts';
import { startDetached, type UpOptions } from './up.ts';

function launchBrowser(url: string): void {
  const { BROWSER, DISPLAY, WAYLAND_DISPLAY } = process.env;
  // With no display, xdg-open would start a text browser, which cannot run the page.
  const opener = BROWSER || (process.platform === 'darwin' ? 'open' : (DISPLAY || WAYLAND_DISPLAY) && 'xdg-open');
  if (!opener) {
    const { port, host } = new URL(url);
    say(`From another machine, first forward the port: ssh -L ${port}:${host} THIS_MACHINE`);
    return;
  }
  spawn(opener, [url], { stdio: 'ignore', detached: true })
    .on('error', () => say(`${opener} could not be started. Open the link yourself.`))
    .unref();
}

export async function open(invocation: Invocation<UpOptions & { qr?: boolean; signOut?: boolean }>): Promise<void> {
  const { client, options, show } = invocation;
  if (!(await client.isUp())) await startDetached(invocation);
  if (options.signOut) {
    await client.post('/api/sign-out-all');
    return show({ signed_out: true }, () => print('Every browser is signed out.'));
  }
  const links = await client.post<SignInLinks>('/api/sign-in-codes');
  const url = options.qr ? links.public_urls[0] : links.url;
  if (!url) {
    const fix = 'Set server.public_origins to the https address where it reaches this node, and restart the node';
    throw new MeshError('bad_config', `A phone cannot reach the dashboard yet. ${fix}.`);
  }
  show({ url, expires_at: links.expires_at }, () => {
    if (options.qr) say(renderUnicodeCompact(url, { border: 2 }));
    say('This link signs one browser in, within 2 minutes:');
    print(url);
    if (!options.qr) launchBrowser(links.launch_url);
  });
}
