import * as z from 'zod/mini';
import type { Backend } from '../../core/backend.js';
import { ADVICE, type Advice, type HostView, type Side } from '../../core/backend-extensions.js';
import { bytesOf, type DType, HOST_ARRAYS, type HostArrays } from '../../core/dtypes.js';
import { LanewiseError } from '../../core/errors.js';
import { oneOf, parseOptions } from '../../core/options.js';
import { formatBytes } from '../../core/sizes.js';
import { type DeviceBuffer, type Lease, PooledBuffer } from '../buffer.js';
import { type CancelOptions, cancelOptions, unlessCancelled } from '../streams/cancellation.js';
import { allOver } from '../streams/job.js';
import type { Queue } from '../streams/queue.js';
import { Uses } from '../streams/uses.js';
import { openWindow } from './host-blocks.js';
import { MAX_VIEW_BYTES } from './pinned.js';
import type { Pool } from './pool.js';
import { pooledBytes } from './slab.js';

export type UnifiedKind = 'managed' | 'host-visible' | 'shared' | 'mirrored';

/** One allocation that JavaScript sees as a typed array and that kernels take as a buffer. */
export interface UnifiedBuffer<D extends DType = DType> extends DeviceBuffer<D> {
  readonly kind: UnifiedKind;
  /** Leave it alone while a job that names the buffer is unsettled. */
  readonly array: HostArrays[D];
  /** The advice that is set, with the side that each names. */
  readonly advice: Readonly<Partial<Record<Advice, Side>>>;
  /** Moves the pages, after earlier work on the buffer. False where pages do not migrate. */
  prefetch(to?: Side, options?: CancelOptions): Promise<boolean>;
  /** Tells the driver how the memory will be used. False where the driver takes no advice. */
  advise(advice: Advice, side?: Side): boolean;
  unadvise(advice: Advice): boolean;
}

export interface UnifiedStats {
  readonly kind: UnifiedKind;
  readonly buffers: number;
  readonly bytes: number;
  readonly peakBytes: number;
  /** Disposed memory that is held back because an old array could still reach it. */
  readonly quarantinedBytes: number;
  /** These three count only what reached the driver. */
  readonly prefetches: number;
  readonly prefetchedBytes: number;
  readonly adviceCalls: number;
}

const side = oneOf(['device', 'host']);
const prefetchArguments = z.object({ to: side });
const adviceArguments = z.object({ advice: oneOf(ADVICE), side });

/** A device's unified buffers. They count against its pool. */
export class UnifiedMemory {
  readonly backend: Backend;
  readonly counts: { -readonly [K in keyof UnifiedStats]: UnifiedStats[K] };
  private readonly pool: Pool;

  constructor(backend: Backend, pool: Pool) {
    this.backend = backend;
    this.pool = pool;
    this.counts = {
      kind: backend.unified?.kind ?? 'mirrored',
      buffers: 0,
      bytes: 0,
      peakBytes: 0,
      quarantinedBytes: 0,
      prefetches: 0,
      prefetchedBytes: 0,
      adviceCalls: 0,
    };
  }

  /** A buffer of zeros. `beforeRelease` may give it one last job. */
  take<D extends DType>(
    owner: Lease['owner'],
    dtype: D,
    length: number,
    beforeRelease: (lease: Lease) => void,
  ): UnifiedBuffer<D> & PooledBuffer<D> {
    const { backend, counts } = this;
    const bytes = length * bytesOf(dtype);
    if (bytes > MAX_VIEW_BYTES)
      throw new LanewiseError(
        'OUT_OF_MEMORY',
        `A unified buffer holds under 4 GiB, not ${formatBytes(bytes)}.`,
      );
    const [allocation, refund] = this.pool.takeOutside(bytes, () =>
      (backend.unified ?? backend).allocate(pooledBytes(bytes)),
    );
    const block = { region: { allocation, offset: 0, bytes }, uses: new Uses() };
    const release = (): void => {
      beforeRelease(lease);
      refund();
      counts.buffers--;
      counts.bytes -= bytes;
      if (window) this.revoke(window, bytes);
      block.uses.whenOver(() => backend.free(allocation));
    };
    const lease: Lease = {
      owner,
      block,
      release,
      mirror: backend.unified ? undefined : new Uint8Array(bytes),
    };
    const window = backend.unified && openWindow(lease);
    counts.buffers++;
    counts.bytes += bytes;
    counts.peakBytes = Math.max(counts.peakBytes, counts.bytes);
    const { buffer, byteOffset } = window?.bytes.fill(0) ?? (lease.mirror as Uint8Array);
    return new Unified(this, dtype, new HOST_ARRAYS[dtype](buffer, byteOffset, length), lease);
  }

  private revoke(window: HostView, bytes: number): void {
    const { counts } = this;
    counts.quarantinedBytes += bytes;
    window.revoke(() => {
      counts.quarantinedBytes -= bytes;
    });
  }
}

class Unified<D extends DType> extends PooledBuffer<D> implements UnifiedBuffer<D> {
  readonly kind: UnifiedKind;
  readonly #memory: UnifiedMemory;
  readonly #queue: Queue;
  readonly #advice: Partial<Record<Advice, Side>> = {};
  #array: HostArrays[D] | undefined;

  constructor(memory: UnifiedMemory, dtype: D, array: HostArrays[D], lease: Lease) {
    super(dtype, lease, 0, array.length);
    this.kind = memory.counts.kind;
    this.#memory = memory;
    this.#queue = lease.owner.queue;
    this.#array = array;
  }

  get array(): HostArrays[D] {
    this.leaseOn(undefined);
    return this.#array as HostArrays[D];
  }

  get advice(): Partial<Record<Advice, Side>> {
    return { ...this.#advice };
  }

  prefetch(to: Side = 'device', options?: CancelOptions): Promise<boolean> {
    const { backend, counts } = this.#memory;
    return this.#queue.call(async () => {
      parseOptions(prefetchArguments, { to }, 'prefetch');
      const parsed = parseOptions(cancelOptions, options, 'prefetch');
      const { region, uses } = this.leaseOn(undefined).block;
      const prefetch = async (): Promise<boolean> => {
        await allOver(uses.unfinished);
        this.#queue.throwIfClosedMeanwhile();
        this.leaseOn(undefined);
        if (!backend.unified?.prefetch || parsed.signal?.aborted) return false;
        if (region.bytes === 0) return true;
        await backend.unified.prefetch(region, to);
        counts.prefetches++;
        counts.prefetchedBytes += region.bytes;
        return true;
      };
      return unlessCancelled(prefetch(), parsed);
    });
  }

  advise(advice: Advice, side: Side = 'device'): boolean {
    parseOptions(adviceArguments, { advice, side }, 'advise');
    if (this.#advice[advice] !== undefined && this.#advice[advice] !== side) this.unadvise(advice);
    const taken = this.#tell(advice, side, true);
    this.#advice[advice] = side;
    return taken;
  }

  unadvise(advice: Advice): boolean {
    parseOptions(adviceArguments, { advice, side: 'device' }, 'unadvise');
    const taken = this.#tell(advice, this.#advice[advice] ?? 'device', false);
    delete this.#advice[advice];
    return taken;
  }

  override dispose(): void {
    this.#array = undefined;
    super.dispose();
  }

  #tell(advice: Advice, side: Side, isSet: boolean): boolean {
    const { allocation } = this.leaseOn(undefined).block.region;
    const { backend, counts } = this.#memory;
    if (!backend.unified?.advise) return false;
    backend.unified.advise({ allocation, offset: 0, bytes: allocation.bytes }, advice, side, isSet);
    counts.adviceCalls++;
    return true;
  }
}
