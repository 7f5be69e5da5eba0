import { type Allocation, BUFFER_ALIGNMENT, type Region } from '../../core/backend.js';
import { FreeRanges } from '../../core/free-ranges.js';
import { roundUp } from '../../core/sizes.js';
import { Uses } from '../streams/uses.js';

export const pooledBytes = (bytes: number): number => roundUp(Math.max(bytes, 1), BUFFER_ALIGNMENT);

/** The memory of one buffer. Defragmenting replaces its region. */
export interface Block {
  region: Region;
  readonly uses: Uses;
}

/** `small` slabs hold small buffers, a `dedicated` one a single large buffer, and an `open` one any buffer. */
export type SlabKind = 'small' | 'dedicated' | 'open';

/** One of the driver's allocations, and the blocks in it. */
export class Slab {
  readonly allocation: Allocation;
  readonly kind: SlabKind;
  readonly free: FreeRanges;
  readonly blocks = new Set<Block>();
  /** Jobs that may still be using the free ranges. */
  readonly vacated = new Uses();
  usedBytes = 0;
  /** Set aside ahead of need, and so not given back when it is idle. */
  isKept = false;

  constructor(allocation: Allocation, kind: SlabKind) {
    this.allocation = allocation;
    this.kind = kind;
    this.free = new FreeRanges(0, allocation.bytes);
  }

  get isIdle(): boolean {
    return this.blocks.size === 0;
  }

  /** Takes the lowest range that fits. */
  carve(bytes: number): Region | undefined {
    const offset = this.free.take(pooledBytes(bytes));
    return offset === undefined ? undefined : { allocation: this.allocation, offset, bytes };
  }

  /** For a block whose region was carved from this slab. */
  add(block: Block): void {
    this.blocks.add(block);
    this.usedBytes += pooledBytes(block.region.bytes);
    block.uses.inherit(this.vacated);
  }

  remove(block: Block): void {
    const size = pooledBytes(block.region.bytes);
    this.blocks.delete(block);
    this.usedBytes -= size;
    this.free.release(block.region.offset, size);
    this.vacated.inherit(block.uses);
  }
}
