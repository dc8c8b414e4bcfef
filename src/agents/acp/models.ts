import * as z from 'zod';
import { MeshError } from '../../base/errors.ts';
import type { AcpProcess } from './acp-process.ts';

export interface Models {
  current: string | undefined;
  choices: { id: string; name: string }[];
  /** The config option that sets the model. Agents without one take `session/set_model`. */
  option?: string;
}

const modelId = z.string().max(256);
const choice = z.object({ value: modelId, name: z.string() });
const modelOption = z.object({
  id: z.string(),
  category: z.literal('model'),
  currentValue: modelId,
  options: z.array(z.union([choice, z.object({ options: z.array(choice) })])),
});
const modelList = z.object({
  currentModelId: modelId,
  availableModels: z.array(z.object({ modelId, name: z.string() })),
});

export function modelsOf(session: { configOptions?: unknown; models?: unknown }): Models {
  const options = Array.isArray(session.configOptions) ? session.configOptions : [];
  const option = options.map((candidate) => modelOption.safeParse(candidate).data).find(Boolean);
  if (option) {
    const choices = option.options.flatMap((entry) => ('options' in entry ? entry.options : [entry]));
    return {
      option: option.id,
      current: option.currentValue,
      choices: choices.map(({ value, name }) => ({ id: value, name })),
    };
  }
  const list = session.models ? modelList.safeParse(session.models).data : undefined;
  const choices = list?.availableModels.map(({ modelId: id, name }) => ({ id, name })) ?? [];
  return { current: list?.currentModelId, choices };
}

/** `wanted` is a model's id, or its name in any letter case. */
export async function setModel(process: AcpProcess, sessionId: string, models: Models, wanted: string): Promise<void> {
  const { id } =
    models.choices.find((model) => model.id === wanted) ??
    models.choices.find((model) => model.name.toLowerCase() === wanted.toLowerCase()) ??
    {};
  if (id === undefined) {
    const choices = models.choices.map((model) => model.id).join(', ');
    const next = choices ? `Choose from ${choices}` : 'It offers no choice, so leave the model out';
    throw new MeshError('bad_request', `${process.agent.name} has no model ${wanted}. ${next}.`);
  }
  if (id === models.current) return;
  if (models.option)
    await process.request('session/set_config_option', { sessionId, configId: models.option, value: id });
  else await process.request('session/set_model', { sessionId, modelId: id });
  models.current = id;
}
