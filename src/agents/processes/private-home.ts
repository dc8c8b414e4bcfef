// The HOME of one agent in one project. It keeps the agent's state and package caches from one task to the next.
import {
  cpSync,
  existsSync,
  lstatSync,
  mkdirSync,
  readFileSync,
  readlinkSync,
  realpathSync,
  rmSync,
  symlinkSync,
} from 'node:fs';
import { join } from 'node:path';
import { messageOf } from '../../base/errors.ts';
import type { Log } from '../../base/log.ts';
import type { Preset } from '../../config/presets.ts';
import { URL_WITH_PASSWORD } from '../../policy/environment.ts';
import { atGuardedPath, ensureDirectory, replaceFile } from './guarded-directory.ts';
import { syncLogin } from './shared-login.ts';

const LOGIN_CHECK_MS = 1000;
/** These name the user's mirrors. They are copied without the lines that hold a credential or one of the user's paths. */
const TOOL_SETTINGS = ['.npmrc', '.config/pip/pip.conf', '.pip/pip.conf', '.config/uv/uv.toml', '.cargo/config.toml'];
const LEFT_OUT = /^[^=]*(auth|token|passw|secret|key|credential|cache|prefix|store-dir|target-dir)[^=]*=/i;
const PNPM_SETTINGS = process.platform === 'darwin' ? 'Library/Preferences/pnpm/rc' : '.config/pnpm/rc';
export const PNPM_STORE = '.pnpm-store';

export interface GitIdentity {
  name: string;
  email: string;
}

export class PrivateHome {
  readonly path: string;

  constructor(
    /** Holds the HOME and, beside it, what the node notes about it. */
    private readonly directory: string,
    private readonly userHome: string,
    private readonly preset: Preset | undefined,
    private readonly log: Log,
  ) {
    this.path = join(directory, 'home');
  }

  /**
   * Undoes what an agent did to its settings. Gives the user's files that the sandbox must show read-only; with no
   * sandbox to keep them so, the agent gets copies.
   */
  prepare(confined: boolean, identity: GitIdentity): string[] {
    mkdirSync(this.path, { recursive: true, mode: 0o700 });
    ensureDirectory(join(this.path, 'tmp'));
    // Only the identity: the user's own file may ask for a signing key or a credential helper that is out of reach.
    this.#write(
      '.gitconfig',
      `[user]\nname = ${JSON.stringify(identity.name)}\nemail = ${JSON.stringify(identity.email)}\n`,
    );
    for (const name of TOOL_SETTINGS.filter((each) => existsSync(join(this.userHome, each)))) {
      const lines = readFileSync(join(this.userHome, name), 'utf8').split('\n');
      this.#write(name, lines.filter((line) => !LEFT_OUT.test(line) && !URL_WITH_PASSWORD.test(line)).join('\n'));
    }
    // Before version 11, pnpm reads this and not its variable.
    this.#write(PNPM_SETTINGS, `store-dir=${join(this.path, PNPM_STORE)}\n`);
    for (const name of this.preset?.cleared ?? []) {
      atGuardedPath(this.path, name, (path) => rmSync(path, { recursive: true, force: true }));
    }
    for (const [name, text] of Object.entries(this.preset?.files ?? {})) this.#write(name, text);
    this.#syncLogins();
    return (this.preset?.settings ?? []).flatMap((name) => this.#show(name, confined));
  }

  /** Keeps the login in step with the user's, until the function that it returns is called. */
  shareLogin(): () => void {
    const timer = this.preset?.logins && setInterval(() => this.#syncLogins(), LOGIN_CHECK_MS).unref();
    return () => {
      clearInterval(timer);
      this.#syncLogins();
    };
  }

  #write(name: string, text: string): void {
    atGuardedPath(this.path, name, (path) => {
      if (lstatSync(path, { throwIfNoEntry: false })?.isDirectory()) rmSync(path, { recursive: true });
      replaceFile(path, text);
    });
  }

  #show(name: string, confined: boolean): string[] {
    const users = join(this.userHome, name);
    const shown = existsSync(users) ? [realpathSync(users)] : [];
    atGuardedPath(this.path, name, (path) => {
      const present = lstatSync(path, { throwIfNoEntry: false });
      // Another process of the same agent may be reading it.
      if (confined && present?.isSymbolicLink() && readlinkSync(path) === shown[0]) return;
      if (present) rmSync(path, { recursive: true });
      for (const real of shown) {
        if (confined) symlinkSync(real, path);
        // Without a filter, Node 26.1 copies the links inside as links, through which the agent would write.
        else cpSync(real, path, { recursive: true, dereference: true, filter: () => true });
      }
    });
    return shown;
  }

  #syncLogins(): void {
    for (const login of this.preset?.logins ?? []) {
      try {
        syncLogin(login, this.userHome, this.path, this.directory);
      } catch (error) {
        this.log.warn({ login }, `An agent's login could not be kept in step with yours: ${messageOf(error)}`);
      }
    }
  }
}
