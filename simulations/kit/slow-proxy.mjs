// A slow, distant line in front of a node: slow-proxy.mjs HOST PORT DELAY_MS BYTES_PER_SECOND. It listens on PORT + 1.
// Its queue has no limit, as in the worst of home routers.
import { connect, createServer } from 'node:net';
import { setTimeout as pause } from 'node:timers/promises';

const host = process.argv[2];
const [port, delayMs, bytesPerSecond] = process.argv.slice(3).map(Number);
const PACKET_BYTES = 1460;

function carry(source, sink) {
  let lineFreeAt = 0;
  let delivered = Promise.resolve();
  const send = (bytes, deliver) => {
    lineFreeAt = Math.max(lineFreeAt, performance.now()) + (1000 * bytes) / bytesPerSecond;
    const due = lineFreeAt + delayMs;
    delivered = delivered.then(() => due > performance.now() && pause(due - performance.now())).then(deliver);
  };
  source.on('data', (chunk) => {
    for (let at = 0; at < chunk.length; at += PACKET_BYTES) {
      const packet = chunk.subarray(at, at + PACKET_BYTES);
      send(packet.length, () => sink.write(packet));
    }
  });
  source.on('error', () => undefined).on('close', () => send(0, () => sink.end()));
}

createServer({ noDelay: true }, (near) => {
  const far = connect({ host, port, noDelay: true });
  carry(near, far);
  carry(far, near);
}).listen(port + 1, host, () => console.log('ready'));
