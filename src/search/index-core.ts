import { invalidArgument, LanewiseError } from '../core/errors.js';
import type { LongOperationOptions } from '../core/options.js';
import { formatBytes, formatCount } from '../core/sizes.js';
import type { DeviceRuntime } from '../runtime/device.js';
import { unlessCancelled } from '../runtime/streams/cancellation.js';
import { Turns } from '../runtime/turns.js';
import { type ApproximateName, algorithmNamed, effortName } from './approximate/algorithms.js';
import { Approximation, type Snapshot } from './approximate/approximation.js';
import { type InTurn, searchKFor, TRUTH_K, type Tuning } from './approximate/calibration.js';
import { buildFits, type Circumstances, chooseAlgorithm } from './approximate/choice.js';
import { MIN_STRUCTURE_ROWS } from './approximate/structure.js';
import { searchExactly } from './exact-search.js';
import { emptyHits, finishHits, type SearchResult } from './hits.js';
import type { IndexSettings, SearchSettings } from './index-options.js';
import { layoutOf } from './layout.js';
import { countAllowed, LiveRows } from './live-rows.js';
import { unitFor } from './metric.js';
import { checkFilter, progressCounter } from './options.js';
import type { Rows } from './rows.js';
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
  readonly live = new LiveRows();
  approximation: Approximation | undefined;
  builds = 0;
  /** Why the last rebuild that nobody awaited failed. */
  rebuildError: unknown;
  /** From the latest search, or else the build. */
  recall: Recall | undefined;
  private readonly turns = new Turns();
  private rebuild: Rebuild | undefined;
  /** After a failure, the next attempt waits for this many changes. */
  private retryAtChanges = 0;
  private closing: Promise<void> | undefined;

  constructor(device: DeviceRuntime, settings: IndexSettings) {
    this.settings = settings;
    this.store = new Store(device, layoutOf(settings.dimension, settings.precision), settings.metric);
  }

  get algorithm(): ApproximateName | 'flat' {
    const { algorithm } = this.settings;
    return this.approximation?.parts.algorithm ?? (algorithm === 'auto' ? 'flat' : algorithm);
  }

  get bytes(): number {
    return this.closing ? 0 : this.store.bytes + (this.approximation?.bytes ?? 0);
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
    if (this.closing) return Promise.reject(new LanewiseError('USE_AFTER_CLOSE', 'The index is closed.'));
    return this.turns.take(() => {
      this.store.device.queue.requireOpen();
      return work();
    }, signal);
  }

  add(rows: Rows, options: LongOperationOptions): Promise<void> {
    return this.inTurn(async () => {
      const largest = await rows.check(options.signal);
      await this.store.add({ rows, start: 0, count: rows.count, largest }, options);
      this.rebuildIfDue();
    }, options.signal);
  }

  remove(ids: readonly number[], signal: AbortSignal | undefined): Promise<number> {
    return this.inTurn(() => {
      const { rows } = this.store;
      const stray = ids.find((id) => id >= rows);
      if (stray !== undefined)
        throw invalidArgument(
          `There is no id ${stray} among the ${formatCount(rows)} added. Nothing was removed.`,
        );
      const count = this.live.remove(ids, rows);
      this.rebuildIfDue();
      return count;
    }, signal);
  }

  /** Takes in every change so far. Only a first build holds up searches. */
  async build(options: LongOperationOptions): Promise<void> {
    const { signal } = options;
    for (let isDone = false; !isDone; ) {
      // In an object, since the turn must end without waiting for the promise.
      const step = await this.inTurn(async () => {
        if (this.rebuild) return { waiting: unlessCancelled(this.rebuild.ended, { signal }), isLast: false };
        if (this.approximation && this.changes > 0)
          return { waiting: this.startRebuild(options), isLast: true };
        await this.buildIfMissing(options);
        if (!this.approximation) await this.store.build(options);
        return { isLast: true };
      }, signal);
      await step.waiting;
      isDone = step.isLast;
    }
  }

  calibrate(options: SearchSettings): Promise<Recall> {
    return this.inTurn(async () => {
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
    return this.inTurn(() => this.searchNow(queries, options), options.signal);
  }

  /** As `search`, for a caller that holds the turn. */
  async searchNow(queries: Rows, options: SearchSettings): Promise<SearchResult> {
    const { store, live, settings } = this;
    const { k, signal, onProgress } = options;
    checkFilter(options.filter, store.rows);
    const largest = await queries.check(signal);
    const unit = unitFor(settings.metric, Math.max(store.largest, largest));
    const hits = emptyHits(queries.count, k);
    if (store.rows === 0 || queries.count === 0) return hits;
    await this.buildIfMissing({ signal });
    const { approximation } = this;
    const endId = approximation?.parts.endId ?? 0;
    const filter = live.within(options.filter, store.rows);
    const onPairs = progressCounter(queries.count * store.rows, onProgress);
    const search = { store, queries, unit, k, hits, filter, signal };
    if (approximation) {
      const tuning = await this.tune(approximation, options);
      if (!Number.isNaN(tuning.recall)) this.recall = this.describe(tuning);
      const allowed =
        options.filter && filter
          ? { allowedCount: countAllowed(filter.subarray(0, endId)) }
          : { allowedCount: live.countBelow(endId), resident: live.on(store.device, endId) };
      await approximation.search({
        ...search,
        ...allowed,
        largest,
        tuning,
        onQueries: (count) => onPairs(count * endId),
      });
    }
    await searchExactly({
      ...search,
      shards: store.shards.filter(({ firstId }) => firstId >= endId),
      onPairs,
    });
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
    this.closing ??= this.turns
      .take(() => this.rebuild?.stop.abort())
      .then(async () => {
        await this.rebuild?.ended;
        this.approximation?.dispose();
        this.live.dispose();
        this.store.dispose();
      });
    return this.closing;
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
    return targetRecall === 1 || this.changes < this.retryAtChanges
      ? 'flat'
      : chooseAlgorithm(this.circumstances());
  }

  private async buildIfMissing(options: LongOperationOptions): Promise<void> {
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
  private async approximate({ signal, onProgress }: LongOperationOptions, inTurn: InTurn): Promise<void> {
    const { store, settings, approximation: old } = this;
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
    const wanted = this.wanted();
    store.seal(endId);
    let built: Approximation | undefined;
    try {
      if (old && !old.parts.rerank) built = await old.extended(snapshot, control);
      else if (wanted !== 'flat') {
        this.requireRoom(wanted);
        built = await Approximation.build(snapshot, wanted, settings, control, inTurn);
      }
      await inTurn(async () => {
        if (built) this.install(built);
        else this.abandonApproximation();
        this.builds++;
      });
    } catch (error) {
      built?.dispose();
      store.seal(old?.parts.endId ?? 0);
      throw error;
    }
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
  private abandonApproximation(): void {
    this.approximation?.dispose();
    this.approximation = this.recall = undefined;
    this.store.seal(0);
  }

  private startRebuild({ signal, onProgress }: LongOperationOptions): Promise<void> {
    const stop = new AbortController();
    const either = signal ? AbortSignal.any([signal, stop.signal]) : stop.signal;
    const done = this.approximate({ signal: either, onProgress }, (work) => this.turns.take(work, either));
    const forget = (): void => {
      this.rebuild = undefined;
    };
    this.rebuild = { stop, ended: done.then(forget, forget) };
    return done;
  }

  private rebuildIfDue(): void {
    const { approximation, changes } = this;
    if (!approximation || this.rebuild || this.closing || changes < this.retryAtChanges) return;
    if (changes <= this.settings.rebuildThreshold * approximation.parts.rows) return;
    this.startRebuild({}).then(
      // More may have changed meanwhile.
      () => this.inTurn(() => this.rebuildIfDue()).catch(() => undefined),
      (error: unknown) => {
        this.rebuildError = error;
        this.retryAtChanges = 2 * changes;
      },
    );
  }
}
