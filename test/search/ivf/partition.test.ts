import assert from 'node:assert/strict';
import { it } from 'node:test';
import { withScratch } from '../../../src/runtime/scratch.js';
import { Partition } from '../../../src/search/ivf/partition.js';
import { recordPairGroups, recordProbes } from '../../../src/search/ivf/probes.js';
import { eachResiduals } from '../../../src/search/ivf/residuals.js';
import { describeOn } from '../../support/devices.js';
import { clumped, distance, rowOf, SETTINGS, sourceOf, UNWATCHED } from './fixtures.js';

const [ROWS, STRIDE, LISTS, QUERIES] = [300, 20, 11, 5];
const values = clumped(1, ROWS, STRIDE, 6, 2);
const upTo = (length: number) => Array.from({ length }, (_, n) => n);

describeOn('a partition', ['cpu', 'vulkan'], (subject) => {
  const build = async (measure: 'l2' | 'dot') => {
    const source = sourceOf(subject.device, values, STRIDE, measure);
    const partition = await Partition.build(source, { ...SETTINGS, iterations: 1, lists: LISTS }, UNWATCHED);
    const centroids = await partition.centroids.read();
    const scoresOf = (row: number, by: 'l2' | 'dot') =>
      upTo(LISTS).map((list) => distance(rowOf(values, row, STRIDE), rowOf(centroids, list, STRIDE), by));
    return { source, partition, centroids, scoresOf };
  };

  it('lists each row once, under its nearest centroid, and gives its residual', async () => {
    const { source, partition, centroids, scoresOf } = await build('l2');
    const listOf = (id: number) => scoresOf(id, 'l2').indexOf(Math.min(...scoresOf(id, 'l2')));
    const expected = upTo(LISTS).map((list) => [...source.ids].filter((id) => listOf(id) === list));
    assert.deepEqual([...(await partition.ids.read())], expected.flat());
    assert.deepEqual(
      [...partition.sizes()],
      expected.map((ids) => ids.length),
    );
    const residuals = new Float32Array(partition.rows * STRIDE);
    await eachResiduals(source, partition, UNWATCHED, (commands, { vectors, firstPlace, rows }) =>
      commands.read(vectors, residuals.subarray(firstPlace * STRIDE, (firstPlace + rows) * STRIDE)),
    );
    const wanted = expected.flatMap((ids, list) =>
      ids.flatMap((id) => [
        ...rowOf(values, id, STRIDE).map((value, n) => value - centroids[list * STRIDE + n]),
      ]),
    );
    assert.deepEqual([...residuals], wanted);
  });

  for (const measure of ['l2', 'dot'] as const) {
    it(`probes the nearest lists by ${measure}, and groups the pairs by list`, async () => {
      const { device } = subject;
      const { partition, scoresOf } = await build(measure);
      for (const nProbe of [1, 4, LISTS]) {
        await withScratch(device, async (scratch) => {
          const queries = scratch.allocate('f32', QUERIES * STRIDE);
          const commands = device.commands().write(values.subarray(0, queries.length), queries);
          const probes = recordProbes(partition, commands, scratch, { queries, count: QUERIES }, nProbe);
          const groups = recordPairGroups(partition, commands, scratch, probes, 2);
          await commands.submit();
          const lists = [...(await probes.lists.read())];
          for (const query of upTo(QUERIES)) {
            const scores = scoresOf(query, measure);
            const nearest = upTo(LISTS).sort((a, b) => scores[a] - scores[b]);
            assert.deepEqual(
              new Set(lists.slice(query * nProbe, (query + 1) * nProbe)),
              new Set(nearest.slice(0, nProbe)),
            );
          }
          const byList = upTo(LISTS).map((list) => upTo(lists.length).filter((pair) => lists[pair] === list));
          assert.deepEqual([...(await groups.order.read())], byList.flat());
          const tiles = byList.reduce((sum, pairs) => sum + Math.ceil(pairs.length / 2), 0);
          assert.equal((await groups.tileStarts.read())[LISTS], tiles);
          assert.ok(tiles <= groups.mostTiles);
        });
      }
    });
  }
});
