import * as z from 'zod/mini';
import type { Backend } from '../../core/backend.js';
import { bytesOf, DTYPES, type DType, isDType } from '../../core/dtypes.js';
import { invalidArgument, LanewiseError, throwIfCancelled } from '../../core/errors.js';
import { parseOptions, show, wholeNumber } from '../../core/options.js';
import { formatCount, MAX_LENGTH } from '../../core/sizes.js';
import { type Lease, PooledBuffer } from '../buffer.js';
import { type CancelOptions, cancelOptions } from '../streams/cancellation.js';
import { Job } from '../streams/job.js';
import type { Line } from '../streams/line.js';
import { type Defragmentation, defragment } from './defragment.js';
import { type LeakReport, LiveBuffers } from './leaks.js';
import { DEFAULT_PINNED_BYTES, type PinnedArray, PinnedPool, type PinnedStats } from './pinned.js';
import { defaultPoolBytes, type MemoryUsage, Pool, type PoolStats, type Reservation } from './pool.js';
import { type UnifiedBuffer, UnifiedMemory, type UnifiedStats } from './unified.js';

export interface MemoryOptions {
  /** The most memory that buffers may hold: 80% of the device's by default. */
  poolBytes?: number;
  /** The most host memory that pinned arrays may hold: 256 MiB by default. */
  pinnedPoolBytes?: number;
  /** Overwrites each buffer's device memory when it is disposed, moved or left at close. */
  zeroOnFree?: boolean;
  /** Remembers where each buffer was made, and warns at close of those that are left. */
  trackLeaks?: boolean;
}

export interface MemoryStats extends PoolStats {
  readonly buffers: number;
  readonly pinned: PinnedStats;
  readonly unified: UnifiedStats;
}

export interface DeviceMemory {
  usage(): MemoryUsage;
  stats(): MemoryStats;
  /** Gets memory from the driver now, for allocations to come. */
  reserve(bytes: number): Reservation;
  /** Moves live buffers together and frees the slabs that this empties. Work may go on meanwhile. */
  defragment(options?: CancelOptions): Promise<Defragmentation>;
}

const reserveArguments = z.object({ bytes: wholeNumber(1) });

export function checkShape(dtype: unknown, length: number): void {
  if (!isDType(dtype))
    throw invalidArgument(`The dtype must be one of ${DTYPES.join(', ')}, but it is ${show(dtype)}.`);
  if (!Number.isInteger(length) || length < 0)
    throw invalidArgument(`A buffer's length must be a whole number, but it is ${show(length)}.`);
}

/** All the memory of one device. */
export class Memory implements DeviceMemory {
  readonly pool: Pool;
  readonly #backend: Backend;
  readonly #owner: Lease['owner'];
  readonly #zeroOnFree: boolean;
  readonly #live: LiveBuffers;
  readonly #pinned: PinnedPool;
  readonly #unified: UnifiedMemory;

  constructor(backend: Backend, owner: Lease['owner'], options: MemoryOptions, parent?: Memory) {
    this.pool = new Pool(backend, options.poolBytes ?? defaultPoolBytes(backend.info), parent?.pool);
    this.#backend = backend;
    this.#owner = owner;
    this.#zeroOnFree = options.zeroOnFree ?? false;
    this.#live = new LiveBuffers(backend.info, options.trackLeaks ?? false);
    this.#pinned = new PinnedPool(
      backend,
      owner,
      options.pinnedPoolBytes ?? DEFAULT_PINNED_BYTES,
      parent ? parent.#pinned : undefined,
    );
    this.#unified = new UnifiedMemory(backend, this.pool);
  }

  usage(): MemoryUsage {
    return this.pool.usage();
  }

  stats(): MemoryStats {
    const [pinned, unified] = [this.#pinned.stats(), { ...this.#unified.counts }];
    return { ...this.pool.stats(), buffers: this.#live.count, pinned, unified };
  }

  reserve(bytes: number): Reservation {
    parseOptions(reserveArguments, { bytes }, 'reserve');
    this.#owner.queue.requireOpen();
    return this.pool.reserve(bytes);
  }

  defragment(options?: CancelOptions): Promise<Defragmentation> {
    const { queue } = this.#owner;
    return queue.call(async () => {
      const parsed = parseOptions(cancelOptions, options, 'defragment');
      queue.requireOpen();
      throwIfCancelled(parsed.signal);
      const [result, jobs] = defragment(this.#backend, queue, this.pool, this.#zeroOnFree);
      await queue.finish(jobs, parsed);
      return result;
    });
  }

  /** Writing the memory makes systems that hand out pages lazily commit them. */
  preallocate(): Promise<void> {
    const { queue } = this.#owner;
    const zeros = this.pool
      .preallocate()
      .map(
        ({ allocation }) =>
          ({ kind: 'zero', to: { allocation, offset: 0, bytes: allocation.bytes } }) as const,
      );
    const job = new Job(queue.main, zeros);
    queue.post(job);
    return queue.finish([job], {});
  }

  /** A buffer with unspecified contents, best suited to `line`. */
  allocate<D extends DType>(dtype: D, length: number, line: Line): PooledBuffer<D> {
    this.#requireAllowed(length);
    const block = this.pool.take(length * bytesOf(dtype), line);
    const release = (): void => {
      this.#beforeRelease(lease);
      this.pool.release(block);
    };
    const lease: Lease = { owner: this.#owner, block, release, awaitsZeros: false, mirror: undefined };
    const buffer = new PooledBuffer(dtype, lease, 0, length);
    this.#live.add(lease, buffer);
    return buffer;
  }

  unified<D extends DType>(dtype: D, length: number): UnifiedBuffer<D> {
    this.#requireAllowed(length);
    const buffer = this.#unified.take(this.#owner, dtype, length, (lease) => this.#beforeRelease(lease));
    this.#live.add(buffer.leaseOn(undefined), buffer);
    return buffer;
  }

  pinned<D extends DType>(dtype: D, length: number): PinnedArray<D> {
    this.#requireAllowed(length);
    return this.#pinned.take(dtype, length);
  }

  /** Disposes every buffer that is left, and says which those were. */
  releaseAll(): LeakReport {
    const report = this.#live.report();
    this.#live.disposeAll();
    this.#pinned.close();
    return report;
  }

  #requireAllowed(length: number): void {
    this.#owner.queue.requireOpen();
    if (length <= MAX_LENGTH) return;
    throw new LanewiseError(
      'OUT_OF_MEMORY',
      `A buffer holds at most ${formatCount(MAX_LENGTH)} elements, not ${formatCount(length)}.`,
    );
  }

  #beforeRelease(lease: Lease): void {
    this.#live.delete(lease);
    if (!this.#zeroOnFree) return;
    const { region, uses } = lease.block;
    const { queue } = this.#owner;
    // On the stream that used it, so that no other has to wait.
    const line = uses.unfinished.find((job) => !job.line.isClosed)?.line ?? queue.main;
    const job = new Job(line, [{ kind: 'zero', to: region }]);
    uses.claim(job, true);
    queue.post(job);
  }
}
