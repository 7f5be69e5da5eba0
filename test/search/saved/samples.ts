// The files in samples/ were written by earlier releases, and every later one has to open them. So neither
// they nor their data may change. To add one, list it here and run write-samples.ts.
import { createHash } from 'node:crypto';
import { join } from 'node:path';
import { ROOT } from '../../../scripts/project.mjs';
import type { IndexOptions, Metric, SearchResult } from '../../../src/index.js';
import { rowOf, trueDistance } from '../../support/search-oracle.js';

export const DIMENSION = 10;
/** Rows at the build, and in the end. */
export const [BUILT, SIZE] = [260, 270];
/** The first goes before the build. */
export const REMOVED = [3, 17, 264];

export const SAMPLES = {
  'v1-flat-f16': { algorithm: 'flat', metric: 'cosine', precision: 'f16' },
  'v1-flat-int8': { algorithm: 'flat', metric: 'dot', precision: 'int8' },
  'v1-ivf-flat': { algorithm: 'ivf-flat', metric: 'euclidean', lists: 8 },
  'v1-ivf-pq': { algorithm: 'ivf-pq', metric: 'euclidean', lists: 8, subVectors: 7, bits: 6, rerank: false },
  'v1-cagra': { algorithm: 'cagra', metric: 'euclidean', graphDegree: 8 },
} satisfies Record<string, Partial<IndexOptions>>;
export type SampleName = keyof typeof SAMPLES;

export const samplePath = (name: string) => join(ROOT, 'test/search/saved/samples', `${name}.lwi`);

/** Whole numbers from -8 to 7. */
export const rowsFrom = (label: string, count: number) =>
  Float32Array.from(
    createHash('shake128', { outputLength: count * DIMENSION })
      .update(label)
      .digest(),
    (byte) => (byte & 15) - 8,
  );

export const CORPUS = rowsFrom('corpus', SIZE);
export const QUERIES = rowsFrom('queries', 20);

/** The share of hits that are as near as the k-th of a float64 scan of the rows that are not `removed`. */
export function recallOf(
  { ids }: SearchResult,
  metric: Metric,
  corpus: Float32Array,
  removed: number[],
  k = 10,
) {
  let right = 0;
  for (let query = 0; query * k < ids.length; query++) {
    const distances = Array.from({ length: corpus.length / DIMENSION }, (_, id) =>
      removed.includes(id)
        ? Infinity
        : trueDistance(metric, rowOf(QUERIES, DIMENSION, query), rowOf(corpus, DIMENSION, id)).distance,
    );
    const limit = distances.toSorted((a, b) => a - b)[k - 1];
    for (const id of new Set(ids.subarray(query * k, (query + 1) * k))) if (distances[id] <= limit) right++;
  }
  return right / ids.length;
}
