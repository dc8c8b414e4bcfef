import type { VNode } from 'preact';
import { useLayoutEffect, useRef, useState } from 'preact/hooks';
import type { TaskState } from '../../tasks/progress.ts';
import type { TaskView } from '../../tasks/view.ts';
import type { Block, Transcript } from '../transcript.ts';
import { isOpen } from '../words.ts';
import { Excerpt } from './exact.tsx';
import { Button, Card, Icon, Mark, Prose } from './pieces.tsx';

const FIRST_CHARS = 40_000;
const PROMPT_CHARS = 20_000;
const STEP_CHARS = 500;
const MOST_PLAN_STEPS = 200;
// biome-ignore lint/suspicious/noControlCharactersInRegex: a terminal's colours start with ESC
const COLOURS = /\x1b\[[\d;?]*[a-z]/gi;

// What a progress bar wrote before it went back to the start of its line.
const OVERWRITTEN = /(?<=^|\n)[^\n]*\r(?=[^\r\n])/g;

const printed = (text: string): string => text.replace(COLOURS, '').replace(OVERWRITTEN, '');

function save(name: string, pieces: BlobPart[]): void {
  // Never the agent's own media type: as HTML, the file could run in this origin.
  const href = URL.createObjectURL(new Blob(pieces, { type: 'application/octet-stream' }));
  Object.assign(document.createElement('a'), { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

function StepMark({ status, live }: { status: string; live: boolean }): VNode {
  const unfinished = status === 'in_progress' ? 'working' : 'submitted';
  const state: TaskState = status === 'completed' || status === 'failed' ? status : live ? unfinished : 'canceled';
  return <Mark state={state} label={status.replace('_', ' ')} />;
}

function Text({ text }: { text: string }): VNode {
  const pieces = text.split(/^```.*\n?/m).map((piece) => piece.replace(/^\n+/, '').trimEnd());
  const prose = (piece: string): VNode => (
    <p class="said">
      <Prose text={piece} />
    </p>
  );
  return <>{pieces.map((piece, place) => piece && (place % 2 ? <pre>{piece}</pre> : prose(piece)))}</>;
}

function Part({ block, live, raw }: { block: Block; live: boolean; raw: boolean }): VNode {
  switch (block.type) {
    case 'text':
      return raw ? <pre>{printed(block.text)}</pre> : <Text text={printed(block.text)} />;
    case 'log':
      return <pre class="quiet">{printed(block.text)}</pre>;
    case 'thought':
      return (
        <details class="quiet">
          <summary>Thinking</summary>
          <p class="said">{block.text}</p>
        </details>
      );
    case 'notice':
      return (
        <p class="note plain">
          <Prose text={block.text} />
        </p>
      );
    case 'tool':
      return (
        <p class="step">
          <StepMark status={block.status} live={live} />
          <span class="kind">{block.kind}</span>
          <code>
            <Excerpt text={block.title} chars={STEP_CHARS} />
          </code>
        </p>
      );
    case 'subtask':
      return (
        <p class="step">
          <span class="mark busy">
            <Icon name="mesh" />
          </span>
          <span class="kind">subtask</span>
          <span>
            {block.title} <span class="quiet">{block.address}</span>
          </span>
        </p>
      );
    case 'decision':
      return (
        <p class="step">
          <Mark state={block.allowed ? 'completed' : 'rejected'} label="Decision" />
          <span class="kind">{block.allowed ? 'allowed' : 'denied'}</span>
          <span>
            <code>
              <Excerpt text={block.title} chars={STEP_CHARS} />
            </code>{' '}
            <span class="quiet">{block.reason}</span>
          </span>
        </p>
      );
    case 'file': {
      const { name = 'file', bytes, url } = block;
      if (bytes === undefined) return <p class="note plain">The agent points to {url}</p>;
      const download = (): void => save(name, [Uint8Array.from(atob(bytes), (byte) => byte.charCodeAt(0))]);
      return (
        <p>
          <Button onClick={download}>Save {name}</Button>
        </p>
      );
    }
  }
}

interface Reading {
  task: TaskView;
  transcript: Transcript;
  loaded: boolean;
  /** It is a command's output. */
  raw: boolean;
}

export function Reply({ task, transcript, loaded, raw }: Reading): VNode {
  const [chars, setChars] = useState(FIRST_CHARS);
  const { blocks, cut } = transcript.tail(chars);
  const [live, prompt] = [isOpen(task.state), transcript.started?.prompt.trim()];
  const pane = useRef<HTMLDivElement>(null);
  const following = useRef(true);
  useLayoutEffect(() => {
    if (following.current && (live || cut)) pane.current?.scrollTo(0, pane.current.scrollHeight);
  });
  const onScroll = ({ currentTarget: box }: { currentTarget: HTMLElement }): void => {
    following.current = box.scrollHeight - box.scrollTop - box.clientHeight < 40;
  };
  const whole = cut && (
    <Button kind="link" onClick={() => save(`reply-${task.id.slice(0, 8)}.txt`, transcript.reply())}>
      Save the whole reply
    </Button>
  );
  return (
    <Card title="Reply" aside={whole}>
      <div class="transcript" ref={pane} onScroll={onScroll}>
        {prompt && prompt !== task.title && (
          <details class="quiet">
            <summary>The prompt</summary>
            <p class="said">{prompt.length > PROMPT_CHARS ? `${prompt.slice(0, PROMPT_CHARS)}…` : prompt}</p>
          </details>
        )}
        {cut && <Button onClick={() => setChars(chars + 5 * FIRST_CHARS)}>Show earlier</Button>}
        {blocks.map((block) => (
          <Part key={block.seq} block={block} live={live} raw={raw} />
        ))}
        {task.state === 'working' && <span class="cursor" />}
        {loaded && blocks.length === 0 && task.state !== 'working' && (
          <p class="quiet">{live ? 'Nothing yet.' : 'The agent said nothing.'}</p>
        )}
      </div>
    </Card>
  );
}

export function Plan({ steps, live }: { steps: Transcript['plan']; live: boolean }): VNode {
  const done = steps.filter(({ status }) => status === 'completed').length;
  return (
    <Card title="Plan" aside={<span class="quiet">{`${done} of ${steps.length}`}</span>}>
      <ol class="plan">
        {steps.slice(0, MOST_PLAN_STEPS).map(({ content, status }) => (
          <li class="step">
            <StepMark status={status} live={live} />
            <Excerpt text={content} chars={STEP_CHARS} />
          </li>
        ))}
      </ol>
    </Card>
  );
}
