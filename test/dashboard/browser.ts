// Real Chromium, which can reach only loopback. A test fails if its page throws or breaks the content security policy.
import assert from 'node:assert/strict';
import { chromium } from 'playwright-core';
import { findProgram } from '../../src/config/program.ts';
import { defer, perFile } from '../support/suite.ts';

const executablePath = findProgram('chromium', process.env.PATH);
export const inBrowser = { needs: { chromium: executablePath } };

const FEATURES_OFF = [
  // Each window would load the address bar's pop-ups and a spare renderer, at most of a second of CPU.
  ...['WebUIOmniboxPopup', 'WebUIOmniboxAimPopup', 'SpareRendererForSitePerProcess'],
  // Chromium reads only the last such list, so this repeats Playwright's. These would use the network.
  ...[
    'MediaRouter',
    'OptimizationHints',
    'NetworkTimeServiceQuerying',
    'PreconnectToSearch',
    'AimEnabled',
    'LensOverlay',
  ],
  // These would get in the way of driving it.
  ...['HttpsUpgrades', 'HttpsFirstBalancedModeAutoEnable', 'PaintHolding', 'DestroyProfileOnBrowserClose'],
  ...['AvoidUnnecessaryBeforeUnloadCheckSync', 'AvoidCorsURLLoaderRestartOnRedirect', 'ThirdPartyStoragePartitioning'],
];
const args = [
  `--disable-features=${FEATURES_OFF}`,
  ...['--disable-gpu', '--disable-quic', '--disable-sync', '--no-proxy-server'],
  '--host-resolver-rules=MAP *.test 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1',
];

const sharedBrowser = perFile(async () => {
  const browser = await chromium.launch({ executablePath, args });
  defer(() => browser.close());
  return browser;
});

/** A page with storage and cookies of its own. */
export async function newPage(options = {}) {
  const context = await (await sharedBrowser()).newContext(options);
  const page = await context.newPage();
  const faults = [];
  page.setDefaultTimeout(20_000);
  page.on('pageerror', (error) => faults.push(error.message));
  page.on('console', (line) => /Content Security Policy|Trusted/.test(line.text()) && faults.push(line.text()));
  defer(async () => {
    await context.close();
    assert.deepEqual(faults, []);
  });
  return page;
}

/** A page that is signed in to `node`, at `place`. */
export async function dashboardOf(node, place = '', options = {}) {
  const page = await newPage(options);
  await page.goto((await node.api('/api/sign-in-codes', {})).launch_url);
  await page.getByRole('heading', { name: 'Machines' }).waitFor();
  await page.goto(`${node.url}/#/${place}`);
  return page;
}

export const sees = (scope, text) => scope.getByText(text).first().waitFor();
export const press = (scope, name) => scope.getByRole('button', { name, exact: true }).click();
export const card = (page, name) => page.getByRole('region', { name, exact: true });
