import { createIndex, distances, knn, topK } from '../../src/index.js';
import { openWith } from './open-with.js';
import { createRandom } from './random.js';

const APPROXIMATE = [
  { algorithm: 'ivf-flat' },
  { algorithm: 'ivf-pq' },
  { algorithm: 'ivf-pq', bits: 5, rerank: false },
  { algorithm: 'cagra', graphDegree: 4 },
] as const;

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
    for (const settings of APPROXIMATE) {
      const index = await createIndex({ device, dimension, iterations: 2, targetRecall: 1, ...settings });
      await index.add(corpus.subarray(0, 260 * dimension));
      for (const batch of [queries, queries.subarray(0, dimension)])
        results.push(await index.search(batch, { nProbe: 2, efSearch: 16 }));
    }
    await device.close();
  }
  return results;
}
