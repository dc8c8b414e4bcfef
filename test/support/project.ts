import { execFileSync } from 'node:child_process';
import { existsSync, mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { tempDir } from './suite.ts';

/** A user's git repository with `files` committed. */
export function makeProject(files, name = 'app') {
  const cwd = join(tempDir(), name);
  mkdirSync(cwd);
  const env = { PATH: process.env.PATH, GIT_CONFIG_NOSYSTEM: '1' };
  const project = {
    cwd,
    git: (...args) => execFileSync('git', args, { cwd, env, encoding: 'utf8', stdio: 'pipe' }),
    read: (path) => (existsSync(join(cwd, path)) ? readFileSync(join(cwd, path), 'utf8') : undefined),
    write(path, text) {
      mkdirSync(dirname(join(cwd, path)), { recursive: true });
      writeFileSync(join(cwd, path), text);
    },
  };
  project.git('init', '-b', 'main');
  // A commit of many files would start one in the background.
  project.git('config', 'gc.auto', '0');
  project.git('config', 'user.name', 'Test');
  project.git('config', 'user.email', 'test@example.invalid');
  for (const [path, text] of Object.entries(files)) project.write(path, text);
  project.git('add', '.');
  project.git('commit', '-m', 'First');
  return project;
}
