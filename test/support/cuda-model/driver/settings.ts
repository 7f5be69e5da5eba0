import { GIB, KIB } from '../../../../src/core/sizes.js';
import { STEPS_BEFORE_COMPILING } from '../ptx/grid.js';

export interface Settings {
  /** 90 for sm_90. */
  readonly architecture: number;
  /** 12040 for CUDA 12.4. */
  readonly driverVersion: number;
  readonly deviceCount: number;
  /** Whether its devices can reach each other's memory. */
  readonly peers: boolean;
  readonly memoryBytes: number;
  readonly multiprocessors: number;
  /** Device attributes by their number in cuda.h, in place of the model's own. */
  readonly attributes: Readonly<Record<number, number>>;
  /** Decides the order of streams, blocks, warps and lanes. */
  readonly seed: number;
  /** Whether to look for work on different streams that shares memory with no wait in between. It is slow. */
  readonly findsRaces: boolean;
  /** How many steps a kernel takes before its threads are compiled. With 0 they are from the start. */
  readonly stepsBeforeCompiling: number;
}

export const DEFAULT_SETTINGS: Settings = {
  architecture: 90,
  driverVersion: 13_000,
  deviceCount: 1,
  peers: true,
  memoryBytes: 2 * GIB,
  multiprocessors: 2,
  attributes: {},
  seed: 1,
  findsRaces: false,
  stepsBeforeCompiling: STEPS_BEFORE_COMPILING,
};

export const MAX_THREADS = 1024;
export const MAX_BLOCK = [1024, 1024, 64] as const;
export const MAX_GRID = [2 ** 31 - 1, 65_535, 65_535] as const;
export const SHARED_BYTES_UNASKED = 48 * KIB;

/** The most shared memory that one block can opt in to. */
export function sharedBytesOnRequest({ architecture }: Settings): number {
  if (architecture < 70) return SHARED_BYTES_UNASKED;
  const kib: Record<number, number> = { 70: 96, 72: 96, 75: 64, 80: 163, 87: 163, 90: 227, 100: 227 };
  return (kib[architecture] ?? 99) * KIB;
}

/** The newest PTX that a driver compiles: CUDA 11.0 has PTX 7.0, 12.4 has 8.4, and so on. */
export function newestPtx({ driverVersion }: Settings): number {
  return (Math.floor(driverVersion / 1000) - 4) * 10 + (driverVersion % 1000) / 10;
}

/** The numbers are those of CUdevice_attribute in cuda.h. */
export function deviceAttribute(settings: Settings, attribute: number, device = 0): number | undefined {
  const { architecture, multiprocessors, attributes } = settings;
  const own: Record<number, number> = {
    1: MAX_THREADS,
    2: MAX_BLOCK[0],
    3: MAX_BLOCK[1],
    4: MAX_BLOCK[2],
    5: MAX_GRID[0],
    6: MAX_GRID[1],
    7: MAX_GRID[2],
    8: SHARED_BYTES_UNASKED,
    16: multiprocessors,
    // Not integrated, and in the default compute mode.
    18: 0,
    20: 0,
    // Each has a PCI bus of its own.
    33: device + 1,
    34: 0,
    50: 0,
    75: Math.floor(architecture / 10),
    76: architecture % 10,
    // Managed memory is shared while kernels run, and host memory can be registered.
    89: 1,
    99: 1,
    97: sharedBytesOnRequest(settings),
  };
  return attributes[attribute] ?? own[attribute];
}
