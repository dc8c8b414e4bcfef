// npm run bench -- [names]. Each target is a ratio to a baseline that is measured in the same run.
import { loadavg } from 'node:os';
import { rerunWithOnlyLoopback } from '../../test/support/real-agents.ts';
import { withCleanUp } from '../../test/support/suite.ts';
import { agents } from './agents.ts';
import { doors } from './doors.ts';
import * as tasks from './tasks.ts';
import * as trees from './trees.ts';
import { wideTrees } from './wide-trees.ts';

rerunWithOnlyLoopback();

const BENCHMARKS = { ...tasks, ...trees, 'wide-trees': wideTrees, agents, doors };
const names = process.argv.length > 2 ? process.argv.slice(2) : Object.keys(BENCHMARKS);
const unknown = names.find((name) => !Object.hasOwn(BENCHMARKS, name));
if (unknown) throw new Error(`There is no benchmark ${unknown}. There are: ${Object.keys(BENCHMARKS).join(', ')}.`);

console.log(`The load average is ${loadavg()[0].toFixed(1)}. Ratios mean little unless the machine is otherwise idle.`);
for (const name of names) await withCleanUp(BENCHMARKS[name]);
