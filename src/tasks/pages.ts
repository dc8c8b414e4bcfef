import type { Database } from '../store/database.ts';
import type { Entry } from './event.ts';

// A page bounds what one reader holds in memory, and the size of one message on a link.
const PAGE_CHARS = 1 << 17;
const ROWS_AT_ONCE = 8;

/** The stored events of the task in `row`, after number `after` and up to `last`. */
export function readPage(database: Database, row: number, after: number, last: number): Entry[] {
  const page: Entry[] = [];
  let chars = 0;
  while (chars < PAGE_CHARS) {
    const rows = database.all<{ body: string }>(
      'SELECT body FROM events WHERE task = ? AND seq > ? AND seq <= ? ORDER BY seq LIMIT ?',
      row,
      after + page.length,
      last,
      ROWS_AT_ONCE,
    );
    for (const { body } of rows) {
      chars += body.length;
      page.push(JSON.parse(body));
      if (chars >= PAGE_CHARS) break;
    }
    if (rows.length < ROWS_AT_ONCE) break;
  }
  return page;
}
