import assert from 'node:assert/strict';
import { it } from 'node:test';
import { setImmediate, setTimeout } from 'node:timers/promises';
import { createIndex, type IndexOptions, LanewiseError } from '../../src/index.js';
import { describeOn } from '../support/devices.js';
import { createRandom } from '../support/random.js';
import { assertExact, makeData, rowOf } from '../support/search-oracle.js';
import { DIMENSION, filterOf, range } from './approximate/fixtures.js';

const ROWS = 300;
const dimension = DIMENSION;
const { corpus, queries } = makeData(createRandom(1), 'gaussian', ROWS, dimension, 300);
const query = (n: number) => rowOf(corpus, dimension, n);
/** A search that sat out this window would time its test out. */
const LONG = { batchWindowUs: 60_000_000 };
const SOON = { timeout: 50_000 };

describeOn('the batcher', ['cpu'], (subject) => {
  async function open(options: Partial<IndexOptions> = {}) {
    const index = await createIndex({ device: subject.device, dimension, metric: 'euclidean', ...options });
    await index.add(corpus);
    return index;
  }

  /** Calls back as the next job goes to the device. */
  function onNextJob(t: it.TestContext, act: () => void) {
    const { queue } = subject.device;
    const submit = t.mock.method(queue, 'submit', (...args: Parameters<typeof queue.submit>) => {
      submit.mock.restore();
      const job = queue.submit(...args);
      act();
      return job;
    });
  }

  for (const [options, launches, coalesced] of [
    [{}, 2, 300],
    [{ maxBatchSize: 299 }, 2, 299],
    [{ batching: false }, 300, 0],
  ] as const) {
    it(`takes ${launches} launches for 300 searches made at once, given ${JSON.stringify(options)}`, async () => {
      await using index = await open(options);
      const none = { queries: 0, coalesced: 0, launches: 0, meanBatch: 0, p99LatencyMs: 0 };
      assert.deepEqual(index.stats().batcher, none);
      const start = performance.now();
      const found = await Promise.all(range(300).map((n) => index.search(query(n), { k: 1 })));
      const { p99LatencyMs, ...counts } = index.stats().batcher;
      assert.deepEqual(counts, { queries: 300, coalesced, launches, meanBatch: 300 / launches });
      assert.ok(p99LatencyMs > 0 && p99LatencyMs <= performance.now() - start);
      assert.deepEqual(
        found.map(({ ids }) => [...ids]),
        range(300).map((n) => [n]),
      );
    });
  }

  it('keeps callers together that come back as soon as they are answered', SOON, async () => {
    await using index = await open(LONG);
    await Promise.all(
      range(8).map(async (n) => {
        for (let round = 0; round < 5; round++) {
          await index.search(query(n));
          for (let depth = 0; depth < 5 * n; depth++) await undefined;
        }
      }),
    );
    assert.equal(index.stats().batcher.launches, 5);
  });

  it('adds no wait when idle, and otherwise waits until full or followed by another call', SOON, async () => {
    await using index = await open({ ...LONG, maxBatchSize: 3 });
    for (const n of range(3)) await index.search(query(n));
    const calls = range(4).map((n) => index.search(query(n)));
    await calls[0];
    await setTimeout(10);
    assert.equal(index.stats().batcher.queries, 6);
    await Promise.all([...calls, index.search(query(4)), index.search(query(5))]);
    assert.equal(index.stats().batcher.launches, 5);
    await Promise.all([...range(4).map((n) => index.search(query(n))), index.remove([])]);
  });

  it('gives each caller its own k and filter', async () => {
    await using index = await open();
    const filters = [undefined, filterOf(ROWS, (id) => id % 2 === 0), filterOf(ROWS, (id) => id < 3)];
    await Promise.all(
      range(60).map(async (n) => {
        const own = { k: n === 0 ? 400 : n, filter: filters[n % 3] };
        const probe = rowOf(queries, dimension, n);
        const hits = await index.search([[...probe]], own);
        assertExact(hits, { corpus, queries: probe, dimension, metric: 'euclidean', ...own });
        assert.equal(hits.ids.buffer.byteLength, 4 * own.k, "it holds no other caller's hits");
      }),
    );
    assert.equal(index.stats().batcher.launches, 4);
  });

  for (const options of [
    { algorithm: 'flat', metric: 'sqeuclidean' },
    { algorithm: 'ivf-pq', metric: 'dot', rerank: false },
  ] as const) {
    it(`lets no query's magnitude, effort or target touch another's, under ${options.algorithm}`, async () => {
      await using index = await open(options);
      const efforts = [{}, { nProbe: 1 }, { targetRecall: 0.3 }];
      const calls = [1, 1e37, 1e-3, 1e-20, 0].flatMap((scale, n) =>
        efforts.map(
          (effort) => () =>
            index.search(
              query(n).map((value) => value * scale),
              effort,
            ),
        ),
      );
      const together = await Promise.all(calls.map((call) => call()));
      for (const [n, call] of calls.entries()) assert.deepEqual(together[n], await call());
    });
  }

  it('refuses only the caller who is at fault', async () => {
    await using index = await open();
    const settled = await Promise.allSettled([
      index.search(query(0)),
      index.search(query(1).with(3, NaN)),
      index.search(query(2).subarray(1)),
      index.search(query(3), { k: 0 }),
      index.search(query(4), { filter: new Uint8Array(1) }),
      index.search(query(5), { signal: AbortSignal.abort() }),
      index.search(query(6), { onProgress: () => assert.fail() }),
      index.search(query(7)),
    ]);
    assert.deepEqual(
      settled.map((one) => (one.status === 'fulfilled' ? one.value.ids[0] : one.reason.code)),
      [0, ...Array(4).fill('INVALID_ARGUMENT'), 'CANCELLED', 'ERR_ASSERTION', 7],
    );
  });

  it('answers each alone where their launch finds no memory', async (t) => {
    await using index = await open();
    t.mock.method(subject.device, 'allocate').mock.mockImplementationOnce(() => {
      throw new LanewiseError('OUT_OF_MEMORY', 'The pool is full.');
    });
    const found = await Promise.all(range(3).map((n) => index.search(query(n))));
    assert.deepEqual([found.map(({ ids }) => ids[0]), index.stats().batcher.launches], [[0, 1, 2], 3]);
  });

  it('lets a caller cancel before or during the launch, and answers the rest', async (t) => {
    await using index = await open();
    const stops = range(3).map(() => new AbortController());
    const calls = stops.map(({ signal }, n) => index.search(query(n), { signal }));
    stops[0].abort('before');
    onNextJob(t, () => stops[1].abort('during'));
    await assert.rejects(calls[0], { code: 'CANCELLED', cause: 'before' });
    await assert.rejects(calls[1], { code: 'CANCELLED', cause: 'during' });
    assert.equal((await calls[2]).ids[0], 2);
  });

  it('stops a first build only when all who wait for it have cancelled', async (t) => {
    await using index = await open({ algorithm: 'ivf-flat' });
    const { used } = subject.device.memory.usage();
    for (const leaving of [2, 1]) {
      const stops = range(2).map(() => new AbortController());
      onNextJob(t, () => range(leaving).map((n) => stops[n].abort()));
      const settled = await Promise.allSettled(stops.map(({ signal }) => index.search(query(0), { signal })));
      assert.equal(settled.filter(({ status }) => status === 'rejected').length, leaving);
      assert.equal(index.stats().builds, 2 - leaving);
      if (leaving === 2) assert.equal(subject.device.memory.usage().used, used);
    }
  });

  it('keeps searches in their places among other calls', async () => {
    const index = await open();
    const far = new Float32Array(dimension).fill(9);
    const nearest = async () => (await index.search(far, { k: 1 })).ids[0];
    const calls = [nearest(), index.add(far), nearest(), nearest(), index.remove(ROWS), nearest()];
    const closed = index.close();
    await assert.rejects(nearest(), { code: 'USE_AFTER_CLOSE' });
    const [first, ...rest] = await Promise.all(calls);
    assert.deepEqual(rest, [undefined, ROWS, ROWS, 1, first]);
    await closed;
    await setImmediate();
    await assert.rejects(nearest(), { code: 'USE_AFTER_CLOSE' });
  });

  it('refuses bad options', async () => {
    for (const options of [{ batching: 1 }, { batchWindowUs: -1 }, { maxBatchSize: 0 }])
      await assert.rejects(open(options as never), { code: 'INVALID_ARGUMENT' });
    await using index = await open();
    for (const options of [null, [], { nProbe: 0.5 }, { efSearch: '3' }, { targetRecall: 0 }, { signal: {} }])
      await assert.rejects(index.search(query(0), options as never), { code: 'INVALID_ARGUMENT' });
    assert.equal((await index.search(query(0), { k: undefined })).ids.length, 10);
  });
});
