import { type Allocation, BUFFER_ALIGNMENT, type Region } from '../../core/backend.js';
import type { StopFlag, Work } from '../../core/backend-extensions.js';
import type { Handle } from './c-types.js';
import { CUDA_SUCCESS } from './constants.js';
import type { Context } from './context.js';
import type { DriverThread } from './functions.js';
import { newEvent, newStream, pinBlock } from './handles.js';
import { type Lane, ORDER, touches } from './lanes.js';
import { addressOf } from './memory.js';

const FLAG_BYTES = 4;
const PAGE_BYTES = 64 * BUFFER_ALIGNMENT;
/** Urgent streams have queues of their own in the hardware, so a raise does not line up behind kernels. */
const URGENT = -1;

/**
 * Stop flags in the device's own memory, where polling is cheap. They change by copies from pinned constants on a
 * stream of their own. A copy needs no multiprocessor, so it gets through while kernels fill the card.
 */
export class DeviceFlags {
  private readonly context: Context;
  private readonly stream: Handle;
  private readonly changed: Handle;
  /** A page of zeros, and then the word 1. */
  private readonly constants: Handle;
  private readonly pages = new Set<Allocation>();
  private readonly spare: Region[] = [];
  private changes = 0;
  private isClosed = false;

  static async create(context: Context, thread: DriverThread): Promise<DeviceFlags> {
    const constants = await pinBlock(context, thread, PAGE_BYTES + FLAG_BYTES);
    context.api.view(constants, PAGE_BYTES + FLAG_BYTES).fill(0)[PAGE_BYTES] = 1;
    return new DeviceFlags(
      context,
      await newStream(context, thread, URGENT),
      await newEvent(context, thread),
      constants,
    );
  }

  private constructor(context: Context, stream: Handle, changed: Handle, constants: Handle) {
    this.context = context;
    this.stream = stream;
    this.changed = changed;
    this.constants = constants;
  }

  /** `allocate` gives memory that lasts until the device closes. */
  take(allocate: (bytes: number) => Allocation): StopFlag {
    if (this.spare.length === 0) this.addPage(allocate(PAGE_BYTES));
    const region = this.spare.pop() as Region;
    let state: 'lowered' | 'raised' | 'disposed' = 'lowered';
    return {
      region,
      raise: (): void => {
        if (state === 'lowered' && this.change(region, PAGE_BYTES)) state = 'raised';
      },
      dispose: (): void => {
        if (state === 'lowered' || (state === 'raised' && this.change(region, 0))) this.spare.push(region);
        state = 'disposed';
      },
    };
  }

  canStop(work: Work): boolean {
    return this.pages.size > 0 && touches(work, ({ allocation }) => this.pages.has(allocation));
  }

  /** Puts what the lane is given next behind all changes so far. The device has to be current. */
  showTo(lane: Lane): void {
    if (lane.flagChanges === this.changes) return;
    const { api, results } = this.context;
    results.check(api.cu.cuStreamWaitEvent(lane.handle, this.changed, 0), ORDER);
    lane.flagChanges = this.changes;
  }

  /** Flags that are still held do nothing from now on. */
  close(): void {
    this.isClosed = true;
    this.spare.length = 0;
  }

  private addPage(allocation: Allocation): void {
    const { results } = this.context;
    results.check(this.copy({ allocation, offset: 0, bytes: PAGE_BYTES }, 0), 'clear its stop flags');
    this.pages.add(allocation);
    for (let offset = 0; offset < PAGE_BYTES; offset += BUFFER_ALIGNMENT)
      this.spare.push({ allocation, offset, bytes: FLAG_BYTES });
  }

  /** Says whether it worked. It fails only on a device that is lost, which the work in flight reports. */
  private change(flag: Region, constant: number): boolean {
    try {
      return !this.isClosed && this.copy(flag, constant) === CUDA_SUCCESS;
    } catch {
      return false;
    }
  }

  private copy(to: Region, constant: number): number {
    this.changes++;
    return this.context.run((cu) => {
      const from = this.constants + BigInt(constant);
      const result =
        cu.cuMemcpyHtoDAsync(addressOf(to), from, to.bytes, this.stream) ||
        cu.cuEventRecord(this.changed, this.stream);
      // On Windows the driver holds work back to send it in bulk, until someone asks about it.
      cu.cuEventQuery(this.changed);
      return result;
    });
  }
}
