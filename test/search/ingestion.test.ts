import assert from 'node:assert/strict';
import { PassThrough, Readable } from 'node:stream';
import { it } from 'node:test';
import { setImmediate } from 'node:timers/promises';
import { createIndex, type IndexOptions, type Progress } from '../../src/index.js';
import { BACKENDS, describeOn, type Subject } from '../support/devices.js';
import { createRandom } from '../support/random.js';
import { assertExact, makeData } from '../support/search-oracle.js';
import { cancelledAt, DIMENSION, range, rebuilt } from './approximate/fixtures.js';

const ROWS = 1500;
const MIB = 2 ** 20;
const dimension = DIMENSION;
const data = makeData(createRandom(1), 'uncentred', ROWS, dimension, 6);
const rows = (first: number, end: number) => data.corpus.subarray(first * dimension, end * dimension);

const open = ({ device }: Pick<Subject, 'device'>, options: Partial<IndexOptions> = {}) =>
  createIndex({ device, dimension, metric: 'euclidean', ...options });

/** A source that gives the pieces, and notes that it was closed. */
function watched(pieces: Iterable<unknown>) {
  const source = {
    isClosed: false,
    async *[Symbol.asyncIterator]() {
      try {
        for (const piece of pieces) {
          if (piece instanceof Error) throw piece;
          yield piece as Float32Array;
          await setImmediate();
        }
      } finally {
        source.isClosed = true;
      }
    },
  };
  return source;
}

function* forever(piece: Float32Array) {
  for (;;) yield piece;
}

describeOn('a stream of rows', BACKENDS, (subject) => {
  for (const precision of ['f32', 'int8'] as const) {
    it(`gives the index that one array does, in ${precision}, though the source reuses its array`, async () => {
      async function* pieces() {
        const [random, reused] = [createRandom(2), new Float32Array(200 * dimension)];
        for (let first = 0, count = 1; first < ROWS; first += count, count = random.int(200)) {
          const piece = rows(first, first + count);
          reused.set(piece);
          yield reused.subarray(0, piece.length);
          reused.fill(NaN);
          await setImmediate();
        }
      }
      await using streamed = await open(subject, { precision });
      await using whole = await open(subject, { precision });
      const reports: Progress[] = [];
      await streamed.add(pieces(), { onProgress: (progress) => reports.push(progress) });
      await whole.add(data.corpus);
      assert.deepEqual(await streamed.search(data.queries), await whole.search(data.queries));
      assert.ok(reports.every(({ done, total }, n) => done <= total && done > (reports[n - 1]?.done ?? 0)));
      assert.deepEqual(reports.at(-1), { done: ROWS, total: ROWS });
    });
  }
});

describeOn('a stream of rows', ['cpu'], (subject) => {
  const used = () => subject.device.memory.usage().used;

  it('takes pieces of every kind, after other rows, and sets off a rebuild', async () => {
    await using index = await open(subject, { algorithm: 'ivf-flat', iterations: 1 });
    await index.add(Readable.from([]));
    await index.add(rows(0, 300));
    await index.build();
    await index.add(
      Readable.from([[...rows(300, 302)], [], [rows(302, 303)], Float64Array.from(rows(303, 400))]),
    );
    await rebuilt(index);
    assert.deepEqual([index.size, index.stats().builds, index.stats().changes], [400, 2, 0]);
    const hits = await index.search(data.queries, { targetRecall: 1 });
    assertExact(hits, { ...data, corpus: rows(0, 400), metric: 'euclidean', k: 10 });
  });

  it('adds nothing, and closes the source, whatever fails', async () => {
    await using index = await open(subject);
    await index.add(rows(0, 10));
    const before = used();
    const [good, broken] = [rows(10, 20), new Error('broken')];
    const throwing = () => {
      throw broken;
    };
    for (const [pieces, options, error] of [
      [[good, good, good.with(40, NaN), good], {}, /row 1 has NaN at position 4.* piece 2, after 20 rows/],
      [[good, 'text', good], {}, { code: 'INVALID_ARGUMENT' }],
      [[good, good, broken], {}, broken],
      [forever(good), { onProgress: throwing }, broken],
      [forever(good), cancelledAt(0), { code: 'CANCELLED' }],
    ] as const) {
      const source = watched(pieces);
      await assert.rejects(index.add(source, options), error);
      await setImmediate();
      assert.deepEqual([index.size, used(), source.isClosed], [10, before, true]);
    }
  });

  it('stops an endless source at the end of the pool, and reads at most two blocks ahead', async () => {
    await using device = await subject.open(16 * MIB);
    await using index = await open({ device }, { precision: 'f32' });
    let [given, uploaded, lead] = [0, 0, 0];
    async function* endless() {
      for (;;) {
        lead = Math.max(lead, given - uploaded);
        given += ROWS;
        yield data.corpus;
      }
    }
    const onProgress = ({ done }: Progress) => {
      uploaded = done;
    };
    await assert.rejects(index.add(endless(), { onProgress }), { code: 'OUT_OF_MEMORY' });
    assert.ok(lead >= ROWS, 'a piece is fetched while the last is uploaded');
    assert.ok(4 * dimension * lead <= 8 * MIB);
    assert.deepEqual([index.size, device.memory.usage().used], [0, index.memoryBytes]);
    assert.ok(index.memoryBytes < 1024);
  });

  it('copies a row a few times, however small the pieces or the streams', async (t) => {
    await using index = await open(subject, { precision: 'f32' });
    const allocate = t.mock.method(subject.device, 'allocate');
    await index.add(watched(range(300).map((row) => rows(row, row + 1))));
    for (const row of range(100, 300)) await index.add(watched([rows(row, row + 1)]));
    const shardBytes = allocate.mock.calls.map(({ result }) => result?.byteLength as number);
    assert.ok(shardBytes.reduce((sum, bytes) => sum + bytes) < 15 * rows(0, 400).byteLength);
    assert.ok(index.memoryBytes < 1.05 * rows(0, 400).byteLength);
    assertExact(await index.search(data.queries), {
      ...data,
      corpus: rows(0, 400),
      metric: 'euclidean',
      k: 10,
    });
  });

  it('lets searches and removals go on while the source is slow, and keeps other calls in order', async () => {
    const index = await open(subject);
    const nearest = async (row: number, filter?: Uint8Array) =>
      (await index.search(rows(row, row + 1), { k: 1, filter })).ids[0];
    await index.add(rows(0, 2));
    const [slow, next] = range(2).map(() => new PassThrough({ objectMode: true }));
    const adds = [index.add(slow), index.add(next)];
    slow.write(rows(2, 4));
    next.end(rows(4, 6));
    assert.equal(await index.remove(0), 1);
    assert.deepEqual([await nearest(3), index.size], [1, 2]);
    const later = [index.add(rows(6, 7)), index.remove(2), nearest(3), nearest(4), nearest(6), index.close()];
    slow.end();
    await Promise.all(adds);
    assert.deepEqual(await Promise.all(later), [undefined, 1, 3, 4, 6, undefined]);
  });

  it('takes a filter that was made before the stream ended', async () => {
    await using index = await open(subject);
    await index.add(rows(0, 2));
    const adding = index.add(watched([rows(2, 4)]));
    const searches = [];
    while (index.size === 2) {
      // Several at a time, so that some are waiting whenever the stream ends.
      for (const _ of range(4))
        searches.push(index.search(rows(2, 4), { k: 1, filter: Uint8Array.of(0, 1) }));
      await searches.at(-4);
    }
    await adding;
    for (const { ids } of await Promise.all(searches)) assert.deepEqual([...ids], [1, 1]);
    await assert.rejects(index.search(rows(2, 4), { filter: Uint8Array.of(0, 1) }), /filter has 2 bytes/);
  });

  it('can be cancelled while the source hangs, and closes a source that it never starts', async () => {
    const index = await open(subject);
    let closed = 0;
    const hanging = {
      [Symbol.asyncIterator]: () => ({
        next: () => new Promise<never>(() => {}),
        return: async () => ({ done: true as const, value: closed++ }),
      }),
    };
    const stop = new AbortController();
    const [adding, after] = [index.add(hanging, { signal: stop.signal }), index.add(rows(0, 1))];
    await setImmediate();
    stop.abort();
    await assert.rejects(adding, { code: 'CANCELLED' });
    await after;
    await index.close();
    await assert.rejects(index.add(hanging), { code: 'USE_AFTER_CLOSE' });
    assert.deepEqual([index.size, closed], [1, 2]);
  });
});
