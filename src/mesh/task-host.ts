import type { Readable } from 'node:stream';
import { pipeline } from 'node:stream/promises';
import * as z from 'zod';
import { MeshError } from '../base/errors.ts';
import { compiled } from '../base/parse.ts';
import { HEADROOM_MIB } from '../store/headroom.ts';
import { attachmentSchema } from '../tasks/attachment.ts';
import { answerSchema, type Entry } from '../tasks/event.ts';
import type { Journal } from '../tasks/journal.ts';
import { receivedOf } from '../tasks/received.ts';
import { fileRangeSchema, type Origins } from '../tasks/runner.ts';
import type { TaskService } from '../tasks/service.ts';
import { specSchema } from '../tasks/spec.ts';
import type { Task } from '../tasks/task.ts';
import type { ExecutorTrees } from '../workspace/executor.ts';
import { withDeadline } from './links/deadline.ts';
import type { Mesh } from './mesh.ts';

// A quick task ends within this, and then one reply carries its whole log.
const LINGER_MS = 25;
// An origin that never answers must not stop the sweep. Its tasks are kept until the next.
const WANTED_MS = 5000;
// About what a task takes on disk besides its prompt and files.
const TASK_BYTES = 4096;

/** The executor's side of the link: it takes peers' tasks and serves their logs. Every call is safe to repeat. */
export function hostTasks(mesh: Mesh, service: TaskService, journal: Journal, trees: ExecutorTrees): void {
  const peerOf = (key: string): { key: string; name: string } => ({ key, name: mesh.nameOf(key) });
  const taskOf = (origin: string, id: string): Task => {
    const task = journal.find(id);
    if (task?.record.origin === origin && task.runsHere) return task;
    throw new MeshError('not_found', `${mesh.self.name} no longer has task ${id}.`);
  };
  const eventsAfter = async (task: Task, after: number, signal: AbortSignal): Promise<Entry[]> => {
    await task.until(() => task.progress.seq > after || task.closed, { signal });
    if (after === 0) await task.until(() => task.progress.seq > 1 || task.closed, { ms: LINGER_MS });
    if (task.closed && after >= task.progress.seq)
      throw new MeshError('bad_request', `Task ${task.id} has no more events.`);
    return task.read(after);
  };

  // Even a task that is then rejected is stored, so the queue's limit does not bound this.
  const host: TaskService['host'] = (origin, spec, prompt, cancelled, files) => {
    const bytes = (files ?? []).reduce((sum, file) => sum + file.bytes.length, TASK_BYTES + prompt.length);
    if (mesh.quota.headroom.allows(bytes) || journal.find(spec.id))
      return service.host(origin, spec, prompt, cancelled, files);
    const problem = `${mesh.self.name} has under ${HEADROOM_MIB} MiB free, so it takes no tasks from other nodes`;
    throw new MeshError('queue_full', `${problem}. Make room on the disk that holds its home.`);
  };

  const start = z.object({
    spec: specSchema,
    prompt: z.string(),
    cancelled: z.boolean().optional(),
    files: z.array(attachmentSchema).optional(),
  });
  mesh.handle('task.start', compiled(start), ({ spec, prompt, cancelled, files }, origin, closed) =>
    eventsAfter(host(peerOf(origin), spec, prompt, cancelled, files), 0, closed),
  );
  mesh.handle('task.events', z.object({ id: z.uuid(), after: z.int().min(0) }), ({ id, after }, origin, closed) =>
    eventsAfter(taskOf(origin, id), after, closed),
  );
  // A cancel that overtakes its start is stored as the task, so the start finds it already ended.
  mesh.handle('task.cancel', z.object({ spec: specSchema }), async ({ spec }, origin) => {
    const task = host(peerOf(origin), spec, '', true);
    if (!task.closed) task.note({ cancelRequested: true });
    await task.durable();
    return {};
  });
  mesh.handle('task.answer', z.object({ id: z.uuid(), answer: answerSchema }), async ({ id, answer }, origin) => {
    await service.answer(taskOf(origin, id), answer, peerOf(origin).name);
    return {};
  });
  mesh.handleStream(
    'task.result',
    z.object({ id: z.uuid(), request: z.unknown() }),
    ({ id, request }, origin, stream) => {
      const task = taskOf(origin, id);
      const result = task.progress.ending?.result;
      if (!result) throw new MeshError('not_found', `Task ${id} has no result.`);
      return pipeline(trees.serve(receivedOf(task), result, request), stream);
    },
  );

  mesh.handle('task.release', z.object({ id: z.uuid() }), async ({ id }, origin) => {
    const task = taskOf(origin, id);
    if (task.kept) await service.cancel(task);
    return {};
  });
  mesh.handle('task.files', z.object({ id: z.uuid(), glob: z.string() }), ({ id, glob }, origin) =>
    service.files(taskOf(origin, id), glob),
  );
  mesh.handleStream(
    'task.file',
    z.object({ id: z.uuid(), range: fileRangeSchema }),
    async ({ id, range }, origin, stream) => pipeline(await service.readFile(taskOf(origin, id), range), stream),
  );

  mesh.on('removed', (key) => {
    for (const task of journal.open()) if (task.record.origin === key) task.note({ cancelRequested: true });
    for (const task of journal.keptFor(key)) void service.cancel(task);
  });
}

export function originsOn(mesh: Mesh): Origins {
  return {
    isUp: (key) => mesh.isUp(key),
    whenUp: (key, signal) => mesh.whenUp(key, signal),
    fetchSnapshot: (task, request): Promise<Readable> =>
      mesh.open(task.record.origin, 'task.snapshot', { id: task.id, request }),
    async stillWanted(key, ids): Promise<string[]> {
      if (!mesh.isMember(key)) return [];
      return withDeadline(new AbortController().signal, WANTED_MS, () => mesh.request(key, 'task.wanted', { ids }))
        .then((wanted) => z.array(z.string()).parse(wanted))
        .catch(() => ids);
    },
  };
}
