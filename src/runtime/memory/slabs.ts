import { type Allocation, BUFFER_ALIGNMENT, type Region } from '../../core/backend.js';
import { MIB } from '../../core/sizes.js';
import type { Line } from '../streams/line.js';
import { Uses } from '../streams/uses.js';
import { type Block, pooledBytes, Slab, type SlabKind } from './slab.js';

const MAX_SLAB_BYTES = 32 * MIB;
const MIN_SLABS = 16;
/** A buffer over this share of a slab gets an allocation of its own. */
const DEDICATED_SHARE = 0.25;
/** An idle dedicated allocation is reused for a buffer that fills this much of it. */
const REUSE_SHARE = 0.8;
const MAX_IDLE_BYTES = 512 * MIB;

export interface MemorySource {
  readonly maxAllocationBytes: number;
  allocate(bytes: number): Allocation;
  free(allocation: Allocation): void;
}

/**
 * Carves blocks out of a few large allocations. A range is reusable as soon as it is released, because
 * whatever uses it next is put behind all that used it before.
 */
export class Slabs {
  /** What the driver holds for us. */
  heldBytes = 0;
  readonly slabBytes: number;
  private readonly source: MemorySource;
  private readonly capBytes: number;
  private readonly byAllocation = new Map<Allocation, Slab>();

  constructor(source: MemorySource, capBytes: number) {
    this.source = source;
    this.capBytes = capBytes;
    this.slabBytes = pooledBytes(Math.min(MAX_SLAB_BYTES, capBytes / MIN_SLABS));
  }

  get all(): Slab[] {
    return [...this.byAllocation.values()];
  }

  slabOf({ allocation }: Region): Slab {
    return this.byAllocation.get(allocation) as Slab;
  }

  /** Avoids memory for which `line` would have to wait for another stream, while the cap leaves room for more. */
  take(bytes: number, line?: Line): Block {
    const size = pooledBytes(bytes);
    const isLarge = size > this.slabBytes * DEDICATED_SHARE;
    const growth = isLarge ? size : this.slabBytes;
    const isPicky = this.heldBytes + growth <= this.capBytes;
    let region = this.carve(bytes, isLarge, (slab) => !slab.vacated.wouldHoldUp(line));
    region ??= this.carve(bytes, isLarge, (slab) => !isPicky || slab.kind === 'open');
    try {
      region ??= this.grow(growth, isLarge ? 'dedicated' : 'small').carve(bytes) as Region;
    } catch (error) {
      region = this.carve(bytes, isLarge, () => true);
      if (!region) throw error;
    }
    const block = { region, uses: new Uses() };
    this.slabOf(region).add(block);
    return block;
  }

  release(block: Block): void {
    const slab = this.slabOf(block.region);
    slab.remove(block);
    if (slab.isIdle && this.heldBytes > MAX_IDLE_BYTES) this.trim(MAX_IDLE_BYTES);
  }

  /** Gets memory from the driver now, for buffers of any size. It stays until `isKept` is cleared. */
  setAside(bytes: number): Slab[] {
    const { maxAllocationBytes } = this.source;
    const most = maxAllocationBytes - (maxAllocationBytes % BUFFER_ALIGNMENT);
    const slabs: Slab[] = [];
    try {
      for (let left = bytes; left > 0; left -= most) {
        const slab = this.grow(pooledBytes(Math.min(left, most)), 'open');
        slab.isKept = true;
        slabs.push(slab);
      }
    } catch (error) {
      for (const slab of slabs) this.drop(slab);
      throw error;
    }
    return slabs;
  }

  /** Gives idle slabs back to the driver, keeping the newest up to `keptBytes`. */
  trim(keptBytes: number): void {
    let room = keptBytes;
    for (const slab of this.all.reverse()) {
      if (!slab.isIdle || slab.isKept) continue;
      if (slab.allocation.bytes <= room) room -= slab.allocation.bytes;
      else this.drop(slab);
    }
  }

  /** Forgets all memory, once the backend has closed and released it. */
  clear(): void {
    this.byAllocation.clear();
    this.heldBytes = 0;
  }

  private carve(bytes: number, isLarge: boolean, accepts: (slab: Slab) => boolean): Region | undefined {
    for (const slab of this.byAllocation.values()) {
      const suits =
        slab.kind === 'dedicated'
          ? isLarge && slab.isIdle && pooledBytes(bytes) >= slab.allocation.bytes * REUSE_SHARE
          : slab.kind === 'open' || !isLarge;
      const region = suits && accepts(slab) ? slab.carve(bytes) : undefined;
      if (region) return region;
    }
    return undefined;
  }

  private grow(bytes: number, kind: SlabKind): Slab {
    if (this.heldBytes + bytes > this.capBytes) this.trim(0);
    let allocation: Allocation;
    try {
      allocation = this.source.allocate(bytes);
    } catch (error) {
      const held = this.heldBytes;
      this.trim(0);
      if (this.heldBytes === held) throw error;
      allocation = this.source.allocate(bytes);
    }
    const slab = new Slab(allocation, kind);
    this.byAllocation.set(allocation, slab);
    this.heldBytes += allocation.bytes;
    return slab;
  }

  private drop({ allocation, vacated }: Slab): void {
    this.byAllocation.delete(allocation);
    this.heldBytes -= allocation.bytes;
    // The backend does not yet know of jobs that wait on the host.
    vacated.whenOver(() => this.source.free(allocation));
  }
}
