// One of our approximate indexes at its defaults. The build is a process's first, so it includes compiling.
import { readFloats } from '../data.mjs';
import { introduce, withIndex } from '../our-index.mjs';
import { timed } from '../timing.mjs';
import { job, serve } from './serve.mjs';

const { dimension, k, algorithm } = job;
const base = readFloats(job.base);

await withIndex(job, async (index, { info }) => {
  const buildMs = await timed(async () => {
    await index.add(base);
    await index.build();
  });
  const together = async (queries, options) => (await index.search(queries, options)).ids;
  const singly = async (queries, options) => {
    const calls = [];
    for (let at = 0; at < queries.length; at += dimension)
      calls.push(index.search(queries.subarray(at, at + dimension), options));
    const ids = new Int32Array(calls.length * k);
    for (const [n, found] of (await Promise.all(calls)).entries()) ids.set(found.ids, n * k);
    return ids;
  };
  const facts = { buildMs, bytes: index.memoryBytes, parameters: index.stats().parameters };
  await serve({ ...introduce(algorithm, info), ...facts }, (queries, { effort, concurrent }) =>
    (concurrent ? singly : together)(queries, { k, nProbe: effort, efSearch: effort }),
  );
});
