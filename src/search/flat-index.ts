import * as z from 'zod/mini';
import { LanewiseError } from '../core/errors.js';
import {
  type LongOperationOptions,
  longOperationFields,
  parseOptions,
  wholeNumber,
} from '../core/options.js';
import type { DeviceRuntime } from '../runtime/device.js';
import { deviceOrShared } from '../runtime/shared-device.js';
import { Turns } from '../runtime/turns.js';
import { emptyHits, finishHits, type SearchResult } from './hits.js';
import { layoutOf, type Precision } from './layout.js';
import { type Metric, unitFor } from './metric.js';
import {
  algorithmField,
  checkFilter,
  type DeviceOption,
  deviceField,
  dimensionField,
  progressCounter,
  type QueryOptions,
  queryFields,
  requireFlat,
  type StorageOptions,
  storageFields,
} from './options.js';
import { rank } from './ranking.js';
import { Rows, type Vectors } from './rows.js';
import { scannersFor } from './scanners.js';
import { Store } from './store.js';

export interface IndexOptions extends DeviceOption, StorageOptions {
  /** Values in a row: at most 16,384. */
  dimension: number;
  algorithm?: 'auto' | 'flat';
}

export interface SearchOptions extends QueryOptions {
  /** For approximate indexes. A flat index is exact, and so meets any value of these three. */
  targetRecall?: number;
  nProbe?: number;
  efSearch?: number;
}

/** Vectors on a device. Calls run in the order in which they are made; leave their arrays alone until they settle. */
export interface VectorIndex extends AsyncDisposable {
  readonly dimension: number;
  readonly metric: Metric;
  readonly precision: Precision;
  readonly algorithm: 'flat';
  /** The rows added so far, which is also the next id. */
  readonly size: number;
  /** What the index takes from its device's pool. */
  readonly memoryBytes: number;
  /** Adds all the rows or none. Ids count from 0 in the order of adding. */
  add(vectors: Vectors, options?: LongOperationOptions): Promise<void>;
  /** Does now the preparation that the next search would otherwise do. */
  build(options?: LongOperationOptions): Promise<void>;
  search(queries: Vectors, options?: SearchOptions): Promise<SearchResult>;
  /** Waits for earlier calls, then frees the index's memory. Its device stays open. */
  close(): Promise<void>;
}

const indexOptions = z.strictObject({
  device: deviceField,
  dimension: dimensionField,
  algorithm: algorithmField,
  ...storageFields,
});
const longOptions = z.strictObject(longOperationFields);
const recallError = { error: 'must be above 0 and at most 1' };
const searchOptions = z.strictObject({
  ...queryFields,
  ...longOperationFields,
  targetRecall: z.optional(z.number(recallError).check(z.gt(0, recallError), z.lte(1, recallError))),
  nProbe: z.optional(wholeNumber(1)),
  efSearch: z.optional(wholeNumber(1)),
});

const EXPECTATION = 'this index has dimension';

class FlatIndex implements VectorIndex {
  readonly dimension: number;
  readonly metric: Metric;
  readonly precision: Precision;
  readonly algorithm = 'flat';
  readonly #store: Store;
  readonly #turns = new Turns();
  #closing: Promise<void> | undefined;

  constructor(device: DeviceRuntime, dimension: number, metric: Metric, precision: Precision) {
    this.dimension = dimension;
    this.metric = metric;
    this.precision = precision;
    this.#store = new Store(device, layoutOf(dimension, precision), metric);
  }

  get size(): number {
    return this.#store.rows;
  }

  get memoryBytes(): number {
    return this.#closing ? 0 : this.#store.bytes;
  }

  async add(vectors: Vectors, options?: LongOperationOptions): Promise<void> {
    const parsed = parseOptions(longOptions, options, 'add');
    const rows = new Rows(vectors, {
      dimension: this.dimension,
      noun: 'row',
      expectation: EXPECTATION,
      outcome: 'Nothing was added.',
    });
    await this.#inTurn(parsed, async () => {
      const largest = await rows.check(parsed.signal);
      await this.#store.add({ rows, start: 0, count: rows.count, largest }, parsed);
    });
  }

  async build(options?: LongOperationOptions): Promise<void> {
    const parsed = parseOptions(longOptions, options, 'build');
    await this.#inTurn(parsed, () => this.#store.build(parsed));
  }

  async search(vectors: Vectors, options?: SearchOptions): Promise<SearchResult> {
    const { k, filter, signal, onProgress } = parseOptions(searchOptions, options, 'search');
    const queries = new Rows(vectors, { dimension: this.dimension, noun: 'query', expectation: EXPECTATION });
    const store = this.#store;
    return this.#inTurn({ signal }, async () => {
      checkFilter(filter, store.rows);
      const unit = unitFor(this.metric, Math.max(store.largest, await queries.check(signal)));
      const hits = emptyHits(queries.count, k);
      if (store.rows === 0) return hits;
      await store.build({ signal });
      const onPairs = progressCounter(queries.count * store.rows, onProgress);
      await rank(
        { device: store.device, segments: store.shards, k, hits, filter, signal, onPairs },
        await scannersFor({ store, queries, unit }, k, signal),
      );
      return finishHits(hits, k, this.metric, unit);
    });
  }

  close(): Promise<void> {
    this.#closing ??= this.#turns.take(() => this.#store.dispose());
    return this.#closing;
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }

  #inTurn<T>({ signal }: LongOperationOptions, work: () => Promise<T>): Promise<T> {
    if (this.#closing) throw new LanewiseError('USE_AFTER_CLOSE', 'The index is closed.');
    return this.#turns.take(() => {
      this.#store.device.queue.requireOpen();
      return work();
    }, signal);
  }
}

export async function createIndex(options: IndexOptions): Promise<VectorIndex> {
  const { device, dimension, metric, precision, algorithm } = parseOptions(
    indexOptions,
    options,
    'createIndex',
  );
  requireFlat(algorithm);
  return new FlatIndex(await deviceOrShared(device), dimension, metric, precision);
}
