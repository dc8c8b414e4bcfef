// The dashboard: a client of the operator API. Text from agents and peers only ever becomes text nodes.
import { render, type VNode } from 'preact';
import { useState } from 'preact/hooks';
import { failureOf } from '../base/errors.ts';
import { isSignedIn, signIn } from './api.ts';
import { useWhileShown, useWindowValue } from './live.ts';
import { Copyable, Trouble } from './views/pieces.tsx';
import { Shell } from './views/shell.tsx';

function Page(): VNode | null {
  const signedIn = useWindowValue('storage', isSignedIn);
  const hash = useWindowValue('hashchange', () => location.hash);
  const code = /^#code=(\w*)/.exec(hash)?.[1];
  const [refusal, setRefusal] = useState<string>();
  useWhileShown(code ?? '', async () => {
    if (code === undefined) return;
    const failure = await signIn(code).then(() => undefined, failureOf);
    const isSpent = failure?.code === 'unauthorized';
    setRefusal(isSpent ? 'That link has been used, or is more than two minutes old.' : failure?.message);
    location.replace('#/');
  });

  if (code !== undefined) return null;
  if (signedIn) return <Shell hash={hash} />;
  document.title = 'Sign in · a2a-mesh';
  return (
    <main class="welcome">
      <img src="/icon.svg" alt="" width="56" height="56" />
      <h1>Sign in from your terminal</h1>
      <Trouble message={refusal} />
      <p>Run this on the node's machine. It makes a link that works once.</p>
      <Copyable text="a2a-mesh open" />
      <p class="quiet">
        For a phone, add <code>--qr</code>.
      </p>
    </main>
  );
}

render(<Page />, document.body);
