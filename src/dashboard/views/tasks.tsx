import type { VNode } from 'preact';
import { useEffect, useRef } from 'preact/hooks';
import type { Shown, TaskPage, TaskRow } from '../../doors/operator/task-search.ts';
import { useLoaded } from '../live.ts';
import { plural } from '../words.ts';
import { Choices, Empty, Mark, Trouble, When } from './pieces.tsx';

const FILTERS: [Shown, string][] = [
  ['all', 'All'],
  ['open', 'Under way'],
  ['review', 'To review'],
  ['failed', 'Failed'],
];

export function ChangesChip({ status }: { status: TaskRow['changes'] }): VNode | null {
  const tone = { waiting: 'busy', conflict: 'bad', applied: '', undone: '', discarded: '' };
  return status && <span class={`chip ${tone[status]}`}>{status === 'waiting' ? 'to review' : status}</span>;
}

export function TaskList({ tasks, current }: { tasks: TaskRow[]; current?: string }): VNode {
  return (
    <ul class="rows">
      {tasks.map(({ id, state, title, agent, node, project, parent, subtasks, changes, created_at }) => (
        <li key={id}>
          <a class="task" href={`#/tasks/${id}`} aria-current={id === current ? 'page' : undefined}>
            <Mark state={state} />
            <span class="what">
              <strong>{title}</strong>
              <span class="quiet">
                {[`${agent}@${node}`, project, parent && 'subtask', subtasks && plural(subtasks, 'subtask')]
                  .filter(Boolean)
                  .join(' · ')}
              </span>
            </span>
            <ChangesChip status={changes} />
            <When time={created_at} />
          </a>
        </li>
      ))}
    </ul>
  );
}

export function NoTasks(): VNode {
  return (
    <Empty icon="tasks" title="No tasks yet">
      <a href="#/new">Start one here</a>, or with <code>a2a-mesh run</code> in a project.
    </Empty>
  );
}

/** The search is in the address, so that going back from a task returns to it. */
export function Tasks({ query }: { query: URLSearchParams }): VNode {
  const [q, show] = [query.get('q') ?? '', query.get('show') ?? 'all'];
  const { value: page, error } = useLoaded<TaskPage>(`/api/search?${query}`);
  const box = useRef<HTMLInputElement>(null);
  useEffect(() => {
    if (query.get('q') === '') box.current?.focus();
  }, []);
  // While a person types, the address is a moment behind the box.
  useEffect(() => {
    if (box.current && box.current !== document.activeElement) box.current.value = q;
  }, [q]);
  const linkTo = (changed: Record<string, string>): string => `#/tasks?${new URLSearchParams({ q, show, ...changed })}`;
  const nothing =
    q || show !== 'all' || query.has('before') ? (
      <Empty icon="tasks" title="Nothing matches">
        Search looks at a prompt's first line, the agent, the machine, the project and the id.
      </Empty>
    ) : (
      <NoTasks />
    );
  return (
    <>
      <h1>Tasks</h1>
      <div class="tools">
        <input
          ref={box}
          type="search"
          aria-label="Search tasks"
          placeholder="Search prompts, agents and projects"
          maxLength={256}
          onInput={({ currentTarget }) => location.replace(linkTo({ q: currentTarget.value }))}
        />
        <Choices choices={FILTERS} chosen={show} choose={(next) => location.replace(linkTo({ show: next }))} />
      </div>
      <Trouble message={error} />
      {page && <div class="card">{page.tasks.length > 0 ? <TaskList tasks={page.tasks} /> : nothing}</div>}
      <div class="actions">
        {query.has('before') && (
          <a class="button" href={linkTo({})}>
            Newest
          </a>
        )}
        {page?.next && (
          <a class="button" href={linkTo({ before: String(page.next) })} onClick={() => scrollTo(0, 0)}>
            Older
          </a>
        )}
      </div>
    </>
  );
}
