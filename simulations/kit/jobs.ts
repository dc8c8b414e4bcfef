// The things that people do with a mesh, each of which checks its own outcome whatever faults strike meanwhile.
import assert from 'node:assert/strict';
import { once } from 'node:events';
import { request } from 'node:http';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { json } from 'node:stream/consumers';
import { setTimeout as pause } from 'node:timers/promises';
import { SOCKET_NAME } from '../../src/config/home.ts';
import { MESH_TOKEN, script } from '../../test/support/nodes.ts';
import { applyOnce, outcomeOf, persist, sendOnce, taskWhen, unlessAway } from './patience.ts';

const COUNT = '0,1,2,3,4,';
const textOf = (holder) => (holder?.parts ?? []).map((part) => part.text ?? '').join('');

/** One task, from `origin` to `executor`. Its reply starts with its tag, and it marks each start in `starts`. */
export class Job {
  began = performance.now();

  constructor(origin, executor, number) {
    Object.assign(this, { origin, executor, tag: `#${number}.`, starts: origin.signal(`starts-${number}`) });
  }

  sh(command) {
    return [`sh@${this.executor.name}`, `printf '${this.tag}'; printf x >> ${this.starts.path}; ${command}`];
  }

  bot(...steps) {
    return [`bot@${this.executor.name}`, script({ say: this.tag }, { mark: this.starts.path }, ...steps)];
  }

  async send(call) {
    this.id = await sendOnce(this.origin, this.tag, call);
  }

  submit([address, prompt], more = {}) {
    return this.send(async () => (await this.origin.submit(address, prompt, more)).id);
  }

  /** The response to an A2A call. The node's socket stands for its loopback, which only its own namespace reaches. */
  async a2a(method, [skill, text], signal = undefined) {
    const message = { kind: 'message', messageId: this.tag, role: 'user', parts: [{ kind: 'text', text }] };
    const headers = { authorization: `Bearer ${MESH_TOKEN}`, 'content-type': 'application/json' };
    const socketPath = join(this.origin.home, SOCKET_NAME);
    const sent = request({ socketPath, path: '/a2a', method: 'POST', headers, signal, agent: false });
    sent.end(JSON.stringify({ jsonrpc: '2.0', id: 1, method, params: { skill, message } }));
    const [response] = await once(sent, 'response');
    assert.equal(response.statusCode, 200);
    return response;
  }

  /** Waits for its end. It may fail only by a fault that struck one of `executors` during its life. */
  async ends(state, reply = undefined, executors = [this.executor]) {
    this.task = await outcomeOf(this.origin, this.id);
    const { error } = this.task;
    const about = JSON.stringify(this.task);
    if (error) {
      const excuses = executors.flatMap(({ strikes }) => strikes).filter(({ over }) => !(over < this.began));
      assert.ok(
        excuses.some(({ codes }) => codes.includes(error.code)),
        `failed for no fault: ${about}`,
      );
    } else assert.equal(this.task.state, state, about);
    if (!error && reply !== undefined) assert.deepEqual([this.task.reply, this.starts.count()], [this.tag + reply, 1]);
    return !error;
  }

  /** Applies its changes, if it has any. */
  async apply() {
    if (this.task.changes) await applyOnce(this.origin, this.id);
  }
}

const slowCount = (job) => job.bot({ chunks: 5 }, { sleep: 300 }, { say: 'end' });

/** Each takes `{ world, newJob }`, and those with a tree take `app` too. */
export const PLAIN_JOBS = {
  async a2a({ newJob }) {
    const job = newJob();
    await job.send(async () => {
      const { result } = await json(await job.a2a('message/send', job.bot({ chunks: 5 })));
      if (result.status.state === 'completed') assert.equal(result.artifacts.map(textOf).join(''), job.tag + COUNT);
      return result.id;
    });
    await job.ends('completed', COUNT);
  },

  async a2aStream({ newJob }) {
    const job = newJob();
    let heard;
    await job.send(async () => {
      const items = [];
      for await (const line of createInterface({ input: await job.a2a('message/stream', slowCount(job)) })) {
        if (line.startsWith('data: ')) items.push(JSON.parse(line.slice(6)).result);
      }
      heard = items.flatMap(({ artifact, artifacts = [artifact] }) => artifacts.map(textOf)).join('');
      return items[0].id;
    });
    await job.ends('completed', `${COUNT}end`);
    assert.equal(heard ?? job.task.reply, job.task.reply);
  },

  async vanishingClient({ world, newJob }) {
    const job = newJob();
    await job.send(async () => {
      const response = await job.a2a('message/stream', slowCount(job));
      await once(response, 'data');
      response.destroy();
    });
    const reader = await job.origin.client.open(`/api/tasks/${job.id}/events`).catch(unlessAway);
    reader?.on('error', unlessAway);
    await pause(world.between(0, 200));
    reader?.destroy();
    await job.ends('completed', `${COUNT}end`);
  },

  async command({ newJob }) {
    const job = newJob();
    await job.submit(job.sh('sleep 0.3; seq 20000'));
    await job.ends('completed', Array.from({ length: 20_000 }, (_, index) => `${index + 1}\n`).join(''));
  },

  async approval({ world, newJob }) {
    const [job, allow] = [newJob(), world.pick([true, false])];
    await job.submit(job.bot({ ask: 'git push --force' }));
    await persist(`an answer for ${job.id}`, async () => {
      const [open] = (await taskWhen(job.origin, job.id, (task) => task.approvals.length || task.reply.includes('[')))
        .approvals;
      if (!open) return true;
      // The origin may still show a question that has had its answer, or whose task has died.
      await job.origin
        .api(`/api/approvals/${open.id}`, { allow })
        .catch((error) => error.code === 'not_found' || Promise.reject(error));
    });
    await job.ends('completed', allow ? '[yes]' : '[no]');
  },

  async cancel({ world, newJob }) {
    const job = newJob();
    await job.submit(world.pick([job.sh('sleep 600'), job.bot({ wait: '/never' })]));
    await pause(world.between(0, 500));
    const cancel = () => job.origin.api(`/api/tasks/${job.id}/cancel`, {});
    await persist(`a cancel of ${job.id}`, () =>
      cancel().catch((error) => error.code === 'task_ended' || Promise.reject(error)),
    );
    await job.ends('canceled');
  },

  async followUp({ newJob }) {
    const [first, second] = [newJob(), newJob()];
    await first.submit(first.bot({ write: 'note', text: first.tag }));
    if (!(await first.ends('completed', ''))) return;
    await second.submit(second.bot({ shell: 'cat note' }), { continue: first.id });
    await second.ends('completed', first.tag);
  },
};

export const TREE_JOBS = {
  async edit({ world, newJob, app }) {
    const job = newJob();
    const wrote = job.origin.signal(`wrote-${job.tag.slice(1)}`);
    const work = `cat mine; printf '${job.tag}' > theirs; printf x >> ${wrote.path}; sleep 0.3`;
    app.write('mine', job.tag);
    await job.submit(world.pick([job.sh(work), job.bot({ shell: work })]), { workspace: app.cwd });
    app.write('mine', 'meanwhile');
    await job.ends('completed', job.tag);
    await job.apply();
    // Even a task that failed brings home what it wrote.
    if (wrote.count() > 0) assert.equal(app.read('theirs'), job.tag);
    assert.equal(app.read('mine'), 'meanwhile');
  },

  async editAndFollowUp({ newJob, app }) {
    const [first, second] = [newJob(), newJob()];
    await first.submit(first.bot({ write: 'theirs', text: first.tag }), { workspace: app.cwd });
    if (!(await first.ends('completed', ''))) return first.apply();
    const steps = [{ shell: 'cat theirs' }, { write: 'more', text: second.tag }];
    await second.submit(second.bot(...steps), { workspace: app.cwd, continue: first.id });
    const isDone = await second.ends('completed', first.tag);
    for (const job of [second, first]) await job.apply();
    assert.equal(app.read('theirs'), first.tag);
    if (isDone) assert.equal(app.read('more'), second.tag);
  },

  async pipeline({ world, newJob, app }) {
    const job = newJob();
    // A step that a crash cuts short is meant to run again, so these mark no start.
    const step = (prompt) => ({ agent: `sh@${world.pick(world.machines).name}`, prompt });
    const copies = ['theirs', 'more'].map((name) => step(`cp first ${name}`));
    const text = JSON.stringify({ sequence: [step(`printf '${job.tag}' > first`), { parallel: copies }] });
    await job.send(
      async () => (await job.origin.api('/api/pipelines', { text, source: job.tag, workspace: app.cwd })).id,
    );
    const isDone = await job.ends('completed', undefined, world.machines);
    await job.apply();
    if (isDone) assert.deepEqual(['first', 'theirs', 'more'].map(app.read), Array(3).fill(job.tag));
  },
};
