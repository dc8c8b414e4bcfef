// The config's JSON Schema, for editors. Its shape comes from the loader's own schema, and its words from the manual.
import { readFileSync } from 'node:fs';
import { z } from 'zod';
import { configSchema } from '../src/config/schema.ts';

/** Each key in the tables of docs/config.md, with what its row says. */
export function documentedKeys() {
  const rows = readFileSync('docs/config.md', 'utf8').matchAll(/^\| (`.*?) +\| (.*?) +\| (.*?) *\|$/gm);
  return new Map(
    [...rows].flatMap(([, keys, defaults, meaning]) => {
      // A row with several keys gives one default for them all, or one for each.
      const each = defaults.split(/[,;] /);
      return [...keys.matchAll(/`(.*?)`/g)].map(([, key], at) => [key, { meaning, usual: each[at] ?? defaults }]);
    }),
  );
}

/** Every part of a JSON Schema that a key of the config leads to, by that key. */
export function* partsOf(schema, path = []) {
  if (path.length > 0) yield [path.join('.'), schema];
  for (const choice of [schema, ...(schema.anyOf ?? [])]) {
    for (const [key, part] of Object.entries(choice.properties ?? {})) yield* partsOf(part, [...path, key]);
    if (choice.additionalProperties) yield* partsOf(choice.additionalProperties, [...path, 'NAME']);
  }
}

export function configJsonSchema() {
  const schema = z.toJSONSchema(configSchema, { io: 'input', target: 'draft-7' });
  const rows = documentedKeys();
  // The loader takes these shorter forms before it checks a value, so its schema does not show them.
  for (const [key, part] of [['', schema], ...partsOf(schema)]) {
    if (part.type === 'object') part.type = ['object', key.endsWith('mounts.NAME') ? 'string' : 'null'];
    if (part.type === 'array') part.type = ['array', 'string', 'number', 'null'];
    if (key === 'agents.NAME.heartbeat') part.anyOf.push({ type: ['boolean', 'string'] });
    const row = rows.get(key);
    part.description = row && `${row.meaning} Default: ${row.usual}.`.trim();
  }
  return { title: 'a2a-mesh config', ...schema };
}
