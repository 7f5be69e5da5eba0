import { type Allocation, BUFFER_ALIGNMENT, type Region } from '../../core/backend.js';
import type { Advice, Side } from '../../core/backend-extensions.js';
import { LanewiseError } from '../../core/errors.js';
import { formatBytes, KIB, roundUp } from '../../core/sizes.js';
import type { Handle } from './c-types.js';
import * as constants from './constants.js';
import type { Context } from './context.js';
import type { DriverCalls, DriverThread } from './functions.js';
import { newSlot } from './host-arrays.js';

/** No system's pages are larger, and two pinned ranges may not share one. */
const PAGE_BYTES = 64 * KIB;

const ADVICE: Readonly<Record<Advice, readonly [set: number, unset: number]>> = {
  'read-mostly': [constants.CU_MEM_ADVISE_SET_READ_MOSTLY, constants.CU_MEM_ADVISE_UNSET_READ_MOSTLY],
  'preferred-location': [
    constants.CU_MEM_ADVISE_SET_PREFERRED_LOCATION,
    constants.CU_MEM_ADVISE_UNSET_PREFERRED_LOCATION,
  ],
  'accessed-by': [constants.CU_MEM_ADVISE_SET_ACCESSED_BY, constants.CU_MEM_ADVISE_UNSET_ACCESSED_BY],
};

export interface GpuMemory extends Allocation {
  /** `coherent` is host memory that running kernels see change. */
  readonly kind: 'device' | 'managed' | 'pinned' | 'coherent';
  readonly address: Handle;
  /** Set until pinned memory is locked. It stays, rejected, if that fails. */
  pinning?: Promise<void>;
}

export const memoryOf = ({ allocation }: Region): GpuMemory => allocation as GpuMemory;
export const addressOf = (region: Region, skip = 0): Handle =>
  memoryOf(region).address + BigInt(region.offset + skip);
export const locationOf = ({ gpu }: Context, side: Side): number =>
  side === 'host' ? constants.CU_DEVICE_CPU : gpu.device;

/** Views hold only an address, so they do not keep these alive. */
const pinnedBuffers = new Map<GpuMemory, ArrayBuffer>();

/** Gets and gives back the driver's kinds of memory. */
export class Memories {
  private readonly context: Context;
  private readonly unwanted: GpuMemory[] = [];
  private freeing: Promise<unknown> = Promise.resolve();
  private readonly uses = new Set<Promise<unknown>>();

  constructor(context: Context) {
    this.context = context;
  }

  /** A device that has faulted has nothing left to give. */
  freeBytes(): number {
    const free = newSlot();
    try {
      return this.context.run((cu) => cu.cuMemGetInfo(free, newSlot())) === constants.CUDA_SUCCESS
        ? Number(free[0])
        : 0;
    } catch {
      return 0;
    }
  }

  onDevice(bytes: number): GpuMemory {
    return this.fromDriver('device', bytes, (cu, slot, size) => cu.cuMemAlloc(slot, size));
  }

  managed(bytes: number): GpuMemory {
    return this.fromDriver('managed', bytes, (cu, slot, size) =>
      cu.cuMemAllocManaged(slot, size, constants.CU_MEM_ATTACH_GLOBAL),
    );
  }

  coherent(bytes: number, flags: number): GpuMemory {
    return this.fromDriver('coherent', bytes, (cu, slot, size) => cu.cuMemHostAlloc(slot, size, flags));
  }

  /** Pinning is slow and waits for running kernels, so the memory is our own and another thread locks it. */
  pinned(bytes: number): GpuMemory {
    const { context } = this;
    const size = roundUp(Math.max(bytes, 1), PAGE_BYTES);
    let buffer: ArrayBuffer;
    try {
      buffer = new ArrayBuffer(size + PAGE_BYTES);
    } catch (cause) {
      throw new LanewiseError(
        'OUT_OF_MEMORY',
        `The host has no room for ${formatBytes(size)} of pinned memory.`,
        { cause },
      );
    }
    const address = BigInt(roundUp(Number(context.api.addressOf(new Uint8Array(buffer, 0, 1))), PAGE_BYTES));
    const memory: GpuMemory = { kind: 'pinned', bytes, address };
    pinnedBuffers.set(memory, buffer);
    memory.pinning = context.stalling(async (thread) => {
      const result = await thread.cuMemHostRegister(address, size, 0);
      context.results.check(result, `pin ${formatBytes(size)} of host memory`, 'OUT_OF_MEMORY');
      memory.pinning = undefined;
    });
    this.keepDuring(memory.pinning);
    return memory;
  }

  window({ address }: GpuMemory, offset: number, bytes: number): Uint8Array {
    return this.context.api.view(address + BigInt(offset), bytes);
  }

  advise(region: Region, advice: Advice, side: Side, isSet: boolean): void {
    const { context } = this;
    const code = ADVICE[advice][isSet ? 0 : 1];
    const result = context.run((cu) =>
      cu.cuMemAdvise(addressOf(region), region.bytes, code, locationOf(context, side)),
    );
    context.results.check(result, `take the advice ${advice}`, 'UNSUPPORTED');
  }

  /** Puts off all freeing until the driver has finished with addresses that it was given. */
  keepDuring(use: Promise<unknown>): void {
    const over: Promise<unknown> = Promise.allSettled([use]).then(() => this.uses.delete(over));
    this.uses.add(over);
  }

  /**
   * Freeing waits for all work on the device, so it goes to another thread unless there is none. Otherwise it
   * happens at once, and the next allocation can have the memory. A fault shows in the next submission.
   */
  release(memory: GpuMemory): void {
    const { context } = this;
    if (memory.kind === 'device' && this.uses.size === 0 && context.stalls.deviceIsIdle) {
      try {
        context.run((cu) => cu.cuMemFree(memory.address));
      } catch {
        // The context is gone, and its memory with it.
      }
    } else if (this.unwanted.push(memory) === 1) this.freeing = this.freeing.then(() => this.freeUnwanted());
  }

  /** Gives back these too, and resolves once nothing is left. */
  async releaseAll(memories: readonly GpuMemory[]): Promise<void> {
    await this.freeing;
    for (const memory of memories) this.unwanted.push(memory);
    await this.freeUnwanted();
  }

  private async freeUnwanted(): Promise<void> {
    const memories = this.unwanted.splice(0);
    await Promise.all(this.uses);
    await this.context
      .stalling(async (thread) => {
        for (const memory of memories) await giveBack(thread, memory);
      })
      .catch(() => undefined);
    for (const memory of memories) pinnedBuffers.delete(memory);
  }

  private fromDriver(
    kind: GpuMemory['kind'],
    bytes: number,
    allocate: (cu: DriverCalls, slot: BigUint64Array, size: number) => number,
  ): GpuMemory {
    const { context } = this;
    const [slot, size] = [newSlot(), roundUp(Math.max(bytes, 1), BUFFER_ALIGNMENT)];
    const result = context.run((cu) => allocate(cu, slot, size));
    context.results.check(result, `allocate ${formatBytes(size)} on ${context.gpu.info.name}`);
    return { kind, bytes, address: slot[0] };
  }
}

function giveBack(thread: DriverThread, { kind, address, pinning }: GpuMemory): Promise<number> | undefined {
  if (kind === 'pinned') return pinning ? undefined : thread.cuMemHostUnregister(address);
  return kind === 'coherent' ? thread.cuMemFreeHost(address) : thread.cuMemFree(address);
}
