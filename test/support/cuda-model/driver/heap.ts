import { MIB, roundUp } from '../../../../src/core/sizes.js';
import { JUNK_BYTE, Segment } from '../ptx/memory.js';
import { demand } from './refusal.js';

/** All that the driver promises. */
const ALIGNMENT = 256;
/** Beyond this, new memory is left as zeros, which cost nothing until they are touched. */
const JUNK_BYTES = 16 * MIB;

/** One range for every model, above 32 bits, and never used twice. */
let nextAddress = 0x7f00_0000_0000;

/** Leaves a gap, so that running off the end of one allocation does not land in the next. */
export function reserveAddresses(bytes: number): number {
  const base = nextAddress + ALIGNMENT;
  nextAddress = roundUp(base + bytes, MIB) + MIB;
  return base;
}

/** One kind of a context's memory. */
export class Heap {
  readonly segments = new Map<number, Segment>();
  bytes = 0;
  private recent: Segment | undefined;

  allocate(bytes: number): bigint {
    return this.add(
      new Segment(reserveAddresses(bytes), new Uint8Array(bytes).fill(JUNK_BYTE, 0, JUNK_BYTES)),
    );
  }

  add(segment: Segment): bigint {
    this.segments.set(segment.base, segment);
    this.bytes += segment.bytes.length;
    return BigInt(segment.base);
  }

  remove(address: bigint): Segment {
    const segment = this.segments.get(Number(address));
    demand(segment, `0x${address.toString(16)} is not the start of a live allocation`);
    this.segments.delete(segment.base);
    this.bytes -= segment.bytes.length;
    this.recent = undefined;
    return segment;
  }

  /** A view that outlives the memory then shows junk. */
  free(address: bigint): void {
    this.remove(address).bytes.fill(JUNK_BYTE, 0, JUNK_BYTES);
  }

  find(address: number, length: number): Segment | undefined {
    if (this.recent?.holds(address, length)) return this.recent;
    for (const segment of this.segments.values()) {
      if (!segment.holds(address, length)) continue;
      this.recent = segment;
      return segment;
    }
    return undefined;
  }
}
