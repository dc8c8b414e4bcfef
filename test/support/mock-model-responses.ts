// OpenAI's responses, which Codex speaks. It always streams.
import { textOf } from './mock-model-script.ts';

export const responses = {
  path: /\/responses$/,

  read: ({ input, tools = [] }) => ({
    tools: tools
      .flatMap((tool) => tool.tools?.map((inner) => ({ ...inner, namespace: tool.name })) ?? tool)
      .map(({ name, type, namespace, parameters }) => ({ name: name ?? type, namespace, schema: parameters })),
    turns: input
      .filter((item) => item.role === 'user' || item.type === 'function_call_output')
      .map((item) => (item.role ? { text: textOf(item.content) } : { result: textOf(item.output) })),
  }),

  answer(move, id) {
    const item = move.tool
      ? {
          id,
          type: 'function_call',
          call_id: id,
          name: move.tool,
          namespace: move.namespace,
          arguments: JSON.stringify(move.input),
        }
      : { id, type: 'message', role: 'assistant', content: [{ type: 'output_text', text: move.text }] };
    const textEvents = [
      { type: 'response.output_item.added', item: { ...item, content: [] } },
      { type: 'response.output_text.delta', item_id: id, delta: move.text },
    ];
    return [
      { type: 'response.created', response: { id } },
      ...(move.tool ? [] : textEvents),
      { type: 'response.output_item.done', item },
      { type: 'response.completed', response: { id, usage: { input_tokens: 1, output_tokens: 1, total_tokens: 2 } } },
    ];
  },
};
