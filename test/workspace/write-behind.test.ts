import { open } from 'node:fs/promises';
import { join } from 'node:path';
import { Store } from '../../src/workspace/store.ts';
import { defer, tempDir, test, until } from '../support/suite.ts';

test('a pack goes to disk while git is still writing it', async () => {
  const store = new Store(join(tempDir(), 'store'), 40);
  const any = await open(import.meta.filename);
  const handles = Object.getPrototypeOf(any);
  await any.close();
  const [{ sync }, synced] = [handles, []];
  handles.sync = async function () {
    synced.push((await this.stat()).size);
    return sync.call(this);
  };
  defer(() => Object.assign(handles, { sync }));
  await store.use(async () => {
    const { child } = store.git.start(['index-pack', '--stdin']);
    // The header of a pack of two objects, then the first: an empty blob. Git waits for the second.
    const start = Buffer.from('5041434b000000020000000230789c030000000001', 'hex');
    child.stdin.write(start);
    defer(() => child.kill());
    await until('a sync of the draft', () => synced.includes(start.length));
  });
});

test.run();
