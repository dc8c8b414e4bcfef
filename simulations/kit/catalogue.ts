import { readdirSync } from 'node:fs';

const folder = new URL('../scenarios/', import.meta.url);
const files = await Promise.all(
  readdirSync(folder)
    .sort()
    .map((file) => import(new URL(file, folder).href)),
);

/** Every scenario by name: `{ play(world), slow?, long?, alone?, minutes? }`. */
export const SCENARIOS = Object.assign({}, ...files.map((file) => file.scenarios));
