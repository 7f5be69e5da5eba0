import {
  LOWEST_DATA_ADDRESS,
  MAX_PAGES,
  MAX_SCRATCH_BYTES,
  PAGE_BYTES,
} from '../../compiler/emit/wasm/abi.js';
import { type Allocation, BUFFER_ALIGNMENT } from '../../core/backend.js';
import { LanewiseError } from '../../core/errors.js';
import { FreeRanges } from '../../core/free-ranges.js';
import { formatBytes, KIB, MIB, roundUp } from '../../core/sizes.js';
import { newResourceId, PROTOCOL } from './protocol.js';
import { type WasmMemory, wasm } from './web-assembly.js';

/*
 * A bank holds, in order: a small payload for each step of each ring, the stop flags, scratch for each
 * worker, the allocations, and spare room that only a launch's visiting buffers may use. It stops one
 * page short of 4 GiB, so that every address and size fits 32 bits.
 */
export const BANK_END = (MAX_PAGES - 1) * PAGE_BYTES;
export const ALLOCATIONS_END = MAX_PAGES * PAGE_BYTES - 256 * MIB;
export const PAYLOAD_BYTES = 16 * KIB;
export const FLAGS_START = Math.max(LOWEST_DATA_ADDRESS, PROTOCOL.rings * PROTOCOL.ringSteps * PAYLOAD_BYTES);
export const FLAGS_END = FLAGS_START + 4 * MIB;
/** Growing interrupts every worker, so it is done in large steps. Untouched pages cost nothing. */
const GROWTH_BYTES = 32 * MIB;

export function scratchAddress(worker: number): number {
  return FLAGS_END + worker * MAX_SCRATCH_BYTES;
}

export interface Place {
  readonly bank: Bank;
  readonly address: number;
}

export interface Span extends Place, Allocation {}

function orOutOfMemory<T>(bytes: number, obtain: () => T): T {
  try {
    return obtain();
  } catch (cause) {
    throw new LanewiseError(
      'OUT_OF_MEMORY',
      `The system refused a WebAssembly memory of ${formatBytes(bytes)}. ` +
        'Free some buffers, or raise the limit on virtual memory (ulimit -v).',
      { cause },
    );
  }
}

/** One shared WebAssembly memory, handed out first fit. A kernel sees one bank at a time. */
export class Bank {
  readonly id = newResourceId();
  readonly memory: WasmMemory;
  /** The payloads and the flags. */
  readonly lowBytes: Uint8Array;
  readonly lowWords: Int32Array;
  private readonly free: FreeRanges;
  private spans = 0;

  constructor(workers: number) {
    const start = scratchAddress(workers);
    const limits = { initial: start / PAGE_BYTES, maximum: MAX_PAGES, shared: true } as const;
    this.memory = orOutOfMemory(start, () => new wasm.Memory(limits));
    this.lowBytes = new Uint8Array(this.memory.buffer, 0, FLAGS_END);
    this.lowWords = new Int32Array(this.memory.buffer, 0, FLAGS_END / Int32Array.BYTES_PER_ELEMENT);
    this.free = new FreeRanges(start, BANK_END);
  }

  get empty(): boolean {
    return this.spans === 0;
  }

  /** A span that ends by `limit`, if there is room. */
  take(bytes: number, limit: number): Span | undefined {
    const size = footprint(bytes);
    const address = this.free.take(size, limit);
    if (address === undefined) return undefined;
    try {
      this.growTo(address + size);
    } catch (error) {
      this.free.release(address, size);
      throw error;
    }
    this.spans++;
    return { bank: this, address, bytes };
  }

  release({ address, bytes }: Span): void {
    this.free.release(address, footprint(bytes));
    this.spans--;
  }

  view(address: number, bytes: number): Buffer {
    return Buffer.from(this.memory.buffer, address, bytes);
  }

  private growTo(end: number): void {
    const size = this.memory.buffer.byteLength;
    if (end <= size) return;
    const grown = Math.min(roundUp(end, GROWTH_BYTES), BANK_END);
    orOutOfMemory(grown, () => this.memory.grow((grown - size) / PAGE_BYTES));
  }
}

function footprint(bytes: number): number {
  return roundUp(Math.max(bytes, 1), BUFFER_ALIGNMENT);
}
