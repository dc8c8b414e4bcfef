// The small parts that every view uses.
import type { ComponentChildren, VNode } from 'preact';
import { useEffect, useState } from 'preact/hooks';
import type { TaskState } from '../../tasks/progress.ts';
import { relative, STATE_WORDS } from '../words.ts';

const ICONS = {
  mesh:
    'M12 3a2.5 2.5 0 1 0 0 5 2.5 2.5 0 0 0 0-5M5 15.5a2.5 2.5 0 1 0 0 5 2.5 2.5 0 0 0 0-5' +
    'm14 0a2.5 2.5 0 1 0 0 5 2.5 2.5 0 0 0 0-5M10.7 7.8l-4.4 8m7-8 4.4 8M7.5 18h9',
  tasks: 'M9 6h11M9 12h11M9 18h11M4 6h.5M4 12h.5M4 18h.5',
  heartbeats: 'M3 12h4l2.5-7 5 14 2.5-7h4',
  audit: 'M12 3 5 6v5c0 5 3 8 7 10 4-2 7-5 7-10V6zm-3 9 2 2 4-4',
  machine: 'M4 5h16v11H4zm5 15h6m-3-4v4',
  plus: 'M12 5v14M5 12h14',
  completed: 'm5 12.5 4.5 4.5L19 7.5',
  failed: 'm7 7 10 10M17 7 7 17',
  rejected: 'M12 4a8 8 0 1 0 0 16 8 8 0 0 0 0-16M6.5 6.5l11 11',
  canceled: 'M7 12h10',
  submitted: 'M12 4a8 8 0 1 0 0 16 8 8 0 0 0 0-16m0 4v4l3 2',
  working: 'M12 4a8 8 0 1 1-8 8',
  'input-required': 'M12 5v9m0 4.5v.5',
};
export type IconName = keyof typeof ICONS;

export function Icon({ name }: { name: IconName }): VNode {
  return (
    <svg class={`icon icon-${name}`} viewBox="0 0 24 24" aria-hidden="true">
      <path d={ICONS[name]} />
    </svg>
  );
}

export function Mark({ state, label = STATE_WORDS[state] }: { state: TaskState; label?: string }): VNode {
  return (
    <span class={`mark ${state}`} role="img" aria-label={label} title={label}>
      <Icon name={state} />
    </span>
  );
}

export function When({ time }: { time: string }): VNode {
  const [, tick] = useState(0);
  useEffect(() => {
    const timer = setInterval(() => tick(Date.now()), 20_000);
    return () => clearInterval(timer);
  }, []);
  return (
    <time dateTime={time} title={new Date(time).toLocaleString()}>
      {relative(time)}
    </time>
  );
}

/** Sets what stands between backticks as code. */
export function Prose({ text }: { text: string }): VNode {
  return <>{text.split(/`([^`\n]+)`/).map((piece, place) => (place % 2 ? <code>{piece}</code> : piece))}</>;
}

export function Trouble({ message, tone = 'bad' }: { message: string | undefined; tone?: string }): VNode | null {
  if (!message) return null;
  return (
    <p class={`note ${tone}`} role={tone === 'bad' ? 'alert' : 'status'}>
      <Prose text={message} />
    </p>
  );
}

interface Titled {
  title: string;
  children?: ComponentChildren;
}

export function Card({ title, aside, children }: Titled & { aside?: ComponentChildren }): VNode {
  return (
    <section class="card" aria-label={title}>
      <header>
        <h2>{title}</h2>
        {aside}
      </header>
      {children}
    </section>
  );
}

export function Empty({ icon, title, children }: Titled & { icon: IconName }): VNode {
  return (
    <div class="empty">
      <Icon name={icon} />
      <strong>{title}</strong>
      <p>{children}</p>
    </div>
  );
}

export function Button(props: { onClick(): void; busy?: boolean; kind?: string; children: ComponentChildren }): VNode {
  // A disabled button would drop the keyboard's focus.
  return (
    <button type="button" class={props.kind} aria-disabled={props.busy} onClick={props.onClick}>
      {props.children}
    </button>
  );
}

export function Copyable({ text }: { text: string }): VNode {
  const [copied, setCopied] = useState<string>();
  return (
    <div class="copyable">
      <code>{text}</code>
      <Button onClick={() => void navigator.clipboard.writeText(text).then(() => setCopied(text))}>
        {copied === text ? 'Copied' : 'Copy'}
      </Button>
    </div>
  );
}

interface Choosing<Value> {
  choices: [Value, string][];
  chosen: Value;
  choose(value: Value): void;
}

export function Choices<Value>({ choices, chosen, choose }: Choosing<Value>): VNode {
  return (
    <div class="choices">
      {choices.map(([value, label]) => (
        <button type="button" aria-pressed={value === chosen} onClick={() => choose(value)}>
          {label}
        </button>
      ))}
    </div>
  );
}
