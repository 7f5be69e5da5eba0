import { invalidArgument, LanewiseError } from '../core/errors.js';
import type { LongOperationOptions } from '../core/options.js';
import { formatBytes, formatCount } from '../core/sizes.js';
import type { DeviceRuntime } from '../runtime/device.js';
import { unlessCancelled } from '../runtime/streams/cancellation.js';
import { type ApproximateName, algorithmNamed, effortName } from './approximate/algorithms.js';
import { Approximation, type Snapshot } from './approximate/approximation.js';
import { searchKFor, type Tuning } from './approximate/calibration.js';
import {
  buildFits,
  type Circumstances,
  chooseAlgorithm,
  isWorthApproximating,
} from './approximate/choice.js';
import { type InTurn, TRUTH_K } from './approximate/sample.js';
import { type BuildControl, MIN_STRUCTURE_ROWS } from './approximate/structure.js';
import { Batcher } from './batcher.js';
import { CallOrder } from './call-order.js';
import { searchExactly } from './exact-search.js';
import { cutHits, emptyHits, finishHits, type SearchResult } from './hits.js';
import type { IndexSettings, SearchSettings } from './index-options.js';
import { Ingestion } from './ingestion.js';
import { layoutOf } from './layout.js';
import { countAllowed, LiveRows } from './live-rows.js';
import { unitFor } from './metric.js';
import { checkFilter, DEFAULT_K, progressCounter } from './options.js';
import type { Rows, Vectors } from './rows.js';
import { Store } from './store.js';

/** What a search does to meet a recall, and the recall that this gave on rows of the index. */
export interface Recall {
  readonly k: number;
  readonly recall: number;
  /** Neither is there where the search is exact. */
  readonly nProbe?: number;
  readonly efSearch?: number;
}

interface Rebuild {
  readonly stop: AbortController;
  /** Never rejects. */
  readonly ended: Promise<void>;
}

/**
 * An index on one device. The store has the rows by id. An approximation may cover the first of them, and
 * those added since are searched exactly until a rebuild takes them in.
 */
export class IndexCore {
  readonly settings: IndexSettings;
  readonly store: Store;
  readonly live: LiveRows;
  approximation: Approximation | undefined;
  builds = 0;
  /** Why the last rebuild that nobody awaited failed. */
  rebuildError: unknown;
  /** From the latest search, or else the build. */
  recall: Recall | undefined;
  readonly batcher: Batcher;
  private readonly order = new CallOrder();
  private rebuild: Rebuild | undefined;
  /** Calls of `build` that have not settled. */
  private readonly building = new Set<Promise<void>>();
  /** The `version` that the last build took in. */
  private builtVersion = 0;
  /** Sizes that a stream has taken the index past, while calls that were made at that size may be waiting. */
  private readonly outgrown = new Set<number>();
  /** After a failure, the next attempt waits for this many changes. */
  private retryAtChanges = 0;
  private closing: Promise<void> | undefined;

  constructor(device: DeviceRuntime, settings: IndexSettings, live = new LiveRows()) {
    this.settings = settings;
    this.live = live;
    this.store = new Store(device, layoutOf(settings.dimension, settings.precision), settings.metric);
    this.batcher = new Batcher(
      {
        inTurn: (work) => this.besideStreams(work),
        prepare: (signal) => this.buildIfMissing({ signal }),
        unitFor: (largest) => this.unitFor(largest),
        // An exact search could join any, but a large k would slow the rest.
        classOf: (k) => (this.approximation ? searchKFor(k) : Number(k > TRUTH_K)),
        search: (queries, options) => this.searchNow(queries, options),
      },
      settings,
    );
  }

  get algorithm(): ApproximateName | 'flat' {
    const { algorithm } = this.settings;
    return this.approximation?.parts.algorithm ?? (algorithm === 'auto' ? 'flat' : algorithm);
  }

  get bytes(): number {
    const { store, live, approximation } = this;
    return this.closing ? 0 : store.bytes + live.bytesOn(store.device) + (approximation?.bytes ?? 0);
  }

  get isRebuilding(): boolean {
    return this.rebuild !== undefined;
  }

  /** Rows added or removed since the last build. */
  get changes(): number {
    const { endId = 0, rows = 0 } = this.approximation?.parts ?? {};
    return this.store.rows - endId + rows - this.live.countBelow(endId);
  }

  /** Runs `work` after all earlier calls, and before any later one. */
  inTurn<T>(work: () => T | Promise<T>, signal?: AbortSignal): Promise<T> {
    return this.call(() => this.order.take(this.onOpenDevice(work), signal));
  }

  add(rows: Rows, options: LongOperationOptions): Promise<void> {
    return this.inTurn(async () => {
      const largest = await rows.check(options.signal);
      await this.store.add({ rows, start: 0, count: rows.count, largest }, options);
      this.rebuildIfDue();
    }, options.signal);
  }

  /** Until the source ends, searches and removals go on without its rows, and other calls wait. */
  async addStream(source: AsyncIterable<Vectors>, options: LongOperationOptions): Promise<void> {
    const { store, order } = this;
    const commit = async (signal: AbortSignal): Promise<void> => {
      const { rows } = store;
      await store.addStaged(signal);
      this.outgrown.add(rows);
      void order.besideStreams(() => this.outgrown.delete(rows));
      this.rebuildIfDue();
    };
    const ingestion = new Ingestion(
      source,
      { store, order, dimension: this.settings.dimension, commit },
      options,
    );
    try {
      await this.call(() =>
        order.stream(
          this.onOpenDevice(() => ingestion.run()),
          options.signal,
        ),
      );
    } finally {
      await ingestion.closeSource();
    }
  }

  remove(ids: readonly number[], signal: AbortSignal | undefined): Promise<number> {
    const work = (): number => {
      const { rows } = this.store;
      const stray = ids.find((id) => id >= rows);
      if (stray !== undefined)
        throw invalidArgument(
          `There is no id ${stray} among the ${formatCount(rows)} added. Nothing was removed.`,
        );
      const count = this.live.remove(ids, rows);
      this.rebuildIfDue();
      return count;
    };
    const { rows: known } = this.store;
    return ids.every((id) => id < known) ? this.besideStreams(work, signal) : this.inTurn(work, signal);
  }

  /** Takes in every change so far. Only a first build holds up searches. */
  build(options: LongOperationOptions): Promise<void> {
    const built = this.catchUp(options).finally(() => this.building.delete(built));
    this.building.add(built);
    return built;
  }

  calibrate(options: SearchSettings): Promise<Recall> {
    return this.besideStreams(async () => {
      const { k, signal } = options;
      await this.buildIfMissing({ signal });
      const { approximation } = this;
      if (!approximation) return { k, recall: 1 };
      const { effort, measuredK, recall } = await this.tune(approximation, options);
      if (effort === undefined || !Number.isNaN(recall)) return this.describe({ effort, measuredK, recall });
      const [least, most] = approximation.parts.structure.efforts(measuredK);
      const measured = await approximation.calibration.recallAt(
        measuredK,
        Math.max(least, Math.min(effort, most)),
        signal,
      );
      return this.describe({ effort, measuredK, recall: measured });
    }, options.signal);
  }

  search(queries: Rows, options: SearchSettings): Promise<SearchResult> {
    return (
      this.batcher.join(queries, options) ??
      this.besideStreams(() => this.searchNow(queries, options), options.signal)
    );
  }

  /** As `search`, for a caller that holds the turn. */
  async searchNow(queries: Rows, options: SearchSettings): Promise<SearchResult> {
    const { store, live, settings } = this;
    const { k, ks, signal, onProgress } = options;
    const own = this.ofFullLength(options.filter);
    const unit = this.unitFor(await queries.check(signal));
    const hits = emptyHits(queries.count, k);
    if (store.rows === 0 || queries.count === 0) return hits;
    await this.buildIfMissing({ signal });
    const { approximation } = this;
    const endId = approximation?.parts.endId ?? 0;
    const filter = live.within(own, store.rows);
    const onPairs = progressCounter(queries.count * store.rows, onProgress);
    const search = { store, queries, unit, k, hits, filter, signal };
    if (approximation) {
      const tuning = await this.tune(approximation, options);
      if (!Number.isNaN(tuning.recall)) this.recall = this.describe(tuning);
      const allowed =
        own && filter
          ? { allowedCount: countAllowed(filter.subarray(0, endId)) }
          : { allowedCount: live.countBelow(endId), resident: live.on(store.device, endId) };
      await approximation.search({
        ...search,
        ...allowed,
        ks,
        tuning,
        onQueries: (count) => onPairs(count * endId),
      });
    }
    await searchExactly({
      ...search,
      shards: store.shards.filter(({ firstId }) => firstId >= endId),
      onPairs,
    });
    if (ks) cutHits(hits, k, ks);
    return finishHits(hits, k, settings.metric, unit);
  }

  /** Puts an approximation in place of the last, for a caller that holds the turn. */
  install(approximation: Approximation): void {
    const { endId, rerank } = approximation.parts;
    this.approximation?.dispose();
    this.approximation = approximation;
    this.store.seal(endId);
    if (rerank) this.store.mergeSealed();
    else this.store.dropSealed();
    this.rebuildError = undefined;
    this.retryAtChanges = 0;
    this.recall = undefined;
  }

  close(): Promise<void> {
    this.closing ??= this.call(() => this.order.take(() => undefined)).then(async () => {
      // Only a rebuild that no call is waiting for is stopped.
      await Promise.allSettled(this.building);
      this.rebuild?.stop.abort();
      await this.rebuild?.ended;
      this.dispose();
    });
    return this.closing;
  }

  /** Frees the memory at once, so nothing may be running. */
  dispose(): void {
    this.approximation?.dispose();
    this.live.dispose();
    this.store.dispose();
  }

  /** Grows with every row that is added or removed. */
  private get version(): number {
    return this.store.rows + this.live.removed;
  }

  /** Lets a call take its place in the order. */
  private call<T>(enter: () => Promise<T>): Promise<T> {
    if (this.closing) return Promise.reject(new LanewiseError('USE_AFTER_CLOSE', 'The index is closed.'));
    this.batcher.seal();
    return enter();
  }

  private besideStreams<T>(work: () => T | Promise<T>, signal?: AbortSignal): Promise<T> {
    return this.call(() => this.order.besideStreams(this.onOpenDevice(work), signal));
  }

  private onOpenDevice<T>(work: () => T): () => T {
    return () => {
      this.store.device.queue.requireOpen();
      return work();
    };
  }

  private unitFor(largestInQueries: number): number {
    return unitFor(this.settings.metric, Math.max(this.store.largest, largestInQueries));
  }

  /** A filter that was made before a stream ended allows none of its rows. */
  protected ofFullLength(filter: Uint8Array | undefined): Uint8Array | undefined {
    const { rows } = this.store;
    if (!filter || !this.outgrown.has(filter.length)) {
      checkFilter(filter, rows);
      return filter;
    }
    const full = new Uint8Array(rows);
    full.set(filter);
    return full;
  }

  /** An effort that the caller names has no measured recall, which is then NaN. */
  private async tune(approximation: Approximation, options: SearchSettings): Promise<Tuning> {
    const { k, signal, targetRecall = this.settings.targetRecall } = options;
    const { algorithm, structure, rerank } = approximation.parts;
    const named = options[effortName(algorithm)];
    const searchK = searchKFor(k);
    if (named !== undefined) {
      const [least, most] = structure.efforts(searchK);
      const measuredK = searchKFor(Math.min(k, TRUTH_K));
      return { searchK, effort: Math.max(least, Math.min(named, most)), recall: NaN, measuredK };
    }
    if (targetRecall === 1 && rerank) return { searchK, effort: undefined, recall: 1, measuredK: k };
    return approximation.calibration.tune(k, targetRecall, signal);
  }

  private describe({ effort, measuredK, recall }: Omit<Tuning, 'searchK'>): Recall {
    const { algorithm } = this;
    const isExact = effort === undefined || algorithm === 'flat';
    return { k: measuredK, recall, ...(!isExact && { [effortName(algorithm)]: effort }) };
  }

  private circumstances(): Circumstances {
    const { device, rows } = this.store;
    const { settings } = this;
    return {
      rows: rows - this.live.removed,
      dimension: settings.dimension,
      settings,
      room: device.pool.room,
      // A software GPU is no faster than a CPU at anything.
      device: {
        ...device.capabilities,
        schedule: device.info.software ? 'tasks' : device.capabilities.schedule,
      },
    };
  }

  private wanted(): ApproximateName | 'flat' {
    const { algorithm, targetRecall } = this.settings;
    if (algorithm === 'flat' || this.store.rows - this.live.removed < MIN_STRUCTURE_ROWS) return 'flat';
    if (algorithm !== 'auto') return algorithm;
    const { approximation: old } = this;
    if (targetRecall === 1 || (!old && this.changes < this.retryAtChanges)) return 'flat';
    const circumstances = this.circumstances();
    const chosen = chooseAlgorithm(circumstances);
    const { rows, dimension, device } = circumstances;
    // Lack of room for a new approximation is no reason to give up the one that works.
    const keeps = old && chosen === 'flat' && isWorthApproximating(rows, dimension, device.schedule);
    return keeps ? old.parts.algorithm : chosen;
  }

  private async catchUp(options: LongOperationOptions): Promise<void> {
    const { signal } = options;
    let version: number | undefined;
    // The promise is in an object, since the turn must end without waiting for it.
    const step = async (): Promise<{ rebuilt: Promise<void> } | undefined> => {
      version ??= this.version;
      if (this.approximation && (this.changes === 0 || this.builtVersion >= version)) return undefined;
      if (this.rebuild) return { rebuilt: unlessCancelled(this.rebuild.ended, { signal }) };
      if (this.approximation) return { rebuilt: this.startRebuild(options) };
      this.retryAtChanges = 0;
      await this.buildIfMissing(options);
      if (!this.approximation) await this.store.build(options);
      return undefined;
    };
    for (let next = await this.inTurn(step, signal); next; next = await this.order.between(step, signal)) {
      await next.rebuilt;
      if (this.builtVersion >= (version as number)) return;
    }
  }

  protected async buildIfMissing(options: LongOperationOptions): Promise<void> {
    if (this.approximation || this.wanted() === 'flat') return;
    try {
      await this.approximate(options, (work) => work());
    } catch (error) {
      if (this.settings.algorithm !== 'auto' || (error as LanewiseError).code !== 'OUT_OF_MEMORY')
        throw error;
      this.retryAtChanges = 2 * this.changes;
    }
  }

  /** Called in a turn. It changes nothing until it has succeeded. */
  protected async approximate({ signal, onProgress }: LongOperationOptions, inTurn: InTurn): Promise<void> {
    const { store, settings, version, approximation: old } = this;
    const endId = store.rows;
    const snapshot: Snapshot = {
      store,
      dimension: settings.dimension,
      endId,
      live: this.live.mask(endId)?.slice(),
    };
    const control = {
      signal,
      report: (share: number) => onProgress?.({ done: Math.round(share * endId), total: endId }),
    };
    store.seal(endId);
    let built: Approximation | undefined;
    try {
      built = await this.nextApproximation(snapshot, control, inTurn);
      const tuning = built && (await this.tune(built, { k: DEFAULT_K, signal }));
      await inTurn(async () => {
        if (built) this.install(built);
        else this.abandonApproximation();
        this.recall = tuning && this.describe(tuning);
        this.builtVersion = version;
        this.builds++;
      });
    } catch (error) {
      built?.dispose();
      store.seal(old?.parts.endId ?? 0);
      throw error;
    }
  }

  /** Undefined where the exact search is the better one. */
  protected async nextApproximation(
    snapshot: Snapshot,
    control: BuildControl,
    inTurn: InTurn,
  ): Promise<Approximation | undefined> {
    const { approximation: old } = this;
    if (old && !old.parts.rerank) return old.extended(snapshot, this.settings, control, inTurn);
    const wanted = this.wanted();
    if (wanted === 'flat') return undefined;
    this.requireRoom(wanted);
    return this.buildAfresh(snapshot, wanted, control, inTurn);
  }

  protected buildAfresh(
    snapshot: Snapshot,
    name: ApproximateName,
    control: BuildControl,
    inTurn: InTurn,
  ): Promise<Approximation> {
    return Approximation.build(snapshot, name, this.settings, control, inTurn);
  }

  private requireRoom(name: ApproximateName): void {
    const circumstances = this.circumstances();
    if (buildFits(name, circumstances)) return;
    const { rows, dimension, settings, room, device } = circumstances;
    const { building, largestBuffer } = algorithmNamed(name).footprint(rows, dimension, settings);
    const lack =
      building > room
        ? `${formatBytes(building)}, but the pool has ${formatBytes(room)} left`
        : `a buffer of ${formatBytes(largestBuffer)}, but the device allows ${formatBytes(device.maxAllocationBytes)}`;
    throw new LanewiseError(
      'OUT_OF_MEMORY',
      `Building ${name} on ${formatCount(rows)} rows needs ${lack}. The index is as it was.`,
    );
  }

  /** So many rows have been removed that the exact search is the better one. */
  abandonApproximation(): void {
    this.approximation?.dispose();
    this.approximation = this.recall = undefined;
    this.store.seal(0);
  }

  private startRebuild({ signal, onProgress }: LongOperationOptions): Promise<void> {
    const stop = new AbortController();
    const either = signal ? AbortSignal.any([signal, stop.signal]) : stop.signal;
    const done = this.approximate({ signal: either, onProgress }, (work) =>
      this.order.between(work, either),
    ).finally(() => {
      this.rebuild = undefined;
    });
    const ended = done.then(
      // More may have changed meanwhile.
      () => void this.order.between(() => this.rebuildIfDue()),
      () => undefined,
    );
    this.rebuild = { stop, ended };
    return done;
  }

  private rebuildIfDue(): void {
    const { approximation, changes } = this;
    if (!approximation || this.rebuild || this.closing || changes < this.retryAtChanges) return;
    if (changes <= this.settings.rebuildThreshold * approximation.parts.rows) return;
    this.startRebuild({}).catch((error: unknown) => {
      if (this.closing) return;
      this.rebuildError = error;
      this.retryAtChanges = 2 * changes;
    });
  }
}
