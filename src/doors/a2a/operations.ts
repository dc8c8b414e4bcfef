import { failureOf } from '../../base/errors.ts';
import { parse } from '../../base/parse.ts';
import type { Guard } from '../../net/guard.ts';
import type { Journal } from '../../tasks/journal.ts';
import type { Outbox } from '../../tasks/outbox.ts';
import type { TaskService } from '../../tasks/service.ts';
import { callerId } from '../../tasks/spec.ts';
import type { Task } from '../../tasks/task.ts';
import { failureForBridge } from '../bridge/outcome.ts';
import { extendedCard } from './card.ts';
import { wireTask } from './contents.ts';
import { Delivery, hasEnded } from './delivery.ts';
import type { Dialect } from './dialect.ts';
import { bridgeReason, RpcError } from './errors.ts';
import { listTasks } from './list.ts';
import { PushConfigs } from './push.ts';
import { type Request, taskNamed } from './request.ts';
import { isSettled, streamItems } from './stream.ts';
import { v1 } from './v1.ts';
import { v01 } from './v01.ts';
import { v03 } from './v03.ts';
import { fields, historyLength } from './wire.ts';

export interface OperationParts {
  service: TaskService;
  journal: Journal;
  outbox: Outbox;
  guard: Guard;
  name: string;
}

/** Its result is sent as JSON, or if it is an async iterable as a stream. */
export type Operation = (request: Request) => unknown;

const taskQuery = fields({ id: callerId, historyLength });

/** Every method of every dialect, by its name. */
export function methodsOf({
  service,
  journal,
  outbox,
  guard,
  name,
}: OperationParts): Map<string, [Dialect, Operation]> {
  const push = new PushConfigs(journal, outbox, guard);
  const delivery = new Delivery(service, journal, push);

  /** 0.1 and 0.3 share these methods' names, so the answer is in the dialect that made the task. */
  const queried = (request: Request): { task: Task; dialect: Dialect; historyLength: number | undefined } => {
    const query = parse(taskQuery, request.params);
    const task = taskNamed(journal, query.id);
    const dialect = request.dialect === v03 && task.facts.caller?.dialect === '0.1' ? v01 : request.dialect;
    return { task, dialect, historyLength: query.historyLength };
  };

  const send: Operation = async (request) => {
    const { dialect, signal } = request;
    const message = parse(dialect.send, request.params);
    const task = await delivery.deliver(message, request).catch((error) => {
      throw message.bridge && failureOf(error).code === 'unknown_agent'
        ? new RpcError('METHOD_NOT_FOUND', error.message)
        : error;
    });
    if (message.wait) await task.until(() => isSettled(task), { signal });
    const failure = message.bridge && failureForBridge(task);
    if (failure) throw new RpcError(bridgeReason(failure.code), failure.message);
    return dialect.sent(wireTask(task, dialect, message.historyLength));
  };

  const stream: Operation = async (request) => {
    const message = parse(request.dialect.send, request.params);
    const task = await delivery.deliver(message, request);
    return streamItems(task, request.dialect, request.signal, { historyLength: message.historyLength });
  };

  const get: Operation = (request) => {
    const { task, dialect, historyLength } = queried(request);
    return wireTask(task, dialect, historyLength);
  };

  const cancel: Operation = async (request) => {
    const { task, dialect } = queried(request);
    await service.cancel(task);
    return wireTask(task, dialect);
  };

  const subscribe: Operation = (request) => {
    const { task, dialect } = queried(request);
    if (task.finished && dialect === v1) throw hasEnded(task);
    return streamItems(task, dialect, request.signal, { toTheEnd: dialect === v1 });
  };

  const table: [Operation, string, string?, string?][] = [
    [send, 'SendMessage', 'message/send', 'tasks/send'],
    [stream, 'SendStreamingMessage', 'message/stream', 'tasks/sendSubscribe'],
    [get, 'GetTask', 'tasks/get'],
    [(request) => listTasks(request, journal, service.offers()), 'ListTasks'],
    [cancel, 'CancelTask', 'tasks/cancel'],
    [subscribe, 'SubscribeToTask', 'tasks/resubscribe'],
    [
      push.set.bind(push),
      'CreateTaskPushNotificationConfig',
      'tasks/pushNotificationConfig/set',
      'tasks/pushNotification/set',
    ],
    [
      push.get.bind(push),
      'GetTaskPushNotificationConfig',
      'tasks/pushNotificationConfig/get',
      'tasks/pushNotification/get',
    ],
    [push.list.bind(push), 'ListTaskPushNotificationConfigs', 'tasks/pushNotificationConfig/list'],
    [push.delete.bind(push), 'DeleteTaskPushNotificationConfig', 'tasks/pushNotificationConfig/delete'],
    [
      (request) => extendedCard(request, name, service.offers()),
      'GetExtendedAgentCard',
      'agent/getAuthenticatedExtendedCard',
    ],
  ];
  const methods = new Map<string, [Dialect, Operation]>();
  for (const [operation, ...names] of table) {
    for (const [index, dialect] of [v1, v03, v01].entries())
      if (names[index]) methods.set(names[index], [dialect, operation]);
  }
  return methods;
}
