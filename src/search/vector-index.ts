import * as z from 'zod/mini';
import { dtypeOf } from '../core/dtypes.js';
import { invalidArgument } from '../core/errors.js';
import { type LongOperationOptions, longOperationFields, parseOptions, show } from '../core/options.js';
import { pathOf } from '../io/input-file.js';
import type { Recall } from './approximate/effort.js';
import type { Parameters } from './approximate/structure.js';
import type { BatchStats } from './batch-stats.js';
import type { SearchResult } from './hits.js';
import type { IndexCore } from './index-core.js';
import {
  type AlgorithmName,
  type BatchSettings,
  type BuildOptions,
  batchFields,
  buildFields,
  checkSettings,
  parseSearchOptions,
  type SearchOptions,
  searchOptions,
} from './index-options.js';
import { isStream } from './ingestion.js';
import type { Precision } from './layout.js';
import type { Metric } from './metric.js';
import { dimensionField } from './options.js';
import { Rows, type Vectors } from './rows.js';
import { readIndex, saveIndex } from './saved/index-file.js';
import { Mirrored, type Routed } from './serving/mirrored.js';
import {
  type PlacementOptions,
  place,
  placementFields,
  type ServeOn,
  serveOnOf,
} from './serving/placement.js';

export interface IndexOptions extends PlacementOptions, BuildOptions {
  /** Values in a row: at most 16,384. */
  dimension: number;
}

export interface LoadOptions extends PlacementOptions, Partial<BatchSettings>, LongOperationOptions {}

export interface IndexStats {
  /** What the last build settled on, such as `lists` or `graphDegree`. */
  readonly parameters: Parameters;
  /** The effort and the measured recall of the latest search that had a target. */
  readonly recall: Recall | undefined;
  readonly removed: number;
  /** Rows added or removed since the last build. */
  readonly changes: number;
  readonly builds: number;
  readonly rebuilding: boolean;
  /** Why the last automatic rebuild failed. Searches go on without it. */
  readonly rebuildError: unknown;
  readonly batcher: BatchStats;
  /** Where searches run: always `device` if that is a CPU. */
  readonly serveOn: ServeOn;
  /** Under `both`, what each side has answered. */
  readonly routed: Routed | undefined;
}

/** Vectors on a device. Calls run in the order in which they are made; leave their arrays alone until they settle. */
export interface VectorIndex extends AsyncDisposable {
  readonly dimension: number;
  readonly metric: Metric;
  readonly precision: Precision;
  /** Under `auto`, what it is using now. */
  readonly algorithm: Exclude<AlgorithmName, 'auto'>;
  /** The rows added so far, removed or not, which is also the next id. */
  readonly size: number;
  /** What the index takes from the pools of the devices that it is served on. */
  readonly memoryBytes: number;
  /** Adds all the rows or none. Ids count from 0 in the order of adding. Searches do not wait for a stream. */
  add(vectors: Vectors | AsyncIterable<Vectors>, options?: LongOperationOptions): Promise<void>;
  /** No later search finds these ids, and none is given out again. Resolves to how many were still there. */
  remove(ids: number | ArrayLike<number>, options?: Pick<LongOperationOptions, 'signal'>): Promise<number>;
  /** Takes in every change so far. The first search would otherwise do the first build. */
  build(options?: LongOperationOptions): Promise<void>;
  search(queries: Vectors, options?: SearchOptions): Promise<SearchResult>;
  /** The effort that a search with these options makes, and its recall as measured on rows of the index. */
  calibrate(options?: Omit<SearchOptions, 'filter' | 'onProgress'>): Promise<Recall>;
  /** Writes the index as it is to one file, which replaces any at `path` in one step. Progress counts bytes. */
  save(path: string | URL, options?: LongOperationOptions): Promise<void>;
  stats(): IndexStats;
  /** Waits for earlier calls, then frees the index's memory. Its device stays open. */
  close(): Promise<void>;
}

const indexOptions = z.strictObject({ ...placementFields, dimension: dimensionField, ...buildFields });
const loadOptions = z.strictObject({ ...placementFields, ...batchFields, ...longOperationFields });
const longOptions = z.strictObject(longOperationFields);
const removeOptions = z.pick(longOptions, { signal: true });
const calibrateOptions = z.omit(searchOptions, { filter: true, onProgress: true });

const EXPECTATION = 'this index has dimension';

function idList(ids: unknown): number[] {
  const list: unknown[] = Array.isArray(ids) || dtypeOf(ids) ? Array.from(ids as ArrayLike<unknown>) : [ids];
  const place = list.findIndex((id) => !Number.isInteger(id) || (id as number) < 0);
  if (place >= 0)
    throw invalidArgument(
      `An id is a whole number from 0 up, not ${show(list[place])}. Nothing was removed.`,
    );
  return list as number[];
}

class Index implements VectorIndex {
  readonly dimension: number;
  readonly metric: Metric;
  readonly precision: Precision;
  readonly #core: IndexCore;

  constructor(core: IndexCore) {
    this.dimension = core.settings.dimension;
    this.metric = core.settings.metric;
    this.precision = core.settings.precision;
    this.#core = core;
  }

  get algorithm(): VectorIndex['algorithm'] {
    return this.#core.algorithm;
  }

  get size(): number {
    return this.#core.store.rows;
  }

  get memoryBytes(): number {
    return this.#core.bytes;
  }

  async add(vectors: Vectors | AsyncIterable<Vectors>, options?: LongOperationOptions): Promise<void> {
    const parsed = parseOptions(longOptions, options, 'add');
    if (isStream(vectors)) return this.#core.addStream(vectors, parsed);
    const rows = new Rows(vectors, {
      dimension: this.dimension,
      noun: 'row',
      expectation: EXPECTATION,
      outcome: 'Nothing was added.',
    });
    await this.#core.add(rows, parsed);
  }

  async remove(ids: number | ArrayLike<number>, options?: LongOperationOptions): Promise<number> {
    return this.#core.remove(idList(ids), parseOptions(removeOptions, options, 'remove').signal);
  }

  async build(options?: LongOperationOptions): Promise<void> {
    await this.#core.build(parseOptions(longOptions, options, 'build'));
  }

  async search(vectors: Vectors, options?: SearchOptions): Promise<SearchResult> {
    const parsed = parseSearchOptions(options);
    const queries = new Rows(vectors, { dimension: this.dimension, noun: 'query', expectation: EXPECTATION });
    return this.#core.search(queries, parsed);
  }

  async calibrate(options?: SearchOptions): Promise<Recall> {
    return this.#core.calibrate(parseOptions(calibrateOptions, options, 'calibrate'));
  }

  async save(path: string | URL, options?: LongOperationOptions): Promise<void> {
    const [file, parsed] = [pathOf(path, 'save'), parseOptions(longOptions, options, 'save')];
    await this.#core.save(() => saveIndex(this.#core, file, parsed), parsed.signal);
  }

  stats(): IndexStats {
    const { approximation, recall, live, changes, builds, isRebuilding, rebuildError } = this.#core;
    return {
      parameters: { ...approximation?.parts.structure.parameters },
      recall,
      removed: live.removed,
      changes: approximation ? changes : 0,
      builds,
      rebuilding: isRebuilding,
      rebuildError,
      batcher: this.#core.batcher.counter.stats(),
      serveOn: serveOnOf(this.#core),
      routed: this.#core instanceof Mirrored ? structuredClone(this.#core.routed) : undefined,
    };
  }

  close(): Promise<void> {
    return this.#core.close();
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }
}

export async function createIndex(options: IndexOptions): Promise<VectorIndex> {
  const parsed = parseOptions(indexOptions, options, 'createIndex');
  const { device, serveOn, minDeviceBatch, cpuDevice, ...settings } = parsed;
  checkSettings(settings, 'createIndex');
  return new Index(await place(parsed, 'createIndex', (create) => create(settings)));
}

/** Opens what `index.save` wrote, on any backend. Progress counts bytes. */
export async function loadIndex(path: string | URL, options?: LoadOptions): Promise<VectorIndex> {
  const [file, parsed] = [pathOf(path, 'loadIndex'), parseOptions(loadOptions, options, 'loadIndex')];
  const { batching, batchWindowUs, maxBatchSize } = parsed;
  const core = await place(parsed, 'loadIndex', (create) =>
    readIndex(file, (saved) => create({ ...saved, batching, batchWindowUs, maxBatchSize }), parsed),
  );
  return new Index(core);
}
