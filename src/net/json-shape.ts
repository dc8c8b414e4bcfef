// Measures JSON on its bytes, since parsing and checking it is itself the cost to avoid.
const [QUOTE, BACKSLASH, COMMA, OPEN, CLOSE] = [0x22, 0x5c, 0x2c, 0x7b, 0x7d];

/** Its greatest depth, and its commas outside strings, which is about how many values it has. */
export function shapeOf(json: Uint8Array): { nesting: number; values: number } {
  let [depth, nesting, values] = [0, 0, 0];
  for (let at = 0; at < json.length; at++) {
    const byte = json[at] ?? 0;
    if (byte === QUOTE) {
      for (at++; at < json.length && json[at] !== QUOTE; at++) if (json[at] === BACKSLASH) at++;
    } else if (byte === COMMA) values++;
    else if ((byte | 0x20) === OPEN) nesting = Math.max(nesting, ++depth);
    else if ((byte | 0x20) === CLOSE) depth--;
  }
  return { nesting, values };
}

/** Two bytes make a value, and zod takes about a kilobyte of memory for each one that is wrong. */
export function holdsMoreThan(json: Uint8Array | string, values: number): boolean {
  return json.length > values && shapeOf(typeof json === 'string' ? Buffer.from(json) : json).values > values;
}
