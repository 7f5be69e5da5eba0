import { LanewiseError } from '../core/errors.js';
import type { LongOperationOptions } from '../core/options.js';
import { formatBytes, formatCount } from '../core/sizes.js';
import type { DeviceRuntime } from '../runtime/device.js';
import { unlessCancelled } from '../runtime/streams/cancellation.js';
import { type ApproximateName, algorithmNamed } from './approximate/algorithms.js';
import { Approximation, type Snapshot } from './approximate/approximation.js';
import {
  buildFits,
  type Circumstances,
  chooseAlgorithm,
  isWorthApproximating,
} from './approximate/choice.js';
import { type Recall, recallOf, tuningFor } from './approximate/effort.js';
import type { InTurn } from './approximate/sample.js';
import { type BuildControl, largestBufferWithin, MIN_STRUCTURE_ROWS } from './approximate/structure.js';
import type { IndexSettings } from './index-options.js';
import { layoutOf } from './layout.js';
import type { LiveRows } from './live-rows.js';
import { DEFAULT_K } from './options.js';
import { OrderedIndex } from './ordered-index.js';
import { Store } from './store.js';

interface Rebuild {
  readonly stop: AbortController;
  /** Never rejects. */
  readonly ended: Promise<void>;
}

/**
 * What an index holds, and the builds that change it. The store has the rows by id. An approximation may cover
 * the first of them, and those added since are searched exactly until a rebuild takes them in.
 */
export abstract class IndexState extends OrderedIndex {
  readonly store: Store;
  approximation: Approximation | undefined;
  builds = 0;
  /** Why the last rebuild that nobody awaited failed. */
  rebuildError: unknown;
  /** From the latest search, or else the build. */
  recall: Recall | undefined;
  private rebuild: Rebuild | undefined;
  /** The `version` that the last build took in. */
  private builtVersion = 0;
  /** After a failure, the next attempt waits for this many changes. */
  private retryAtChanges = 0;

  constructor(device: DeviceRuntime, settings: IndexSettings, live: LiveRows) {
    super(settings, live);
    this.store = new Store(device, layoutOf(settings.dimension, settings.precision), settings.metric);
  }

  get algorithm(): ApproximateName | 'flat' {
    const { algorithm } = this.settings;
    return this.approximation?.parts.algorithm ?? (algorithm === 'auto' ? 'flat' : algorithm);
  }

  get isRebuilding(): boolean {
    return this.rebuild !== undefined;
  }

  /** Rows added or removed since the last build. */
  get changes(): number {
    const { endId = 0, rows = 0 } = this.approximation?.parts ?? {};
    return this.store.rows - endId + rows - this.live.countBelow(endId);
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

  protected get isApproximate(): boolean {
    return this.approximation !== undefined;
  }

  /** Whether the next search would start with a first build. */
  get lacksBuild(): boolean {
    return !this.approximation && this.wanted() !== 'flat';
  }

  /** The live rows by which `auto` judges whether the index is large. */
  protected get rowsInAll(): number {
    return this.store.rows - this.live.removed;
  }

  protected requireOpenDevice(): void {
    this.store.device.queue.requireOpen();
  }

  protected noteChange(): void {
    this.rebuildIfDue();
  }

  protected async stopBackgroundWork(): Promise<void> {
    this.rebuild?.stop.abort();
    await this.rebuild?.ended;
  }

  dispose(): void {
    this.approximation?.dispose();
    this.live.dispose();
    this.store.dispose();
  }

  /** Grows with every row that is added or removed. */
  private get version(): number {
    return this.store.rows + this.live.removed;
  }

  private circumstances(): Circumstances {
    const { device, rows } = this.store;
    const { settings } = this;
    return {
      rows: rows - this.live.removed,
      rowsInAll: this.rowsInAll,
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
    const { dimension, device } = circumstances;
    // Lack of room for a new approximation is no reason to give up the one that works.
    const keeps =
      old && chosen === 'flat' && isWorthApproximating(this.rowsInAll, dimension, device.schedule);
    return keeps ? old.parts.algorithm : chosen;
  }

  protected async catchUp(options: LongOperationOptions): Promise<void> {
    const { signal } = options;
    let version: number | undefined;
    // The promise is in an object, since the turn must end without waiting for it.
    const step = async (): Promise<{ rebuilt: Promise<void> } | undefined> => {
      version ??= this.version;
      if (this.approximation && (this.changes === 0 || this.builtVersion >= version)) return undefined;
      if (this.rebuild) return { rebuilt: unlessCancelled(this.rebuild.ended, { signal }) };
      if (this.approximation) return { rebuilt: this.startRebuild(options) };
      this.retryAtChanges = 0;
      if (this.settings.buildInBackground && this.lacksBuild) return { rebuilt: this.startRebuild(options) };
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
    if (!this.lacksBuild) return;
    if (this.settings.buildInBackground) return this.buildUnawaited();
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
      const tuning = built && (await tuningFor(built, settings, { k: DEFAULT_K, signal }));
      // Searches go on through the first wait. The second is for a save that began meanwhile.
      await this.saving;
      await inTurn(async () => {
        await this.saving;
        if (built) this.install(built);
        else this.abandonApproximation();
        this.recall = tuning && recallOf(this.algorithm, tuning);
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
        : `a buffer of ${formatBytes(largestBuffer)}, but the device allows ${formatBytes(largestBufferWithin(device.maxAllocationBytes))}`;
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
    if (approximation && changes > this.settings.rebuildThreshold * approximation.parts.rows)
      this.buildUnawaited();
  }

  private buildUnawaited(): void {
    const { changes } = this;
    if (this.rebuild || this.closing || changes < this.retryAtChanges) return;
    this.startRebuild({}).catch((error: unknown) => {
      if (this.closing) return;
      this.rebuildError = error;
      this.retryAtChanges = 2 * changes;
    });
  }
}
