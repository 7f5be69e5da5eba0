import assert from 'node:assert/strict';
import { it } from 'node:test';
import { canFit, createIndex, type IndexOptions } from '../../../src/index.js';
import { chooseAlgorithm } from '../../../src/search/approximate/choice.js';
import { describeOn, openWith } from '../../support/devices.js';
import { createRandom } from '../../support/random.js';
import { clumped } from '../ivf/fixtures.js';
import {
  assertRecall,
  assertSound,
  DIMENSION,
  digits,
  filterOf,
  range,
  rebuilt,
  recallOf,
} from './fixtures.js';

const MIB = 2 ** 20;

describeOn('builds', ['cpu'], (subject) => {
  const dimension = DIMENSION;
  const { corpus, queries } = digits(1000, 200);
  const rows = (first: number, end: number) => corpus.subarray(first * dimension, end * dimension);
  const used = () => subject.device.memory.usage().used;

  async function open(options: Partial<IndexOptions> = {}, count = 300) {
    const defaults = {
      device: subject.device,
      dimension,
      metric: 'euclidean',
      algorithm: 'ivf-flat',
    } as const;
    const index = await createIndex({ ...defaults, iterations: 2, ...options });
    await index.add(rows(0, count));
    await index.build();
    return index;
  }

  it('start by themselves once changes pass the threshold, and hold up no search', async () => {
    await using index = await open();
    await index.add(rows(300, 320));
    await index.remove(range(10));
    assert.deepEqual([index.stats().changes, index.stats().rebuilding], [30, false]);
    await index.remove(10);
    assert.equal((await index.search(rows(319, 320))).ids[0], 319);
    assert.deepEqual([index.stats().builds, index.stats().rebuilding], [1, true]);
    await rebuilt(index);
    assert.deepEqual([index.stats().builds, index.stats().changes], [2, 0]);
  });

  it('follow an explicit one, if enough changed while it ran', async () => {
    await using index = await open();
    await index.remove(0);
    await Promise.all([index.build(), index.add(rows(300, 400))]);
    await rebuilt(index);
    assert.deepEqual([index.stats().builds, index.stats().changes], [3, 0]);
  });

  it('are stopped by close, unless a caller is waiting for them', async () => {
    const before = used();
    for (const [added, isAwaited, builds] of [
      [100, false, 1],
      [1, true, 2],
      [100, true, 3],
    ] as const) {
      const index = await open();
      await index.add(rows(300, 300 + added));
      await Promise.all([index.remove(0), isAwaited && index.build(), index.close()]);
      assert.deepEqual(
        [index.stats().builds, index.stats().rebuildError, used()],
        [builds, undefined, before],
      );
    }
  });

  it('that find no room leave the index searching, and say why', async () => {
    await using device = await subject.open(4 * MIB);
    await using index = await open({ device });
    const ballast = device.alloc('u8', device.memory.usage().available - 60_000);
    await index.add(rows(300, 400));
    await rebuilt(index);
    assert.match(String(index.stats().rebuildError), /Building ivf-flat on 400 rows needs/);
    await assert.rejects(index.build(), { code: 'OUT_OF_MEMORY' });
    assert.equal((await index.search(rows(399, 400))).ids[0], 399);
    ballast.dispose();
    await index.build();
    assert.deepEqual([index.stats().builds, index.stats().rebuildError], [2, undefined]);
  });

  for (const options of [{}, { algorithm: 'ivf-pq', rerank: false }] as const) {
    it(`go on after every row is removed, given ${JSON.stringify(options)}`, async () => {
      await using index = await open(options);
      await index.remove(range(300));
      assert.deepEqual([...(await index.search(rows(0, 1), { k: 1 })).ids], [-1]);
      await index.build();
      await index.add(rows(300, 600));
      await index.build();
      const filter = filterOf(600, (id) => id >= 300);
      const search = {
        corpus: rows(0, 600),
        queries,
        dimension,
        metric: 'euclidean',
        k: 10,
        filter,
      } as const;
      const hits = await index.search(queries);
      assertSound(hits, search, 'rerank' in options ? 0.5 : 0);
      assertRecall(hits, search, 'rerank' in options ? 0.7 : 0.95);
    });
  }

  it('keep recall where removal empties the surroundings of a query', async () => {
    await using index = await open({ algorithm: 'ivf-pq', rebuildThreshold: Infinity }, 1000);
    const filter = filterOf(1000, (id) => id % 10 !== 1);
    await index.remove(range(1000).filter((id) => !filter[id]));
    const ones = queries.filter((_, place) => Math.floor(place / dimension) % 10 === 1);
    assertRecall(await index.search(ones), {
      corpus,
      queries: ones,
      dimension,
      metric: 'euclidean',
      k: 10,
      filter,
    });
  });

  it('without raw rows go on measuring recall truly, for any k', async () => {
    await using index = await open({ algorithm: 'ivf-pq', rerank: false, rebuildThreshold: Infinity }, 500);
    const random = createRandom(1);
    const filter = filterOf(1000, () => random.float() < 0.8);
    await index.add(rows(500, 1000));
    await index.remove(range(1000).filter((id) => !filter[id]));
    await index.build();
    const search = { corpus, queries, dimension, metric: 'euclidean', k: 32, filter } as const;
    const { recall } = await index.calibrate({ k: 32 });
    assert.ok(Math.abs(recallOf(await index.search(queries, { k: 32 }), search) - recall) < 0.04);
  });

  it('refuse options that do not go together, and ids that are none', async () => {
    for (const [options, message] of [
      [{ algorithm: 'cagra', lists: 4 }, /lists is for ivf-flat and ivf-pq, not cagra/],
      [{ algorithm: 'auto', rerank: false }, /rerank: false is for ivf-pq/],
      [{ algorithm: 'ivf-pq', subVectors: 37 }, /only 36 values/],
      [{ algorithm: 'cagra', graphDegree: 9, intermediateDegree: 8 }, /cannot pass intermediateDegree/],
      [{ targetRecall: 1.1 }, /targetRecall must be above 0 and at most 1/],
    ] as const)
      await assert.rejects(open(options), { code: 'INVALID_ARGUMENT', message });
    await using index = await open({}, 2);
    for (const ids of [[0, 2], [0, -1], 0.5, '1'])
      await assert.rejects(index.remove(ids as never), { code: 'INVALID_ARGUMENT' });
    assert.equal(index.stats().removed, 0);
  });

  it('that need too large a buffer are refused, as canFit foresees', async () => {
    const { info, capabilities } = subject.device;
    const vast = { ...info, memoryBytes: 2 ** 40, freeMemoryBytes: 2 ** 40 };
    assert.ok((info.maxBufferBytes as number) <= capabilities.maxAllocationBytes);
    const fits = (count: number, algorithm: 'flat' | 'ivf-flat') => canFit(vast, count, 768, { algorithm });
    assert.deepEqual([fits(1e6, 'ivf-flat'), fits(1e7, 'ivf-flat'), fits(1e7, 'flat')], [true, false, true]);
    const card = { ...vast, maxBufferBytes: undefined };
    const fitsCard = (count: number) => canFit(card, count, 128, { algorithm: 'cagra' });
    assert.deepEqual([16e6, 17e6].map(fitsCard), [true, false]);
    await using device = await openWith('cpu', { maxAllocationBytes: 40_000 });
    await using index = await createIndex({ device, dimension, algorithm: 'ivf-flat' });
    await index.add(corpus);
    await assert.rejects(index.build(), { code: 'OUT_OF_MEMORY', message: /needs a buffer of/ });
  });

  it('turn approximate under auto once the index is large, if the target allows', async () => {
    const large = clumped(2, 20_000, 84, 50, 3);
    for (const [targetRecall, algorithm] of [
      [1, 'flat'],
      [0.5, 'ivf-flat'],
    ] as const) {
      const options = { dimension: 84, precision: 'int8', lists: 32, iterations: 1, targetRecall } as const;
      await using index = await createIndex({ device: subject.device, ...options });
      for (const _ of range(9)) await index.add(large);
      await index.build();
      assert.equal(index.algorithm, 'flat');
      await index.add(large);
      await index.build();
      assert.equal(index.algorithm, algorithm);
    }
  });
});

it('auto chooses by size, dimension, memory and device', () => {
  const settings = { seed: 0, iterations: 20, rerank: true };
  for (const [rows, dimension, schedule, room, expected] of [
    [199_999, 768, 'tasks', Infinity, 'flat'],
    [1_000_000, 8, 'tasks', Infinity, 'flat'],
    [1_000_000, 128, 'tasks', Infinity, 'ivf-flat'],
    [1_000_000, 128, 'lanes', Infinity, 'flat'],
    [2_000_000, 128, 'lanes', Infinity, 'cagra'],
    [2_000_000, 768, 'lanes', Infinity, 'ivf-flat'],
    [17_000_000, 128, 'lanes', Infinity, 'ivf-flat'],
    [12_000_000, 768, 'lanes', Infinity, 'ivf-pq'],
    [2_000_000, 768, 'lanes', 1024 * MIB, 'ivf-pq'],
    [2_000_000, 768, 'lanes', MIB, 'flat'],
  ] as const) {
    const device = { schedule, maxAllocationBytes: Infinity };
    assert.equal(chooseAlgorithm({ rows, dimension, settings, room, device }), expected);
  }
});
