import type { MessagePort } from 'node:worker_threads';
import { ENTRY, IMPORT_MEMORY, IMPORT_MODULE } from '../../compiler/emit/wasm/abi.js';
import { KIB } from '../../core/sizes.js';
import type { WasmMemory, WasmModule } from './web-assembly.js';

/**
 * The control block that the main thread shares with the workers: a header of i32 words, then some rings.
 * A ring has a header too, and then its steps. Those are numbered by a wrapping i32, and run one after
 * another, each on all workers. The workers serve the rings in turn, a chunk at a time.
 * Words that change at different rates sit on different cache lines.
 */
export const PROTOCOL = {
  header: {
    /** Changes whenever an idle worker should look again. Workers sleep on it. */
    signal: 0,
    /** Counts the messages to the workers, so that they need not poll their ports. */
    mail: 16,
    /** Counts the messages from the workers. */
    failures: 17,
    words: 32,
  },
  ring: {
    /** An i64: the running step's number in the high half, and its first unclaimed unit in the low. */
    cursor: 0,
    /** How many units of the running step are finished. */
    finishedUnits: 2,
    /** The number of the first step that is not yet in the ring. */
    published: 16,
    /** Set from a failure to the end of its batch. */
    skipping: 17,
    /** The main thread is woken when `completed` reaches this. */
    wakeAt: 18,
    /** Counts those wakings. The main thread waits on it. */
    wakings: 19,
    /** The number of the first unfinished step. */
    completed: 32,
    words: 48,
  },
  step: {
    kind: 0,
    /** Groups for a launch, and pieces of `transferUnitBytes` otherwise. */
    units: 1,
    endsBatch: 2,
    /** The id of the kernel to launch, or of the bank to copy from. */
    source: 3,
    /** The address of a launch's scalars, or of the bytes to copy. */
    from: 4,
    bank: 5,
    to: 6,
    bytes: 7,
    /** Asks for the next two, which are i64 readings of `process.hrtime`. */
    timed: 8,
    started: 10,
    ended: 12,
    words: 16,
  },
  kinds: { launch: 0, copy: 1, zero: 2 },
  /** The first is for main streams, and the other streams share the rest. */
  rings: 4,
  ringSteps: 256,
  transferUnitBytes: 128 * KIB,
  /** Long enough to bridge the gap between two steps, which sleeping and waking would widen. */
  spinMs: 0.05,
  /** Calls stay about this short, as V8 moves a kernel to optimised code only between calls. */
  chunkMs: 0.2,
  chunkGrowth: 8,
  abi: { module: IMPORT_MODULE, memory: IMPORT_MEMORY, entry: ENTRY },
} as const;

/** Where a ring's words start. That of the ring after the last is the size of the control block. */
export function ringStart(index: number): number {
  const { header, ring, step, ringSteps } = PROTOCOL;
  return header.words + index * (ring.words + ringSteps * step.words);
}

/** Gives the workers a kernel or a bank. With neither, it takes the id's one away. */
export interface Mail {
  readonly id: number;
  readonly module?: WasmModule;
  readonly memory?: WasmMemory;
}

export interface Failure {
  readonly ring: number;
  readonly step: number;
  readonly reason: string;
}

export interface WorkerSetup {
  readonly protocol: typeof PROTOCOL;
  readonly control: SharedArrayBuffer;
  readonly ringStarts: readonly number[];
  readonly port: MessagePort;
  readonly workers: number;
  /** The address of this worker's scratch, which is the same in every bank. */
  readonly scratch: number;
}

let lastId = 0;

/** Kernels and banks are known to the workers by ids from one series. */
export function newResourceId(): number {
  return ++lastId;
}
