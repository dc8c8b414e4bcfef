// Run in a test's namespace: sends a node hostile mDNS, then two sightings, and prints what the node does about it.
import { createSocket } from 'node:dgram';
import { once } from 'node:events';
import { createServer } from 'node:net';

const [target, onLink, offLink] = process.argv.slice(2);
const hex = (number, bytes) => number.toString(16).padStart(bytes * 2, '0');
const label = (text) => hex(text.length, 1) + Buffer.from(text).toString('hex');
const SERVICE = `${['_a2a-mesh', '_tcp', 'local'].map(label).join('')}00`;
const FIRST_NAME = 'c00c';
const query = (count, body) => `00000000${hex(count, 2)}000000000000${body}`;
const response = (count, body) => `000084000000${hex(count, 2)}00000000${body}`;
const repeated = (count, rest) => SERVICE + rest + (FIRST_NAME + rest).repeat(count - 1);

async function send(from, packet) {
  const socket = createSocket('udp4');
  await once(socket.bind(0, from), 'listening');
  await new Promise((sent) => socket.send(Buffer.from(packet, 'hex'), 5353, target, sent));
}

let multicast = 0;
const ear = createSocket('udp4').on('message', () => multicast++);
await once(ear.bind(5353), 'listening');
ear.addMembership('224.0.0.251', onLink);
const server = createServer(({ localAddress }) => {
  console.log(JSON.stringify({ dialled: localAddress, multicast }));
  process.exit();
});
await once(server.listen(0, '0.0.0.0'), 'listening');

await send(onLink, query(5000, repeated(5000, '000c0001')));
await send(onLink, response(2000, repeated(2000, `000c0001000000090002${FIRST_NAME}`)));
await send(onLink, response(9, SERVICE));
const instance = label(`a2a-mesh-${'f'.repeat(16)}`) + SERVICE;
const sighting = response(1, `${instance}0021000100000009000700000000${hex(server.address().port, 2)}00`);
for (const from of [offLink, onLink]) await send(from, sighting);
