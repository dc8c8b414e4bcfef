import type { VNode } from 'preact';
import { useState } from 'preact/hooks';
import type { ApplyRequest } from '../../doors/operator/task-routes.ts';
import type { TaskView } from '../../tasks/view.ts';
import { post } from '../api.ts';
import { useAction } from '../live.ts';
import { plural } from '../words.ts';
import { Diff, Stat } from './diff.tsx';
import { Button, Card, Trouble } from './pieces.tsx';
import { ChangesChip } from './tasks.tsx';

export function Changes({ task, changes }: { task: TaskView; changes: NonNullable<TaskView['changes']> }): VNode {
  const { run, busy, error } = useAction();
  const [outcome, setOutcome] = useState<string>();
  const { status, files } = changes;
  const [short, path] = [task.id.slice(0, 8), `/api/tasks/${task.id}`];
  const sum = (side: 'insertions' | 'deletions'): number => files.reduce((all, file) => all + (file[side] ?? 0), 0);

  async function apply(request: ApplyRequest): Promise<void> {
    if (request.discard && !confirm('Drop these changes? They cannot be applied afterwards.')) return;
    const { marked } = await post<{ marked: string[] }>(`${path}/apply`, { ...request, reviewed: true });
    if (marked.length > 0) setOutcome(`Settle these conflicts by hand: ${marked.join(', ')}`);
    if (request.branch) setOutcome(`Wrote the branch \`${request.branch}\`. Your tree is as it was.`);
  }
  const button = (label: string, work: () => Promise<unknown>, kind?: string): VNode => (
    <Button kind={kind} busy={busy} onClick={() => run(work)}>
      {label}
    </Button>
  );
  const undo = (): Promise<void> => post(`${path}/undo`).then(() => setOutcome(undefined));
  const isPending = status !== 'applied' && status !== 'discarded';

  return (
    <Card title="Changes" aside={<ChangesChip status={status} />}>
      <div class="actions summary">
        <span>
          {plural(files.length, 'file')} <Stat added={sum('insertions')} removed={sum('deletions')} />
          {!task.parent && <span class="quiet"> in {task.workspace}</span>}
        </span>
        {isPending && button('Apply', () => apply({}), 'primary')}
        {status === 'conflict' && button('Apply with markers', () => apply({ markers: true }))}
        {isPending && button('As a branch', () => apply({ branch: `mesh/${short}` }))}
        {isPending && button('Discard', () => apply({ discard: true }), 'danger')}
        {status === 'applied' && !task.parent && button('Undo', undo)}
      </div>
      <Trouble message={error} />
      <Trouble tone="plain" message={outcome} />
      <Trouble tone="warn" message={task.commits.dropped ? `Its commits were left out: ${task.commits.dropped}` : ''} />
      <Diff id={task.id} />
    </Card>
  );
}
