import { KernelFault } from './errors.js';
import type { GlobalMemory, Segment } from './memory.js';

export const WARP_SIZE = 32;
export const ALL_LANES = -1;

/** Sets of lanes are masks. `for (let rest = lanes; rest; rest &= rest - 1)` visits one with this. */
export const lowestLane = (lanes: number): number => 31 - Math.clz32(lanes & -lanes);

export function countBits(word: number): number {
  let count = 0;
  for (let rest = word | 0; rest; rest &= rest - 1) count++;
  return count;
}

export function fillLanes(values: Int32Array, at: number, lanes: number, value: number): void {
  if (lanes === ALL_LANES) for (let lane = 0; lane < WARP_SIZE; lane++) values[at + lane] = value;
  else for (let rest = lanes; rest; rest &= rest - 1) values[at + lowestLane(rest)] = value;
}

/** The memory that the threads of one block see. */
export interface BlockMemory {
  readonly global: GlobalMemory;
  readonly param: Segment;
  readonly shared: Segment;
}

/** A `cp.async` whose data has not arrived. */
export interface PendingCopy {
  readonly to: Uint8Array;
  readonly from: Uint8Array;
}

/** A register, constant or special register: 32 values side by side, from word `at` of a warp's file. */
export interface Slot {
  readonly name: string;
  readonly at: number;
  /** Words for each lane. Values under 32 bits sit in the low end of one, and the rest means nothing. */
  readonly words: 1 | 2;
}

/** The state of 32 threads. */
export class Warp {
  readonly i32: Int32Array;
  readonly f32: Float32Array;
  readonly f64: Float64Array;
  readonly i64: BigInt64Array;
  readonly u64: BigUint64Array;
  /** For each 32 words of the file, the lanes that have written them. */
  readonly written: Int32Array;

  /** Each lane's next step. */
  readonly next = new Int32Array(WARP_SIZE);
  /** Lanes that exist and have not exited, and those of them that wait for other threads. */
  alive = 0;
  waiting = 0;
  /** What each waiting lane brought: the member mask or barrier that it named, and its operand. */
  readonly named = new Int32Array(WARP_SIZE);
  readonly offered = new Int32Array(WARP_SIZE);

  locals: Segment[] = [];
  /** For each lane, its committed groups of copies, oldest first, and last the open one. */
  copies: PendingCopy[][][] = [];

  constructor(
    readonly index: number,
    readonly memory: BlockMemory,
    readonly localBytes: number,
    words: number,
  ) {
    this.i32 = new Int32Array(words);
    const { buffer } = this.i32;
    this.f32 = new Float32Array(buffer);
    this.f64 = new Float64Array(buffer);
    this.i64 = new BigInt64Array(buffer);
    this.u64 = new BigUint64Array(buffer);
    this.written = new Int32Array(words / WARP_SIZE);
  }

  /** Sets a 32-bit slot in some lanes. */
  fill({ at }: Slot, lanes: number, value: number): void {
    fillLanes(this.i32, at, lanes, value);
  }
}

export function checkWritten({ written }: Warp, slot: Slot, lanes: number): void {
  if (lanes & ~written[slot.at / WARP_SIZE])
    throw new KernelFault('undefined', `${slot.name} is read before it is written`);
}

export type View = 'f32' | 'f64' | 'i64' | 'u64';

/** What generated source calls the things that it works on. In it, `w` is the warp and `lane` the lane. */
export interface Names {
  /** A slot's low or high 32 bits, signed. */
  word(slot: Slot, half?: 0 | 1): string;
  element(slot: Slot, view: View): string;
  object(value: object): string;
}

/** Statements that carry out an instruction in one lane. */
export type LaneCode = (names: Names) => string;

/** Carries out an instruction in some lanes of a warp. With `code`, it can become part of a compiled thread. */
export interface Run {
  (warp: Warp, lanes: number): void;
  readonly code?: LaneCode;
}

/** An instruction at which lanes wait for others. */
export interface Meeting {
  readonly among: 'warp' | 'block';
  /** The warp's lanes have to come through this very instruction, and not just one like it. */
  readonly aligned: boolean;
  /** The member mask, or the barrier's number. Without it the whole warp is needed, with no lane exited. */
  readonly names?: Slot;
  readonly offers?: { readonly slot: Slot; readonly negated: boolean };
  /** `members` are the lanes that met; for a block, it is how many threads offered true and how many met. */
  readonly finish?: (warp: Warp, lanes: number, members: number, total: number) => void;
}

export type Action = Run | Meeting | { readonly jump: number } | 'exit';
