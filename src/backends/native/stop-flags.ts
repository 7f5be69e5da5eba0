import { BUFFER_ALIGNMENT, type Region } from '../../core/backend.js';
import type { HostAllocation, StopFlag } from '../../core/backend-extensions.js';

const FLAG_BYTES = 4;
const FLAGS_PER_PAGE = 256;

interface Slot {
  readonly region: Region;
  /** Empty once the device has closed, and writing to it then does nothing. */
  readonly word: Int32Array;
}

/** Flags in pages of memory that the host and running kernels both see. The pages last until the device closes. */
export class StopFlags {
  private readonly allocate: (bytes: number) => HostAllocation;
  private readonly spare: Slot[] = [];

  constructor(allocate: (bytes: number) => HostAllocation) {
    this.allocate = allocate;
  }

  take(): StopFlag {
    if (this.spare.length === 0) this.addPage();
    let slot = this.spare.pop();
    const { region, word } = slot as Slot;
    word[0] = 0;
    return {
      region,
      raise: (): void => {
        if (slot) word[0] = 1;
      },
      dispose: (): void => {
        if (slot) this.spare.push(slot);
        slot = undefined;
      },
    };
  }

  private addPage(): void {
    const allocation = this.allocate(FLAGS_PER_PAGE * BUFFER_ALIGNMENT);
    const { buffer, byteOffset } = allocation.view(0, allocation.bytes).bytes;
    for (let offset = 0; offset < allocation.bytes; offset += BUFFER_ALIGNMENT) {
      const region = { allocation, offset, bytes: FLAG_BYTES };
      this.spare.push({ region, word: new Int32Array(buffer, byteOffset + offset, 1) });
    }
  }
}
