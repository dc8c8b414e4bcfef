// Anthropic's messages, which Claude speaks.
import { textOf } from './mock-model-script.ts';

export const anthropic = {
  path: /\/v1\/messages$/,

  read: ({ messages, tools = [] }) => ({
    tools: tools.map((tool) => ({ name: tool.name, schema: tool.input_schema })),
    turns: messages
      .filter(({ role }) => role === 'user')
      .flatMap(({ content }) => (Array.isArray(content) ? content : [{ text: content }]))
      .map((block) => (block.type === 'tool_result' ? { result: textOf(block.content) } : { text: block.text })),
  }),

  answer(move, id, { model, stream }) {
    const usage = { input_tokens: 1, output_tokens: 1 };
    const message = { type: 'message', role: 'assistant', id, model, usage };
    const ending = { stop_reason: move.tool ? 'tool_use' : 'end_turn' };
    const [block, blank, delta] = move.tool
      ? [
          { type: 'tool_use', id, name: move.tool, input: move.input },
          { input: {} },
          { type: 'input_json_delta', partial_json: JSON.stringify(move.input) },
        ]
      : [{ type: 'text', text: move.text }, { text: '' }, { type: 'text_delta', text: move.text }];
    if (!stream) return { ...message, ...ending, content: [block] };
    return [
      { type: 'message_start', message: { ...message, content: [] } },
      { type: 'content_block_start', index: 0, content_block: { ...block, ...blank } },
      { type: 'content_block_delta', index: 0, delta },
      { type: 'content_block_stop', index: 0 },
      { type: 'message_delta', delta: ending, usage },
      { type: 'message_stop' },
    ];
  },
};
