// OpenAI's chat completions, which opencode and Qwen speak.
import { textOf } from './mock-model-script.ts';

export const chat = {
  path: /\/chat\/completions$/,

  read: ({ messages, tools = [] }) => ({
    tools: tools.map((tool) => ({ name: tool.function.name, schema: tool.function.parameters })),
    turns: messages
      .filter(({ role }) => role === 'user' || role === 'tool')
      .map(({ role, content }) => ({ [role === 'tool' ? 'result' : 'text']: textOf(content) })),
  }),

  answer(move, id, { model, stream }) {
    const call = {
      index: 0,
      id,
      type: 'function',
      function: { name: move.tool, arguments: JSON.stringify(move.input) },
    };
    const message = { role: 'assistant', ...(move.tool ? { tool_calls: [call] } : { content: move.text }) };
    const choice = { index: 0, finish_reason: move.tool ? 'tool_calls' : 'stop' };
    const common = { id, model, created: 0, usage: { prompt_tokens: 1, completion_tokens: 1, total_tokens: 2 } };
    if (!stream) return { ...common, object: 'chat.completion', choices: [{ ...choice, message }] };
    const chunk = { ...common, object: 'chat.completion.chunk' };
    return [{ ...chunk, usage: null, choices: [{ ...choice, delta: message }] }, { ...chunk, choices: [] }, '[DONE]'];
  },
};
