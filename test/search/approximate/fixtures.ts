import assert from 'node:assert/strict';
import { createRequire } from 'node:module';
import { setTimeout } from 'node:timers/promises';
import type { SearchResult, VectorIndex } from '../../../src/index.js';
import { rowOf, type SearchCase, trueDistance } from '../../support/search-oracle.js';

export const ALGORITHMS = ['ivf-flat', 'ivf-pq', 'cagra'] as const;
/** Kernels are compiled for a dimension, so nearly every test has this one. */
export const DIMENSION = 36;

const SIDE = 28;
/** Each digit has at least this many samples. */
const SAMPLES = 860;

/** The middle of a digit, as the means of 6 x 6 squares. */
function shrink(pixels: number[]) {
  const small = new Float32Array(DIMENSION);
  for (let y = 0; y < 24; y++)
    for (let x = 0; x < 24; x++) small[6 * (y >> 2) + (x >> 2)] += pixels[(y + 2) * SIDE + x + 2] / 16;
  return small;
}

/** Handwritten digits, where row n shows n % 10. No query is among the rows. */
export function digits(rows: number, queryCount: number, dimension = DIMENSION) {
  assert.ok(rows + queryCount <= 10 * SAMPLES && rows % 10 === 0);
  const mnist = createRequire(import.meta.url)('mnist');
  const all = new Float32Array((rows + queryCount) * dimension);
  for (let row = 0; row < rows + queryCount; row++) {
    const pixels = mnist[row % 10].get(Math.floor(row / 10));
    all.set(dimension === DIMENSION ? shrink(pixels) : pixels, row * dimension);
  }
  return { corpus: all.subarray(0, rows * dimension), queries: all.subarray(rows * dimension), dimension };
}

/** The distance of each query's k-th nearest allowed row, by a plain scan. */
export function kthDistances({ corpus, queries, dimension, metric, k, filter }: SearchCase) {
  const rows = Array.from({ length: corpus.length / dimension }, (_, id) => rowOf(corpus, dimension, id));
  const allowed = rows.filter((_, id) => !filter || filter[id]);
  return Array.from({ length: queries.length / dimension }, (_, query) => {
    const target = rowOf(queries, dimension, query);
    const nearest = [];
    for (const row of allowed) {
      const { distance } = trueDistance(metric, target, row);
      if (nearest.length === k && distance >= nearest[k - 1]) continue;
      nearest.push(distance);
      nearest.sort((a, b) => a - b).splice(k);
    }
    return nearest.at(-1) as number;
  });
}

/** The share of the hits that are no further than the true k-th. */
export function recallOf({ ids }: SearchResult, search: SearchCase, limits = kthDistances(search)) {
  const { corpus, queries, dimension, metric, k } = search;
  const right = ids.filter((id, place) => {
    const query = Math.floor(place / k);
    const pair = [rowOf(queries, dimension, query), rowOf(corpus, dimension, id)] as const;
    return id >= 0 && trueDistance(metric, ...pair).distance <= limits[query];
  });
  return right.length / ids.length;
}

export function assertRecall(result: SearchResult, search: SearchCase, target = 0.95, limits?: number[]) {
  const recall = recallOf(result, search, limits);
  assert.ok(recall >= target - 0.02, `recall@${search.k} is ${recall}, for a target of ${target}`);
}

/**
 * What holds however approximate a search is: k distinct allowed rows or all that there are, nearest first, at
 * their true distances. `slack` is how far off a distance may be beyond f32 rounding.
 */
export function assertSound({ ids, distances }: SearchResult, search: SearchCase, slack = 0) {
  const { corpus, queries, dimension, metric, k, filter } = search;
  const rows = corpus.length / dimension;
  const expected = Math.min(k, filter ? filter.filter(Boolean).length : rows);
  assert.equal(ids.length, (queries.length / dimension) * k);
  for (const [place, id] of ids.entries()) {
    const [query, rank] = [Math.floor(place / k), place % k];
    const fail = (problem: string) =>
      assert.fail(`query ${query}, rank ${rank}: id ${id} at ${distances[place]} ${problem}`);
    if (rank >= expected) {
      if (id !== -1 || distances[place] !== Infinity) fail('should be empty');
      continue;
    }
    if (id < 0 || id >= rows || filter?.[id] === 0) fail('is not allowed');
    if (ids.indexOf(id, query * k) !== place) fail('is there twice');
    if (rank > 0 && distances[place] < distances[place - 1]) fail('is out of order');
    const truth = trueDistance(metric, rowOf(queries, dimension, query), rowOf(corpus, dimension, id));
    if (!(Math.abs(distances[place] - truth.distance) <= truth.tolerance + slack))
      fail(`should be at ${truth.distance}`);
  }
}

export const filterOf = (rows: number, allows: (id: number) => boolean) =>
  Uint8Array.from({ length: rows }, (_, id) => Number(allows(id)));

export const range = (length: number, first = 0) => Array.from({ length }, (_, n) => first + n);

export async function rebuilt(index: VectorIndex) {
  do await setTimeout(2);
  while (index.stats().rebuilding);
}

/** Options that cancel a call once its progress reaches a share. */
export function cancelledAt(share: number) {
  const controller = new AbortController();
  const onProgress = ({ done, total }: { done: number; total: number }) => {
    if (done >= share * total) controller.abort();
  };
  return { signal: controller.signal, onProgress };
}
