// Google's generateContent, which Gemini CLI speaks.
export const gemini = {
  path: /:(streamG|g)enerateContent$/,

  read: ({ contents, tools = [] }) => ({
    tools: tools
      .flatMap((group) => group.functionDeclarations ?? [])
      .map((tool) => ({ name: tool.name, schema: tool.parametersJsonSchema })),
    turns: contents
      .filter(({ role }) => role === 'user')
      .flatMap(({ parts }) => parts)
      .map(({ text, functionResponse: called }) =>
        called ? { result: called.response.output ?? JSON.stringify(called.response) } : { text },
      ),
  }),

  answer(move, _id, { generationConfig }, path) {
    // Gemini CLI may ask, as JSON, whether the model has more to say.
    const wantsJson = generationConfig?.responseMimeType === 'application/json';
    const text = wantsJson ? JSON.stringify({ next_speaker: 'user', reasoning: 'The script is over.' }) : move.text;
    const part = move.tool ? { functionCall: { name: move.tool, args: move.input } } : { text };
    const reply = {
      candidates: [{ content: { role: 'model', parts: [part] }, finishReason: 'STOP' }],
      usageMetadata: { promptTokenCount: 1, candidatesTokenCount: 1, totalTokenCount: 2 },
    };
    return path.includes(':stream') ? [reply] : reply;
  },
};
