import { distances, knn, topK } from '../../src/index.js';
import { openWith } from './open-with.js';
import { createRandom } from './random.js';

/** Runs every search kernel, in both schedules, on the CPU. */
export async function runEverySearchKernel() {
  const random = createRandom(11);
  const dimension = 36;
  const corpus = Float32Array.from({ length: 2100 * dimension }, random.normal);
  const queries = corpus.subarray(0, 16 * dimension);
  const results: unknown[] = [];
  for (const schedule of ['tasks', 'lanes'] as const) {
    const device = await openWith('cpu', { schedule });
    results.push(await knn(queries, corpus, { device, dimension }));
    for (const precision of ['f16', 'int8'] as const) {
      results.push(
        await knn(queries.subarray(0, dimension), corpus, { device, dimension, precision, metric: 'dot' }),
      );
    }
    results.push(await topK(await distances(queries, corpus, { device, dimension }), 5, { device }));
    results.push(await topK(Float64Array.from(queries), 5, { device }));
    await device.close();
  }
  return results;
}
