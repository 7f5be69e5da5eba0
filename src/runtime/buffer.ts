import * as z from 'zod/mini';
import type { Region } from '../core/backend.js';
import { bytesOf, type DType, dtypeOf, HOST_ARRAYS, type HostArrays } from '../core/dtypes.js';
import { invalidArgument, LanewiseError } from '../core/errors.js';
import { parseOptions, show } from '../core/options.js';
import type { DeviceRuntime } from './device.js';
import type { Block } from './memory/slab.js';
import { rejecting } from './streams/cancellation.js';
import { type JobOptions, jobFields, jobOptions } from './streams/stream.js';

export interface ReadOptions<D extends DType> extends JobOptions {
  /** An array of the buffer's length to fill, such as a pinned one, in place of a new array. */
  into?: HostArrays[D];
}

/** Elements of one type in a device's memory. */
export interface DeviceBuffer<D extends DType = DType> extends Disposable {
  readonly dtype: D;
  readonly length: number;
  readonly byteLength: number;
  /** A copy of the contents, after all work on the buffer that has been submitted so far. */
  read(options?: ReadOptions<D>): Promise<HostArrays[D]>;
  /** Overwrites elements from `offset` on. Leave `values` unchanged until this settles. */
  write(values: HostArrays[D], offset?: number, options?: JobOptions): Promise<void>;
  /** Returns the memory to the pool at once. Work already submitted still finishes. */
  dispose(): void;
}

/** Memory that a buffer and its parts share. */
export interface Lease {
  readonly owner: DeviceRuntime;
  readonly block: Block;
  /** Undefined once released. */
  release: (() => void) | undefined;
  /** It has to read as zeros, which its first job sees to. Until then it has cost the device nothing. */
  awaitsZeros?: boolean;
  /** The host's copy of a unified buffer where the two cannot share memory. Each job carries it there and back. */
  readonly mirror?: Uint8Array;
}

const readOptions = z.strictObject({ ...jobFields, into: z.optional(z.unknown()) });

/** Whether `value` is the kind of typed array that holds `dtype`. */
export function isHostArray<D extends DType>(value: unknown, dtype: D): value is HostArrays[D] {
  const own = dtypeOf(value);
  return own !== undefined && canStandFor(own, dtype);
}

/** Raw u8 and u16 elements may stand for the types that travel in them, but f16 is never bf16. */
export const canStandFor = (a: DType, b: DType): boolean =>
  a === b || (HOST_ARRAYS[a] === HOST_ARRAYS[b] && [a, b].some((dtype) => dtype === 'u8' || dtype === 'u16'));

export class PooledBuffer<D extends DType = DType> implements DeviceBuffer<D> {
  readonly dtype: D;
  readonly length: number;
  readonly byteLength: number;
  readonly #lease: Lease;
  readonly #byteOffset: number;

  constructor(dtype: D, lease: Lease, byteOffset: number, length: number) {
    this.dtype = dtype;
    this.length = length;
    this.byteLength = length * bytesOf(dtype);
    this.#lease = lease;
    this.#byteOffset = byteOffset;
  }

  isUsableOn(device: DeviceRuntime): boolean {
    return this.#lease.owner === device && this.#lease.release !== undefined;
  }

  /** Its memory, if that can still be used on `device`, or on its own device if none is named. */
  leaseOn(device: DeviceRuntime | undefined, name = 'The buffer'): Lease {
    const lease = this.#lease;
    if (this.isUsableOn(device ?? lease.owner)) return lease;
    lease.owner.queue.requireOpen();
    if (!lease.release) throw new LanewiseError('USE_AFTER_CLOSE', `${name} has been disposed.`);
    throw invalidArgument(`${name} belongs to another device.`);
  }

  /** Where the elements lie, until the next defragmentation. */
  region(): Region {
    const { region } = this.#lease.block;
    if (region.bytes === this.byteLength) return region;
    return {
      allocation: region.allocation,
      offset: region.offset + this.#byteOffset,
      bytes: this.byteLength,
    };
  }

  /** Part of the same memory as another type. A kernel can take it if it starts at a multiple of 16 bytes. */
  view<V extends DType>(dtype: V, byteOffset: number, length: number): PooledBuffer<V> {
    if (byteOffset + length * bytesOf(dtype) > this.byteLength)
      throw invalidArgument('A view reaches past the end of its buffer.');
    return new PooledBuffer(dtype, this.#lease, this.#byteOffset + byteOffset, length);
  }

  slice(start: number, length: number): PooledBuffer<D> {
    return this.view(this.dtype, start * bytesOf(this.dtype), length);
  }

  read(options?: ReadOptions<D>): Promise<HostArrays[D]> {
    return this.#lease.owner.queue.call(async () => {
      const { into, ...job } = parseOptions(readOptions, options, 'read');
      const { owner } = this.leaseOn(undefined);
      const values = into ?? new HOST_ARRAYS[this.dtype](this.length);
      if (!isHostArray(values, this.dtype) || values.length !== this.length) {
        throw invalidArgument(
          `read: into must be a ${HOST_ARRAYS[this.dtype].name} of ${this.length} elements, but it is ${show(into)}.`,
        );
      }
      await owner.commands().read(this, values).start(owner.admit(job), job, true);
      return values;
    });
  }

  write(values: HostArrays[D], offset = 0, options?: JobOptions): Promise<void> {
    return rejecting(() => {
      const job = parseOptions(jobOptions, options, 'write');
      if (!isHostArray(values, this.dtype)) {
        throw invalidArgument(
          `A buffer of ${this.dtype} is written from a ${HOST_ARRAYS[this.dtype].name}, not ${show(values)}.`,
        );
      }
      if (!Number.isInteger(offset) || offset < 0 || offset + values.length > this.length) {
        throw invalidArgument(
          `${values.length} elements at offset ${show(offset)} do not fit a buffer of ${this.length}.`,
        );
      }
      const { owner } = this.leaseOn(undefined);
      return owner
        .commands()
        .write(values, this.slice(offset, values.length))
        .start(owner.admit(job), job, false);
    });
  }

  dispose(): void {
    const { release } = this.#lease;
    this.#lease.release = undefined;
    release?.();
  }

  [Symbol.dispose](): void {
    this.dispose();
  }
}
