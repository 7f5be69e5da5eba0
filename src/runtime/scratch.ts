import type { DType } from '../core/dtypes.js';
import type { PooledBuffer } from './buffer.js';

export interface Allocator {
  /** A buffer with unspecified contents. */
  allocate<D extends DType>(dtype: D, length: number): PooledBuffer<D>;
}

/** An allocator whose buffers are disposed together. */
export class Scratch implements Allocator {
  private readonly source: Allocator;
  private readonly buffers: PooledBuffer[] = [];

  constructor(source: Allocator) {
    this.source = source;
  }

  allocate<D extends DType>(dtype: D, length: number): PooledBuffer<D> {
    const buffer = this.source.allocate(dtype, length);
    this.buffers.push(buffer);
    return buffer;
  }

  dispose(): void {
    for (const buffer of this.buffers.splice(0)) buffer.dispose();
  }
}

/** Runs `work` with an allocator whose buffers are all disposed when it settles. */
export async function withScratch<T>(
  device: Allocator,
  work: (scratch: Allocator) => Promise<T>,
): Promise<T> {
  const scratch = new Scratch(device);
  try {
    return await work(scratch);
  } finally {
    scratch.dispose();
  }
}

/**
 * As `withScratch`, for `work` that submits everything before it returns. Its buffers are disposed
 * right then, so any number of such calls in flight need the memory of one.
 */
export function withScratchNow<T>(device: Allocator, work: (scratch: Allocator) => T): T {
  const scratch = new Scratch(device);
  try {
    return work(scratch);
  } finally {
    scratch.dispose();
  }
}
