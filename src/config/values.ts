// The kinds of value in a config. Each also takes its quoted form, since `${VAR}` always gives text.
import { isIP } from 'node:net';
import { homedir } from 'node:os';
import { resolve } from 'node:path';
import { unescape as unescapeUrl } from 'node:querystring';
import { domainToASCII } from 'node:url';
import ipaddr from 'ipaddr.js';
import * as z from 'zod';
import { didYouMean } from '../base/suggest.ts';

export const DEFAULT_PORT = 18010;
const SHORTEST_TOKEN = 24;
const LONGEST_HOST = 253;

type Units = [spelling: RegExp, worth: number][];
const MS_IN: Units = [
  [/^ms$/i, 1],
  [/^(|s|secs?|seconds?)$/i, 1000],
  // A capital M may mean months, and as limits.retention a minute would lose them.
  [/^(m|[Mm]in(ute)?s?)$/, 60_000],
  [/^(h|hrs?|hours?)$/i, 3_600_000],
  [/^(d|days?)$/i, 86_400_000],
];
const BYTES_IN: Units = [
  [/^b?$/i, 1],
  ...[...'kmgt'].flatMap(
    (prefix, index): Units => [
      [new RegExp(`^${prefix}b$`, 'i'), 1000 ** (index + 1)],
      [new RegExp(`^${prefix}ib$`, 'i'), 1024 ** (index + 1)],
    ],
  ),
];

export const text = z
  .union([z.string(), z.number(), z.boolean()], {
    error: ({ input }) => (input === null ? 'has no value. Give one, or take the line out' : 'expected text'),
  })
  .transform((value) => String(value));

/** Text that `read` turns into a value, or else into the message `expected`. `forEditors` is its JSON Schema. */
function readAs<T>(
  expected: string,
  read: (input: string) => T | undefined,
  forEditors: z.GlobalMeta = {},
): z.ZodType<T> {
  return z
    .unknown()
    .meta({ type: ['string', 'number'], ...forEditors })
    .transform((input, context) => {
      const value = typeof input === 'object' ? undefined : read(String(input).trim());
      if (value === undefined) context.addIssue({ code: 'custom', message: `expected ${expected}` });
      return value as T;
    });
}

function scaled(units: Units): (input: string) => number | undefined {
  return (input) => {
    const [, amount, unit = ''] = /^(\d+(?:\.\d+)?) *([a-z]*)$/i.exec(input) ?? [];
    const value = Math.round(Number(amount) * (units.find(([spelling]) => spelling.test(unit))?.[1] ?? 0));
    return value > 0 && Number.isSafeInteger(value) ? value : undefined;
  };
}

/** In milliseconds. */
export const duration = readAs('a time above zero: seconds, or 90s, 10m, 2h, 30d', scaled(MS_IN));
/** In minutes since midnight. */
export const timeOfDay = readAs('a time of day, such as 07:30', (input) => {
  const [, hours, minutes] = /^([01]?\d|2[0-3]):([0-5]\d)$/.exec(input) ?? [];
  return hours === undefined ? undefined : Number(hours) * 60 + Number(minutes);
});
/** In bytes. */
export const size = readAs('a size above zero: bytes, or 64KiB, 32MiB, 4GiB', scaled(BYTES_IN));
export const count = readAs('a whole number above zero', (input) =>
  /^[1-9](\d{0,14}|\d{0,2}([,_]\d{3}){1,4})$/.test(input) ? +input.replace(/\D/g, '') : undefined,
);
export const port = readAs('a port from 0 to 65535', (input) =>
  /^\d+$/.test(input) && +input < 65536 ? +input : undefined,
);
export const flag = readAs(
  'true or false',
  (input) => {
    if (/^(true|yes|on)$/i.test(input)) return true;
    return /^(false|no|off)$/i.test(input) ? false : undefined;
  },
  { type: ['boolean', 'string'] },
);
export const path = readAs('a path that starts with / or ~/', (input) =>
  /^(\/|~(\/|$))/.test(input) ? resolve(input.replace(/^~/, homedir)) : undefined,
);

/** A bearer holds no space, so any that a paste brought along is dropped. */
function readBearer(input: string, shortest = 1): string | undefined {
  const joined = input.replace(/[\s\p{Cf}]/gu, '');
  return joined.length >= shortest && /^[!-~]+$/.test(joined) ? joined : undefined;
}
export const bearer = readAs('ASCII characters', readBearer);
export const token = readAs(
  `at least ${SHORTEST_TOKEN} ASCII characters; leave the key out to have a token generated`,
  (input) => readBearer(input, SHORTEST_TOKEN),
);

export const NAME = /^[\p{L}\p{N}][\p{L}\p{N}._-]{0,62}$/u;
export const name = readAs('a name of letters, digits, ".", "_" and "-"', (input) =>
  NAME.test(input.normalize()) ? input.normalize() : undefined,
);

/** An address, or a range such as 10.0.0.0/8. */
export const ipRange = readAs('an IP address, or a range such as 10.0.0.0/8', (input) =>
  // ipaddr.js alone would read 192.168.1/24 as 192.168.0.1/24, and 010 as eight.
  isIP(input.replace(/\/\d+$/, '')) && (ipaddr.isValid(input) || ipaddr.isValidCIDR(input)) ? input : undefined,
);

/** In ASCII and lower case. */
function readHostName(input: string): string | undefined {
  const host = /^[\w.-]+$/.test(input) ? input.toLowerCase() : /[:/?#\\]/.test(input) ? '' : domainToASCII(input);
  return /^[\w.-]+$/.test(host) && host.length <= LONGEST_HOST ? host : undefined;
}

/** An empty one would mean every interface, so it is refused. */
export const host = readAs('an IP address or a host name, with no port', (input) => {
  const bare = input.replace(/^\[(.*)\]$/, '$1');
  return isIP(bare) ? bare : readHostName(input);
});

/** Turns a name, `host:port`, a URL or an IPv6 address into `host:port`, with IPv6 in brackets. */
export function readAddress(input: string): string | undefined {
  // A scheme with no default port keeps :80 and :443 as they were typed.
  const bare = ipaddr.IPv6.isValid(input) ? `[${input}]` : input.replace(/^https?:\/\//i, '');
  const url = URL.parse(`mesh://${bare}`);
  if (!url || url.port === '0' || /^\w+:\/\//.test(bare)) return undefined;
  const hostname = url.hostname.startsWith('[') ? url.hostname : readHostName(unescapeUrl(url.hostname));
  return hostname && `${hostname}:${url.port || DEFAULT_PORT}`;
}
export const address = readAs('a host name, host:port or URL', readAddress);

/** As a browser writes it in `Origin`. */
export const httpsOrigin = readAs('an https address with no path, such as https://desk.example.net:18010', (input) => {
  const url = URL.parse(input);
  return url?.protocol === 'https:' && url.href === `${url.origin}/` ? url.origin : undefined;
});

export function oneOf<const T extends string>(choices: readonly T[]): z.ZodType<T> {
  return readAs(`one of ${choices.join(', ')}`, (input) => choices.find((choice) => choice === input.toLowerCase()), {
    anyOf: [{ enum: choices }, { type: 'string', pattern: '\\$\\{' }],
  });
}

/** A single item counts as a list of one. */
export function list<T>(item: z.ZodType<T>): z.ZodType<T[]> {
  return z
    .preprocess((input) => (Array.isArray(input) ? input : input == null ? [] : [input]), z.array(item))
    .prefault([]);
}

/** A program's arguments. As one text with spaces they would silently be one argument. */
export const words = z
  .preprocess((input, context) => {
    if (typeof input === 'string' && /\s/.test(input.trim()))
      context.addIssue({ code: 'custom', message: 'expected a list with an item for each argument, such as [-a, b]' });
    return input;
  }, list(text))
  .prefault([]);

/** A key with no value counts as left out. Not for one whose default allows more than a value would. */
export function unlessEmpty<T>(given: z.ZodType<T>): z.ZodType<T | undefined> {
  return z.preprocess((input) => (input === '' || input === null ? undefined : input), given.optional()).optional();
}

/** An empty section counts as one with every default. */
export function section<Shape extends z.ZodRawShape>(shape: Shape): z.ZodType<z.output<z.ZodObject<Shape>>> {
  const known = Object.keys(shape);
  const unknown = ([typed = '']: string[]): string =>
    ['unknown key.', didYouMean(typed, known), `The keys here are ${known.join(', ')}`].filter(Boolean).join(' ');
  const strict = z.strictObject(shape, {
    error: (issue) => (issue.code === 'unrecognized_keys' ? unknown(issue.keys) : 'expected `key: value` lines'),
  });
  return z.preprocess((input) => input ?? {}, strict).prefault({});
}

export function table<T>(key: z.ZodType<string>, value: z.ZodType<T>): z.ZodType<Record<string, T>> {
  return z.preprocess((input) => input ?? {}, z.record(key, value, 'expected `name: value` lines')).prefault({});
}
