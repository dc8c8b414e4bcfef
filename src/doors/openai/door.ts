// OpenAI's API: each agent in the mesh is a model.
import type { BodyLimits } from '../../net/http.ts';
import type { Route } from '../../net/router.ts';
import type { Journal } from '../../tasks/journal.ts';
import { addressOf } from '../../tasks/placement.ts';
import type { TaskService } from '../../tasks/service.ts';

export interface OpenAiParts {
  service: TaskService;
  journal?: Journal;
  limits: BodyLimits;
}

export function openAiRoutes({ service }: OpenAiParts): Route[] {
  const models = (): object => ({
    object: 'list',
    data: service
      .offers()
      .map((offer) => ({ id: addressOf(offer), object: 'model', created: 0, owned_by: offer.node })),
  });
  return [{ method: 'GET', path: '/v1/models', plane: 'operator', handle: models }];
}
