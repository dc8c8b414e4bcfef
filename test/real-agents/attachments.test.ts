import assert from 'node:assert/strict';
import { promptFor } from '../support/mock-model.ts';
import { rerunWithOnlyLoopback } from '../support/real-agents.ts';
import { test } from '../support/suite.ts';
import { startHop, testEach } from './hop.ts';

rerunWithOnlyLoopback();

const PIXEL = 'iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg==';

testEach("passes an A2A caller's files to the model", async (name) => {
  const { a } = await startHop(name, { 'README.md': '' });
  const parts = [
    { text: promptFor({ recall: 'marmalade|attachments/[\\w-]+/dot\\.png|iVBORw0KGgo' }) },
    { raw: Buffer.from('The word is marmalade.').toString('base64'), filename: 'notes.txt', mediaType: 'text/plain' },
    { raw: PIXEL, filename: 'dot.png', mediaType: 'image/png' },
  ];
  const { result } = await a.rpc('SendMessage', { message: { messageId: 'm', role: 'ROLE_USER', parts } });
  const reply = result.task.artifacts?.[0].parts[0].text ?? JSON.stringify(result);
  for (const expected of [/marmalade/, /dot\.png/]) assert.match(reply, expected);
  // The others are set up with a model that they do not know to take images.
  if (name === 'claude' || name === 'gemini') assert.match(reply, /iVBORw0KGgo/);
});

test.run();
