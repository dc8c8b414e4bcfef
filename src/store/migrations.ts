/** The database's version is the number of these that it has run. Never edit one that has been released. */
export const MIGRATIONS: readonly string[] = [
  `CREATE TABLE tasks (
     row INTEGER PRIMARY KEY,
     id TEXT NOT NULL UNIQUE,
     context TEXT NOT NULL,
     alias TEXT,
     request_key TEXT,
     root TEXT,
     parent TEXT,
     origin TEXT NOT NULL,
     executor TEXT NOT NULL,
     created_at INTEGER NOT NULL,
     closed_at INTEGER,
     -- The door, if the task was asked for here; and once it is closed, its state and the time of its last event.
     door TEXT,
     state TEXT,
     changed_at INTEGER,
     spec TEXT NOT NULL,
     facts TEXT NOT NULL,
     progress TEXT
   ) STRICT;
   CREATE INDEX tasks_by_context ON tasks (context);
   CREATE INDEX tasks_by_alias ON tasks (alias) WHERE alias IS NOT NULL;
   CREATE INDEX tasks_by_request_key ON tasks (request_key) WHERE request_key IS NOT NULL;
   CREATE INDEX tasks_by_root ON tasks (root) WHERE root IS NOT NULL;
   CREATE INDEX tasks_by_parent ON tasks (parent) WHERE parent IS NOT NULL;
   CREATE INDEX tasks_by_change ON tasks (door, changed_at, row, state) WHERE door IS NOT NULL AND changed_at IS NOT NULL;
   CREATE INDEX tasks_by_closing ON tasks (closed_at);

   -- Number 0 holds the prompt and those below it the prompt's files, which keeps the task's row small.
   CREATE TABLE events (
     task INTEGER NOT NULL,
     seq INTEGER NOT NULL,
     body TEXT NOT NULL,
     PRIMARY KEY (task, seq)
   ) STRICT, WITHOUT ROWID;

   -- A webhook that has heard of its task's end has nothing in told.
   CREATE TABLE webhooks (
     task TEXT NOT NULL,
     id TEXT NOT NULL,
     format TEXT NOT NULL,
     sealed TEXT NOT NULL,
     told TEXT,
     PRIMARY KEY (task, id)
   ) STRICT, WITHOUT ROWID;
   CREATE INDEX webhooks_owed ON webhooks (told) WHERE told IS NOT NULL;

   CREATE TABLE audit (
     at INTEGER NOT NULL,
     task_id TEXT NOT NULL,
     agent TEXT NOT NULL,
     trust_level TEXT,
     asked_by TEXT NOT NULL,
     action TEXT NOT NULL,
     detail TEXT NOT NULL,
     outcome TEXT NOT NULL,
     decided_by TEXT NOT NULL,
     reason TEXT NOT NULL
   ) STRICT;

   -- A message that has been read keeps its row, which stops a repeated delivery.
   CREATE TABLE messages (id TEXT PRIMARY KEY, agent TEXT NOT NULL, sender TEXT NOT NULL, text TEXT NOT NULL, read_at INTEGER) STRICT;
   CREATE INDEX messages_unread ON messages (agent) WHERE read_at IS NULL;
   CREATE TABLE outgoing_messages (id TEXT PRIMARY KEY, node TEXT NOT NULL, letter TEXT NOT NULL) STRICT;
   CREATE TABLE heartbeats (agent TEXT PRIMARY KEY, books TEXT NOT NULL) STRICT;`,
  // Kept tasks whose cancel has yet to reach their executor.
  'CREATE TABLE releases (task TEXT PRIMARY KEY) STRICT;',
];
