import { KernelFault } from './errors.js';

/** What memory holds before it is written, and what undefined results are. Not a NaN, so it spreads visibly. */
export const JUNK_BYTE = 0xcd;
export const JUNK = 0xcdcdcdcd | 0;

/** A range of addresses with bytes behind it. */
export class Segment {
  readonly view: DataView;
  readonly end: number;

  constructor(
    readonly base: number,
    readonly bytes: Uint8Array,
  ) {
    this.view = new DataView(bytes.buffer, bytes.byteOffset, bytes.length);
    this.end = base + bytes.length;
  }

  static junk(base: number, length: number): Segment {
    return new Segment(base, new Uint8Array(length).fill(JUNK_BYTE));
  }

  holds(address: number, length: number): boolean {
    return address >= this.base && address + length <= this.end;
  }

  slice(address: number, length: number): Uint8Array {
    return this.bytes.subarray(address - this.base, address - this.base + length);
  }
}

/** A `poll` is a load that expects another agent to write meanwhile. */
export type Use = 'read' | 'write' | 'poll';

export interface GlobalMemory {
  /** The allocation that holds all of these bytes, if one does. */
  find(address: number, length: number, use: Use): Segment | undefined;
}

/** Shared addresses do not start at 0 on recent cards, so nothing may assume that they do. */
export const SHARED_BASE = 1024;

/** Where shared and local memory appear among generic addresses. */
export const WINDOWS = { shared: 0x7e00_0000_0000, local: 0x7e01_0000_0000 } as const;
export const WINDOW_BYTES = 2 ** 24;

export function accessFault(space: string, address: number, length: number): KernelFault {
  const access = `${space} access of ${length} bytes at 0x${address.toString(16)}`;
  return address % length === 0
    ? new KernelFault('address', `out-of-bounds ${access}`)
    : new KernelFault('alignment', `misaligned ${access}`);
}
