// OpenAI's API: each agent in the mesh is a model.
import type { ServerResponse } from 'node:http';
import { failureOf, MeshError } from '../../base/errors.ts';
import { sendEvents } from '../../net/event-stream.ts';
import { type BodyLimits, hangUpSignal, readJson, sendJson } from '../../net/http.ts';
import type { Call, Route } from '../../net/router.ts';
import type { Journal } from '../../tasks/journal.ts';
import { addressOf, matching, unknownAddress } from '../../tasks/placement.ts';
import type { TaskService } from '../../tasks/service.ts';
import { hasArrived } from '../../tasks/turn-order.ts';
import { completionOf, finishReasonOf, framesOf } from './completion.ts';
import { cancelOpenChats, earlierAttempt, taskRequestOf } from './conversation.ts';
import { type Refusal, refusalOf, refusalOfTask } from './errors.ts';
import { type Chat, readChat } from './request.ts';

export interface OpenAiParts {
  service: TaskService;
  journal: Journal;
  limits: BodyLimits;
}

const VERDICT_WAIT_MS = 5000;

const modelOf = (id: string, node: string): object => ({ id, object: 'model', created: 0, owned_by: node });

function refuse(response: ServerResponse, { status, retry, body }: Refusal): void {
  sendJson(response.setHeader('x-should-retry', String(retry)), body, status);
}

async function* eventsOf(pages: AsyncIterable<object[]>): AsyncGenerator<string[]> {
  for await (const frames of pages) yield frames.map((frame) => JSON.stringify(frame));
  yield ['[DONE]'];
}

export function openAiRoutes({ service, journal, limits }: OpenAiParts): Route[] {
  cancelOpenChats(journal);

  /** OpenAI's clients send a request again when it times out or loses its connection, where no header can stop them. */
  function checkRetry({ request }: Call, chat: Chat): void {
    const earlier = Number(request.headers['x-stainless-retry-count']) > 0 && earlierAttempt(journal, chat);
    if (!earlier) return;
    const next = `See \`a2a-mesh show ${earlier.id}\`. For long work, stream or raise the client's timeout`;
    throw new MeshError('conflict', `This automatic retry could run the agent twice, so it was refused. ${next}.`);
  }

  async function complete(call: Call): Promise<void> {
    const { request, response } = call;
    const hungUp = hangUpSignal(response);
    const chat = readChat(await readJson(request, limits));
    checkRetry(call, chat);
    const task = await service.submit(taskRequestOf(journal, chat, service.offers()));
    response.setHeader('x-request-id', task.id);
    // Once a stream has begun, a refusal can no longer have the status that tells a client to try again.
    await task.until(() => hasArrived(task), { signal: hungUp, ms: VERDICT_WAIT_MS });
    const streams = chat.stream && task.state !== 'rejected';
    if (streams) await sendEvents(response, eventsOf(framesOf(task, chat.includeUsage, hungUp)));
    else await task.until(() => task.finished, { signal: hungUp });

    if (!task.finished) await service.cancel(task);
    else if (streams) return;
    else if (finishReasonOf(task)) sendJson(response, completionOf(task));
    else refuse(response, refusalOfTask(task));
  }

  function model({ param }: Call): object {
    const [offer] = matching(param, service.offers());
    if (!offer) throw unknownAddress(param, service.offers());
    return modelOf(param, offer.node);
  }

  const models = (): object => ({
    object: 'list',
    data: service.offers().map((offer) => modelOf(addressOf(offer), offer.node)),
  });

  const route = (method: Route['method'], path: string, answer: (call: Call) => unknown): Route => ({
    ...{ method, path, plane: 'operator' },
    async handle(call: Call): Promise<unknown> {
      try {
        return await answer(call);
      } catch (error) {
        if (error instanceof MeshError && !call.response.headersSent)
          return refuse(call.response, refusalOf(failureOf(error)));
        if (!call.response.headersSent) call.response.setHeader('x-should-retry', 'false');
        throw error;
      }
    },
  });
  return [
    route('GET', '/v1/models', models),
    route('GET', '/v1/models/:id', model),
    route('POST', '/v1/chat/completions', complete),
  ];
}
