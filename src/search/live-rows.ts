import type { PooledBuffer } from '../runtime/buffer.js';
import type { DeviceRuntime } from '../runtime/device.js';
import { pooledBytes } from '../runtime/memory/slab.js';

/** Which ids have not been removed. */
export class LiveRows {
  removed = 0;
  /** 1 for each live id, and for ids to come. Undefined until one is removed. */
  private bytes: Uint8Array | undefined;
  private readonly residents = new Map<DeviceRuntime, PooledBuffer<'u8'>>();
  private counted = { endId: 0, live: 0 };

  /** One byte for each id below `endId`, unless all are live. It changes with the next removal. */
  mask(endId: number): Uint8Array | undefined {
    return this.removed === 0 ? undefined : this.reach(endId).subarray(0, endId);
  }

  /** The ids that both a user's filter and removal allow. */
  within(filter: Uint8Array | undefined, endId: number): Uint8Array | undefined {
    const mask = this.mask(endId);
    if (!mask || !filter) return mask ?? filter;
    const both = new Uint8Array(endId);
    for (let id = 0; id < endId; id++) both[id] = filter[id] * mask[id];
    return both;
  }

  countBelow(endId: number): number {
    const mask = this.mask(endId);
    if (!mask) return endId;
    if (this.counted.endId !== endId) this.counted = { endId, live: countAllowed(mask) };
    return this.counted.live;
  }

  /** The mask on a device, where it stays until the next removal. */
  on(device: DeviceRuntime, endId: number): PooledBuffer<'u8'> | undefined {
    const mask = this.mask(endId);
    if (mask && this.residents.get(device)?.length !== endId) {
      this.residents.get(device)?.dispose();
      this.residents.delete(device);
      this.residents.set(device, device.upload(mask) as PooledBuffer<'u8'>);
    }
    return this.residents.get(device);
  }

  bytesOn(device: DeviceRuntime): number {
    const resident = this.residents.get(device);
    return resident ? pooledBytes(resident.byteLength) : 0;
  }

  /** Takes ids below `endId`, and says how many of them were live. */
  remove(ids: Iterable<number>, endId: number): number {
    const bytes = this.reach(endId);
    const before = this.removed;
    for (const id of ids) {
      this.removed += bytes[id];
      if (id < this.counted.endId) this.counted.live -= bytes[id];
      bytes[id] = 0;
    }
    if (this.removed > before) this.dispose();
    return this.removed - before;
  }

  dispose(): void {
    for (const resident of this.residents.values()) resident.dispose();
    this.residents.clear();
  }

  private reach(endId: number): Uint8Array {
    if (this.bytes && this.bytes.length >= endId) return this.bytes;
    const grown = new Uint8Array(Math.ceil(1.25 * endId)).fill(1);
    grown.set(this.bytes ?? []);
    this.bytes = grown;
    return grown;
  }
}

export function countAllowed(filter: Uint8Array): number {
  let count = 0;
  for (let id = 0; id < filter.length; id++) count += (filter[id] + 255) >> 8;
  return count;
}
