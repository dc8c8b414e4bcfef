import type { VNode } from 'preact';
import { useEffect, useRef } from 'preact/hooks';
import type { Overview } from '../../doors/operator/overview.ts';
import { signOut } from '../api.ts';
import { Revision, useAction, useOverview } from '../live.ts';
import { plural } from '../words.ts';
import { Audit } from './audit.tsx';
import { NewTask } from './compose.tsx';
import { Heartbeats } from './heartbeats.tsx';
import { Home } from './home.tsx';
import { Button, Icon, Trouble } from './pieces.tsx';
import { TaskPage } from './task.tsx';
import { Tasks } from './tasks.tsx';

const TABS = [
  ['', 'mesh', 'Mesh'],
  ['tasks', 'tasks', 'Tasks'],
  ['heartbeats', 'heartbeats', 'Heartbeats'],
  ['audit', 'audit', 'Audit'],
] as const;

function viewAt(path: string, query: URLSearchParams, overview: Overview): VNode {
  const id = /^tasks\/([\w-]+)$/.exec(path)?.[1];
  if (id) return <TaskPage key={id} id={id} />;
  if (path === 'tasks') return <Tasks query={query} />;
  if (path === 'new') return <NewTask agents={overview.agents} address={query.get('to')} />;
  if (path === 'heartbeats') return <Heartbeats />;
  return path === 'audit' ? <Audit /> : <Home overview={overview} />;
}

function onKey(event: KeyboardEvent): void {
  const isTyping = event.target instanceof Element && event.target.matches('input, textarea, select');
  if (isTyping || event.ctrlKey || event.metaKey || event.altKey || !['n', '/'].includes(event.key)) return;
  event.preventDefault();
  const search = document.querySelector<HTMLElement>('[type=search]');
  if (event.key === 'n') location.hash = '#/new';
  else if (search) search.focus();
  else location.hash = '#/tasks?q=';
}

export function Shell({ hash }: { hash: string }): VNode {
  const { overview, lost } = useOverview();
  const [path = '', search] = hash.slice(2).split('?');
  const [main, leaving] = [useRef<HTMLElement>(null), useAction()];
  const [name, waiting] = [overview?.nodes[0]?.name, overview?.approvals.length ?? 0];
  document.title = `${waiting > 0 ? `(${waiting}) ` : ''}${name ? `${name} · ` : ''}a2a-mesh`;
  useEffect(() => {
    addEventListener('keydown', onKey);
    return () => removeEventListener('keydown', onKey);
  }, []);
  useEffect(() => {
    scrollTo(0, 0);
    if (!main.current?.contains(document.activeElement)) main.current?.focus({ preventScroll: true });
  }, [path]);

  return (
    <>
      <header class="bar">
        <a class="brand" href="#/">
          <img src="/icon.svg" alt="" width="26" height="26" />
          <span>{name ?? 'a2a-mesh'}</span>
        </a>
        <nav>
          {TABS.map(([place, icon, label]) => (
            <a href={`#/${place}`} aria-current={path.split('/')[0] === place ? 'page' : undefined}>
              <Icon name={icon} />
              {label}
              {place === 'tasks' && overview?.open_tasks ? <span class="count">{overview.open_tasks}</span> : null}
            </a>
          ))}
        </nav>
        {waiting > 0 && (
          <a class="chip warn" href="#/" aria-live="polite">
            {plural(waiting, 'approval')}
          </a>
        )}
        <a class="button primary" href="#/new" aria-keyshortcuts="n">
          <Icon name="plus" />
          New task
        </a>
      </header>
      <div class="lost">
        <Trouble message={lost && `${lost} This page reconnects by itself. If it is stopped: \`a2a-mesh up -d\``} />
      </div>
      <main ref={main} tabIndex={-1} class={lost ? 'stale' : undefined}>
        {overview && (
          <Revision.Provider value={overview.revision}>
            {viewAt(path, new URLSearchParams(search), overview)}
          </Revision.Provider>
        )}
      </main>
      <footer>
        a2a-mesh {overview?.nodes[0]?.version}
        <span class="keys">
          <kbd>n</kbd> new task <kbd>/</kbd> search
        </span>
        <Button kind="link" onClick={() => leaving.run(signOut)}>
          Sign out
        </Button>
      </footer>
    </>
  );
}
