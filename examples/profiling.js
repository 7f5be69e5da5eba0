// Times the kernels of a search, and saves a trace for Perfetto if it is given a path.
// node examples/profiling.js [trace.json]
import { subscribe } from 'node:diagnostics_channel';
import { writeFile } from 'node:fs/promises';
import { createIndex, openDevice } from 'lanewise';

const DIMENSION = 32;
const ROWS = 1000;
const SEARCHES = 10;

subscribe('lanewise:compile', ({ name, ms }) => console.log(`Compiled ${name} in ${ms.toFixed(1)} ms`));

const device = await openDevice({ profile: true });
const began = performance.now();
const vectors = Float32Array.from({ length: ROWS * DIMENSION }, (_, i) => Math.sin(i * i));
device.profiler.record('making the vectors', performance.now() - began);

const index = await createIndex({ device, dimension: DIMENSION });
await index.add(vectors);
for (let n = 0; n < SEARCHES; n++)
  await index.search(vectors.subarray(n * DIMENSION, (n + 1) * DIMENSION), { k: 5 });

console.log(`\nOn ${device.info.name} (${device.info.backend}):`);
for (const { name, count, totalMs } of device.profiler.summary())
  console.log(`${totalMs.toFixed(3).padStart(9)} ms  ${count} x ${name}`);
const { launches, jobs, graphCache } = device.metrics();
console.log(
  `${launches} launches in ${jobs.completed} jobs, with ${graphCache.hits} hits in the graph cache`,
);

const [path] = process.argv.slice(2);
if (path) await writeFile(path, JSON.stringify(device.profiler.trace()));

await index.close();
await device.close();
