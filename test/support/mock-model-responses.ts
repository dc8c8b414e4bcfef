// OpenAI's responses, which Codex speaks. It always streams.
import { textOf } from './mock-model-script.ts';

export const responses = {
  path: /\/responses$/,

  read: ({ input, tools = [] }) => ({
    tools: tools.map((tool) => ({ name: tool.name ?? tool.type, schema: tool.parameters })),
    turns: input
      .filter((item) => item.role === 'user' || item.type === 'function_call_output')
      .map((item) => (item.role ? { text: textOf(item.content) } : { result: textOf(item.output) })),
  }),

  answer(move, id) {
    const item = move.tool
      ? { id, type: 'function_call', call_id: id, name: move.tool, arguments: JSON.stringify(move.input) }
      : { id, type: 'message', role: 'assistant', content: [{ type: 'output_text', text: move.text }] };
    const textEvents = [
      { type: 'response.output_item.added', item: { ...item, content: [] } },
      { type: 'response.output_text.delta', item_id: id, delta: move.text },
    ];
    return [
      { type: 'response.created', response: { id } },
      ...(move.tool ? [] : textEvents),
      { type: 'response.output_item.done', item },
      { type: 'response.completed', response: { id } },
    ];
  },
};
