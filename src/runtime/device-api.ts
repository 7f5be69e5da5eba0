import type { DeviceInfo } from '../core/backend.js';
import type { DType, HostArrays, TypedArray } from '../core/dtypes.js';
import type { ArgSpecs } from '../lang/args.js';
import type { Kernel } from '../lang/kernel.js';
import type { JobCounts, TransferCounts } from './activity.js';
import type { Arena } from './arena.js';
import type { DeviceBuffer } from './buffer.js';
import type { FallbackMetrics } from './cpu-fallback.js';
import type { Graph } from './graphs/graph.js';
import type { GraphCacheStats } from './graphs/graph-cache.js';
import type { KernelCounts } from './kernel-cache.js';
import type { LaunchArgs } from './launch/checks.js';
import type { LaunchOptions } from './launch/launch.js';
import type { Recorder } from './launch/recorder.js';
import type { DeviceMemory, MemoryStats } from './memory/device-memory.js';
import type { LeakReport } from './memory/leaks.js';
import type { PinnedArray } from './memory/pinned.js';
import type { UnifiedBuffer } from './memory/unified.js';
import type { Profiler } from './profiler.js';
import type { PrepareOptions } from './registry/prepare.js';
import type { CancelOptions } from './streams/cancellation.js';
import type { JobOptions, Stream, StreamOptions } from './streams/stream.js';

type PlainDType = Exclude<DType, 'bool' | 'f16' | 'bf16'>;
export type DTypeOf<T> = { [D in PlainDType]: T extends HostArrays[D] ? D : never }[PlainDType];

/** The stream that will use a new buffer first. */
export type FillOptions = Pick<JobOptions, 'stream'>;

/** The calls that make something which holds memory. A device has them, and so does each of its scopes. */
export interface Resources {
  /** A buffer of zeros. */
  alloc<D extends DType>(dtype: D, length: number, options?: FillOptions): DeviceBuffer<D>;
  /** A buffer with the values that the array has now. Name the dtype for f16, bf16 and bool. */
  upload<T extends TypedArray>(values: T, dtype?: undefined, options?: FillOptions): DeviceBuffer<DTypeOf<T>>;
  upload<D extends DType>(values: HostArrays[D], dtype: D, options?: FillOptions): DeviceBuffer<D>;
  /** A buffer of zeros that JavaScript also sees, as its `array`. */
  unified<D extends DType>(dtype: D, length: number): UnifiedBuffer<D>;
  /** A host array of zeros from the pinned pool. */
  pinned<D extends DType>(dtype: D, length: number): PinnedArray<D>;
  /** A set of host arrays that stay on the device across launches. */
  arena(): Arena;
  /** Records launches without running them. */
  capture(describe: (graph: Recorder) => void): Graph;
  /** A scope to dispose yourself, or with `using`. */
  scope(): Scope;
  /** Runs `work` in a scope that ends when it returns or, if it gives a promise, when that settles. */
  scope<T>(work: (scope: Scope) => T): T;
}

/** Disposes all that was made through it. */
export interface Scope extends Resources, Disposable {
  /** Lets something outlive the scope. It then belongs to the enclosing scope, if there is one. */
  keep<T extends Disposable>(resource: T): T;
  /** Takes over something that was made elsewhere. */
  adopt<T extends Disposable>(resource: T): T;
  dispose(): void;
}

export interface StreamMetrics {
  readonly name: string;
  readonly queued: number;
  readonly inFlight: number;
}

/** Plain data. Counts run from the opening of the device. */
export interface DeviceMetrics {
  readonly memory: MemoryStats;
  readonly streams: readonly StreamMetrics[];
  readonly jobs: Readonly<JobCounts>;
  readonly launches: number;
  readonly transfers: Readonly<TransferCounts>;
  readonly kernels: KernelCounts;
  readonly graphCache: GraphCacheStats;
  readonly cpuFallback: FallbackMetrics;
}

/** An open GPU, or the CPU. The work of each of its streams runs in the order in which it was asked for. */
export interface Device extends Resources, AsyncDisposable {
  readonly info: DeviceInfo;
  readonly memory: DeviceMemory;
  readonly profiler: Profiler;
  /** Whether no stream has work left. */
  readonly idle: boolean;
  /** Runs a kernel. Host arrays are uploaded and, unless inputs, written back: leave them alone until it settles. */
  launch<A extends ArgSpecs>(kernel: Kernel<A>, args: LaunchArgs<A>, options?: LaunchOptions): Promise<void>;
  /** Compiles ahead of the first launch. It waits for the driver's compiler too, and rejects with its error. */
  prepare(kernels: Kernel | readonly Kernel[], options?: PrepareOptions): Promise<void>;
  /** Runs several launches as one job. */
  batch(describe: (batch: Recorder) => void, options?: JobOptions): Promise<void>;
  /** The stream of that name, made if it is new. Without a name, the main stream. */
  stream(name?: string, options?: StreamOptions): Stream;
  /** Waits for all work submitted so far, on every stream. */
  synchronize(options?: CancelOptions): Promise<void>;
  metrics(): DeviceMetrics;
  /** Rejects unfinished work with `CANCELLED`, frees every buffer, and lists those that had not been disposed. */
  close(): Promise<LeakReport>;
}
