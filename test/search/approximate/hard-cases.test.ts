import assert from 'node:assert/strict';
import { it } from 'node:test';
import { createIndex } from '../../../src/index.js';
import { describeOn, NAMED_OR_CPU, openWith } from '../../support/devices.js';
import { createRandom } from '../../support/random.js';
import { rowOf } from '../../support/search-oracle.js';
import { ALGORITHMS, assertRecall, assertSound, filterOf, kthDistances, range } from './fixtures.js';

const dimension = 16;
const k = 10;

/** Unit vectors that fill 10 of the dimensions, each `copies` times over and moved by `noise`. */
function repeated(seed: number, distinct: number, copies = 1, noise = 0) {
  const random = createRandom(seed);
  const rows = range(distinct).map(() => {
    const row = range(dimension).map((column) => (column < 10 ? random.normal() : 0));
    return row.map((value) => value / Math.hypot(...row));
  });
  return Float32Array.from(
    range(copies).flatMap(() => rows.flat().map((value) => value + noise * random.normal())),
  );
}

describeOn('recall where the sample could mislead', NAMED_OR_CPU, (subject) => {
  const queries = repeated(1, 600);
  const open = (metric, algorithm) =>
    createIndex({ device: subject.device, dimension, metric, algorithm, iterations: 4 });

  for (const [name, metric, corpus] of [
    ['20 near copies', 'euclidean', repeated(2, 200, 20, 0.001)],
    ['10 copies, under dot', 'dot', repeated(2, 400, 10)],
    ['120 copies', 'euclidean', repeated(2, 40, 120)],
  ] as const) {
    it(`holds for new queries when each row has ${name}`, async (t) => {
      const search = { corpus, queries, dimension, metric, k };
      const limits = kthDistances(search);
      for (const algorithm of ALGORITHMS) {
        await t.test(algorithm, async () => {
          await using index = await open(metric, algorithm);
          await index.add(corpus);
          assertRecall(await index.search(queries), search, 0.95, limits);
        });
      }
    });
  }

  for (const algorithm of ALGORITHMS) {
    it(`holds in a small part of the rows that is ten times as spread out: ${algorithm}`, async () => {
      const widened = (values: Float32Array) => values.map((value) => 10 * value + 20);
      const corpus = repeated(4, 8000);
      corpus.set(widened(corpus.subarray(0, 600 * dimension)));
      const some = widened(queries.subarray(0, 200 * dimension));
      await using index = await open('euclidean', algorithm);
      await index.add(corpus);
      assertRecall(await index.search(some), { corpus, queries: some, dimension, metric: 'euclidean', k });
    });

    it(`holds when a query's nearest rows are filtered out or removed: ${algorithm}`, async () => {
      const [corpus, metric] = [repeated(3, 8000), 'euclidean'] as const;
      await using index = await open(metric, algorithm);
      await index.add(corpus);
      const some = queries.subarray(0, 40 * dimension);
      const seen = new Set((await index.search(some, { k: 15, targetRecall: 1 })).ids);
      const filter = filterOf(8000, (id) => !seen.has(id));
      const search = { corpus, queries: some, dimension, metric, k, filter };
      const progress: number[] = [];
      const hits = await index.search(some, {
        filter,
        onProgress: ({ done, total }) => progress.push(done / total),
      });
      assert.equal(progress.at(-1), 1);
      assertSound(hits, search);
      assertRecall(hits, search, 0.97);
      await index.remove([...seen]);
      assert.deepEqual(await index.search(some), hits);
      assert.deepEqual((await index.search(rowOf(some, dimension, 0), { k: 3 })).ids, hits.ids.slice(0, 3));
    });
  }
});

it('a graph on a GPU gives a query the same answer alone as in a batch that fills the device', async () => {
  await using device = await openWith('cpu', { schedule: 'lanes', computeUnits: 32 });
  const random = createRandom(5);
  const normal = (rows: number) => Float32Array.from({ length: rows * 64 }, random.normal);
  await using index = await createIndex({
    device,
    dimension: 64,
    algorithm: 'cagra',
    graphDegree: 64,
    iterations: 1,
  });
  await index.add(normal(3000));
  const [queries, options] = [normal(200), { efSearch: 32 }];
  const { ids } = await index.search(queries, options);
  for (const query of range(200)) {
    const alone = await index.search(rowOf(queries, 64, query), options);
    assert.deepEqual(alone.ids, ids.slice(query * k, (query + 1) * k));
  }
});
