// A git may be killed at any time, as when memory runs out. That says nothing about what it was asked.
import assert from 'node:assert/strict';
import { existsSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { tempDir, test } from '../support/suite.ts';
import { COMMIT, contents, ends, INIT, read, repository, setEnvironment, sh, write } from './trip.ts';

/** Puts a git on the PATH that notes each command, and dies if it is the one that is named in `victim`. */
function mortalGit() {
  const bin = tempDir();
  write(bin, {
    git: `#!/bin/sh
      command=$(while case $1 in -c) shift ;; -*) ;; *) false ;; esac; do shift; done; echo "$1 $2")
      echo "$command" >> ${bin}/seen
      if IFS= read -r victim 2>/dev/null < ${bin}/victim && [ "$victim" = "$command" ]; then
        rm ${bin}/once 2>/dev/null && rm ${bin}/victim
        kill -KILL $$
      fi
      exec ${sh(bin, 'command -v git').trim()} "$@"`,
  });
  sh(bin, 'chmod +x git');
  setEnvironment({ PATH: `${bin}:${process.env.PATH}` });
  return {
    /** The commands that `step` runs. */
    async commandsOf(step) {
      write(bin, { seen: '' });
      await step();
      return [...new Set(read(bin, 'seen').trimEnd().split('\n'))].filter((command) => !command.startsWith('version'));
    },
    killing(command, step, { once = false } = {}) {
      write(bin, { victim: `${command}\n`, ...(once && { once: '' }) });
      return step().finally(() => rmSync(join(bin, 'victim'), { force: true }));
    },
  };
}

const KILLED = { code: 'git_failed', message: /ended by SIGKILL/ };

test('a result is not refused, nor are its commits dropped, because a git was killed', async () => {
  const git = mortalGit();
  const root = repository({ a: 'a\n' });
  write(root, { '.env': 'PASSWORD=open-sesame\n' });
  const { origin, executor, start } = ends();
  const { sent, received, slot } = await start(root, { include: ['.env'] });
  sh(slot.tree, `echo b >> a; ${COMMIT} agent; echo n > new; cp -r .git ../agents-git`);
  const tip = sh(slot.tree, 'git rev-parse HEAD').trim();
  const collect = () => {
    sh(slot.tree, 'rm -rf .git; cp -r ../agents-git .git');
    return executor.collect(received, slot);
  };
  const checking = await git.commandsOf(collect);
  assert.ok(checking.includes('index-pack --stdin'));
  for (const command of checking) await assert.rejects(git.killing(command, collect), KILLED, command);
  const result = await collect();
  assert.equal(result.tip, tip);

  let count = 0;
  async function receive() {
    const task = `again-${count++}`;
    await origin.share(sent, task);
    return origin.receive({ ...sent, task }, result, async (request) => executor.serve(received, result, request));
  }
  const receiving = await git.commandsOf(receive);
  assert.ok(receiving.includes('index-pack --stdin'));
  for (const command of receiving) {
    await assert.rejects(git.killing(command, receive), KILLED, command);
    assert.equal((await git.killing(command, receive, { once: true })).length, 2, command);
  }
});

test('an ignored file does not travel, nor a change to a hook apply itself, because a git was killed', async () => {
  const git = mortalGit();
  const root = repository({ '.gitignore': 'private\n', 'part/a': 'a', 'part/tools/pre-commit': '' });
  const part = join(root, 'part');
  sh(part, `git config core.hooksPath part/tools; touch private; mkdir nest; cd nest; ${INIT}; touch own`);
  sh(part, 'echo own > nest/.git/info/exclude');
  const send = () => ends().start(part, { explicit: '.' });
  const { origin } = ends();
  const snapshot = async () => origin.snapshot('task', await origin.locate(part, '.'), { include: [] });
  const asked = (await git.commandsOf(snapshot)).filter((command) => /^(check-ignore|config|ls-files)/.test(command));
  for (const command of asked) await assert.rejects(git.killing(command, snapshot), KILLED, command);

  const trip = await send();
  assert.deepEqual(Object.keys(contents(trip.tree)), ['a', 'tools/pre-commit']);
  write(trip.tree, { 'tools/post-commit': '' });
  await trip.finish();
  await assert.rejects(git.killing('rev-parse --git-path', trip.apply), KILLED);
  assert.equal(existsSync(join(part, 'tools/post-commit')), false);
});

test.run();
