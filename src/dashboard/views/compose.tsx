import type { ComponentChildren, VNode } from 'preact';
import { useLayoutEffect, useRef } from 'preact/hooks';
import { PERMISSION_MODES } from '../../config/modes.ts';
import type { Overview } from '../../doors/operator/overview.ts';
import type { RunRequest } from '../../doors/operator/task-routes.ts';
import type { TaskView } from '../../tasks/view.ts';
import { post } from '../api.ts';
import { useAction, useLoaded } from '../live.ts';
import { isOpen } from '../words.ts';
import { Empty, Trouble } from './pieces.tsx';

interface Composing {
  label: string;
  submit: string;
  focused?: boolean;
  request(field: (name: string) => string): Omit<RunRequest, 'prompt'>;
  children?: ComponentChildren;
}

function Composer({ label, submit, focused, request, children }: Composing): VNode {
  const { run, busy, error } = useAction();
  const prompt = useRef<HTMLTextAreaElement>(null);
  useLayoutEffect(() => {
    if (focused) prompt.current?.focus();
  }, []);
  async function send(form: FormData): Promise<void> {
    const field = (name: string): string => String(form.get(name) ?? '');
    const body: RunRequest = { ...request(field), prompt: field('prompt'), client: 'dashboard' };
    location.hash = `#/tasks/${(await post<TaskView>('/api/tasks', body)).id}`;
  }
  return (
    <form
      class="card composer"
      onSubmit={(event) => {
        event.preventDefault();
        run(() => send(new FormData(event.currentTarget)));
      }}
      onKeyDown={({ key, ctrlKey, metaKey, currentTarget }) => {
        if (key === 'Enter' && (ctrlKey || metaKey)) currentTarget.requestSubmit();
      }}
    >
      <label>
        {label}
        <textarea ref={prompt} name="prompt" rows={focused ? 7 : 2} required />
      </label>
      {children}
      <Trouble message={error} />
      <div class="actions">
        <button type="submit" class="primary" aria-disabled={busy}>
          {submit}
        </button>
        <span class="keys quiet">
          <kbd>Ctrl</kbd> <kbd>Enter</kbd>
        </span>
      </div>
    </form>
  );
}

export function FollowUp({ task, inherited }: { task: TaskView; inherited: Pick<RunRequest, 'permissions'> }): VNode {
  const request: Composing['request'] = (field) => ({
    address: `${task.agent}@${task.node}`,
    continue: task.id,
    workspace: task.workspace ?? false,
    ...inherited,
    now: field('now') !== '',
  });
  return (
    <Composer label="Follow up" submit="Send" request={request}>
      {isOpen(task.state) && (
        <label class="check">
          <input type="checkbox" name="now" /> Interrupt this turn, and keep its edits
        </label>
      )}
    </Composer>
  );
}

export function NewTask({ agents, address }: { agents: Overview['agents']; address: string | null }): VNode {
  const workspaces = useLoaded<string[]>('/api/workspaces').value ?? [];
  const names = agents.map(({ name }) => name);
  const onSeveral = [...new Set(names.filter((name, place) => names.indexOf(name) !== place))];
  const options = [
    ...onSeveral.map((name) => [name, `${name}, on any machine`]),
    ...agents.map((agent) => [agent.address, agent.healthy ? agent.address : `${agent.address} (down)`]),
  ];
  const request: Composing['request'] = (field) => ({
    address: field('address'),
    workspace: field('workspace').trim() || false,
    permissions: field('permissions') || undefined,
  });
  if (agents.length === 0) {
    return (
      <div class="card">
        <Empty icon="machine" title="No agents to ask">
          Install one on this machine, or <a href="#/">invite a machine</a> that has one.
        </Empty>
      </div>
    );
  }
  return (
    <>
      <h1>New task</h1>
      <Composer label="What should the agent do?" submit="Start" focused request={request}>
        <div class="fields">
          <label>
            Agent
            <select name="address">
              {options.map(([value, label]) => (
                <option key={value} value={value} ref={value === address ? preselect : undefined}>
                  {label}
                </option>
              ))}
            </select>
          </label>
          <label>
            Project folder
            <input name="workspace" list="workspaces" placeholder="None, or a full path" autocapitalize="none" />
          </label>
          <label>
            Permissions
            <select name="permissions">
              <option value="">The agent's own</option>
              {PERMISSION_MODES.map((mode) => (
                <option>{mode}</option>
              ))}
            </select>
          </label>
        </div>
        <datalist id="workspaces">
          {workspaces.map((path) => (
            <option value={path} />
          ))}
        </datalist>
        <p class="quiet">The agent works on a copy of the folder. Its changes wait here until you apply them.</p>
      </Composer>
    </>
  );
}

/** Once only. A `selected` attribute would undo the person's own choice at each redraw. */
function preselect(option: HTMLOptionElement | null): void {
  if (option) option.selected = true;
}
