// What every door's client must be able to do, over a hop. A door's test file plugs its official client in.
import assert from 'node:assert/strict';
import { script, scripted, startMesh } from '../support/nodes.ts';
import { test, until } from '../support/suite.ts';

export interface Turn {
  prompt: string;
  /** The outcome of the turn whose conversation this one goes on with. */
  after?: Outcome;
  /** When given, the turn is streamed, and each piece of the reply comes here as it arrives. */
  onText?(text: string): void;
  /** When it aborts, the client cancels the turn in its protocol's own way. Only streamed turns have one. */
  signal?: AbortSignal;
  /** Decides an approval, given all the text that the client was shown of it. */
  decide?(question: string): boolean;
}

export interface Outcome {
  state: 'completed' | 'failed' | 'canceled';
  /** The whole reply. */
  text: string;
  /** What the client was told of a failure. */
  error?: string;
  /** Whatever the adapter needs in `after`. */
  conversation?: unknown;
}

/** Plays one turn to its end. A failed or cancelled turn is an outcome, and is not thrown. */
export type Send = (turn: Turn) => Promise<Outcome>;

export const ADDRESS = 'coder@desktop';

/** The client calls `laptop`, and the agent is on `desktop`, beside any other `agents`. */
export const startHop = (agents = {}, laptop = {}) =>
  startMesh({ laptop, desktop: { agents: { coder: scripted({ permissions: 'ask' }), ...agents } } });

/** Declares the tests, on the file's shared `hop`. `connect` is given the laptop's node and the agent's address in each. */
export function scenarios(
  client: string,
  hop: () => ReturnType<typeof startHop>,
  connect: (node, address: string) => Send | Promise<Send>,
  { approves = true } = {},
) {
  const scenario = (name, play) =>
    test(`${client} ${name}`, async () => {
      const [laptop, desktop] = await hop();
      await play(await connect(laptop, ADDRESS), laptop, desktop);
    });
  const lastState = async (node) => (await node.api('/api/tasks?limit=1'))[0].state;

  scenario('sends a prompt to another node and gets the reply', async (send, _, desktop) => {
    const { state, text } = await send({ prompt: 'héllo "wörld"\n🙂' });
    assert.deepEqual([state, text], ['completed', 'echo: héllo "wörld"\n🙂']);
    assert.deepEqual(
      (await desktop.api('/api/tasks?limit=1&replies=1')).map((task) => [task.state, task.reply]),
      [[state, text]],
    );
  });

  scenario('streams the reply while the agent is still at work', async (send, laptop) => {
    const go = laptop.signal(`go ${client}`);
    let heard = '';
    const prompt = script({ say: 'one ' }, { wait: go.path }, { say: 'two' });
    const outcome = send({ prompt, onText: (text) => (heard += text) });
    await until('the first piece', () => heard === 'one ');
    go.raise();
    const { state, text } = await outcome;
    assert.deepEqual([state, text, heard], ['completed', 'one two', 'one two']);
  });

  scenario('follows up in the same conversation, and starts another apart from it', async (send) => {
    const prompt = script({ whoami: true });
    const first = await send({ prompt: 'remember me' });
    const second = await send({ prompt, after: first, onText: () => undefined });
    assert.deepEqual(JSON.parse(second.text).history, ['remember me', prompt]);
    assert.deepEqual(JSON.parse((await send({ prompt })).text).history, [prompt]);
  });

  scenario('cancels a running task on the other node', async (send, laptop, desktop) => {
    const stop = new AbortController();
    const prompt = script({ say: 'working' }, { wait: laptop.signal('never').path });
    const { state } = await send({ prompt, signal: stop.signal, onText: () => stop.abort() });
    assert.equal(state, 'canceled');
    await until('the agent to be stopped', async () => (await lastState(desktop)) === 'canceled');
  });

  scenario('sees a failure with its cause, streamed or not, and the agent runs once', async (send, laptop) => {
    const ran = laptop.signal(`ran ${client}`);
    const prompt = script({ mark: ran.path }, { say: 'so far' }, { fail: 'the model is on fire' });
    for (const [index, onText] of [undefined, () => undefined].entries()) {
      const { state, error } = await send({ prompt, onText });
      assert.equal(state, 'failed');
      assert.match(error, /the model is on fire/);
      assert.equal(ran.count(), index + 1);
    }
  });

  const asking = script({ ask: 'npm publish' });
  if (approves) {
    scenario('is asked for approval, and the agent gets a yes or a no', async (send) => {
      for (const allow of [true, false]) {
        const questions = [];
        const decide = (question) => questions.push(question) && allow;
        const { state, text } = await send({ prompt: asking, decide, onText: () => undefined });
        assert.deepEqual([state, text, questions.length], ['completed', allow ? '[yes]' : '[no]', 1]);
        assert.match(questions[0], /npm publish/);
      }
    });
  } else {
    scenario('cannot be asked, so what needs approval is refused at once', async (send) => {
      assert.match((await send({ prompt: asking })).text, /^\[no\]/);
    });
  }
}
