import type { CompiledKernel, LoadedKernel } from '../../core/backend.js';
import type { LanewiseError } from '../../core/errors.js';
import type { Bank, Place } from './bank.js';
import type { WasmModule } from './web-assembly.js';

export interface CpuKernel extends LoadedKernel {
  readonly compiled: CompiledKernel;
  readonly id: number;
  /** The error, where V8 refused the code. */
  readonly module: WasmModule | Error;
}

/** Asks for the time at which a step starts, or ends, or both. Each goes to that index of `times`. */
export interface Timing {
  readonly times: Float64Array;
  readonly start?: number;
  readonly end?: number;
}

/** Work for the pool. A step is never empty, and a payload is at most `PAYLOAD_BYTES`. */
export type Step =
  | {
      readonly kind: 'launch';
      readonly kernel: CpuKernel;
      readonly bank: Bank;
      readonly groups: number;
      /** Its payload is the scalars, then the address of each buffer. */
      readonly params: Uint8Array;
      readonly addresses: readonly number[];
    }
  | { readonly kind: 'write'; readonly payload: Uint8Array; readonly to: Place }
  | { readonly kind: 'copy'; readonly from: Place; readonly to: Place; readonly bytes: number }
  | { readonly kind: 'zero'; readonly to: Place; readonly bytes: number };

/** Steps that run back to back. One that fails ends the batch. */
export interface StepBatch {
  /** Held to the end, which keeps the kernels and banks alive. */
  readonly steps: readonly Step[];
  /** By the index of the step. */
  readonly timings: readonly (Timing | undefined)[] | undefined;
  /** Called once, and never from within the call that hands the batch over. */
  finish(error: LanewiseError | undefined): void;
}

const NS_PER_MS = 1e6;

/** A reading of `process.hrtime`, which is the same clock on every thread. */
export const toMilliseconds = (nanoseconds: bigint): number => Number(nanoseconds) / NS_PER_MS;
