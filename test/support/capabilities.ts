import type { Capabilities, MatrixShape } from '../../src/core/capabilities.js';
import { GIB, KIB } from '../../src/core/sizes.js';

const ANY_GRID = 2 ** 31 - 1;

/** Every feature that lowering can supply is off, but threads still run together. */
export const BARE_GPU: Capabilities = {
  schedule: 'lanes',
  computeUnits: 4,
  maxThreads: 1024,
  maxSharedBytes: 48 * KIB,
  maxGroups: [65535, 65535, 65535],
  maxAllocationBytes: GIB,
  f64: true,
  i64: true,
  vectors: false,
  barriers: true,
  subgroupWidth: 0,
  narrowGlobal: false,
  narrowShared: false,
  packedDot: false,
  bytePairDot: false,
  halfConversion: false,
  exactArithmetic: [],
  atomics64: true,
  floatAtomicAdd: [],
  matrixShapes: [],
  asyncCopy: false,
};

export const EVERYTHING_OFF: Capabilities = { ...BARE_GPU, barriers: false };

export const CPU_LIKE: Capabilities = {
  ...EVERYTHING_OFF,
  schedule: 'tasks',
  maxGroups: [ANY_GRID, ANY_GRID, ANY_GRID],
  vectors: true,
  narrowGlobal: true,
  narrowShared: true,
  exactArithmetic: ['shift', 'convert', 'minMax'],
};

function matrixShapes(m: number, n: number, bytesDeep: number): MatrixShape[] {
  return [
    { input: 'i8', sum: 'i32', m, n, k: bytesDeep },
    { input: 'f16', sum: 'f32', m, n, k: bytesDeep / 2 },
    { input: 'bf16', sum: 'f32', m, n, k: bytesDeep / 2 },
  ];
}

const NATIVE = { narrowGlobal: true, narrowShared: true, packedDot: true, halfConversion: true };

/** Shaped like lavapipe. */
export const GPU_8: Capabilities = {
  ...BARE_GPU,
  ...NATIVE,
  subgroupWidth: 8,
  floatAtomicAdd: ['f32'],
  matrixShapes: [
    { input: 'i8', sum: 'i32', m: 8, n: 8, k: 8 },
    { input: 'f16', sum: 'f32', m: 8, n: 8, k: 8 },
  ],
};

/** Shaped like a recent NVIDIA card. */
export const GPU_32: Capabilities = {
  ...BARE_GPU,
  ...NATIVE,
  maxGroups: [ANY_GRID, 65535, 65535],
  subgroupWidth: 32,
  floatAtomicAdd: ['f32', 'f64'],
  matrixShapes: matrixShapes(16, 8, 32),
  asyncCopy: true,
};

/** Shaped like an AMD card, with narrow elements in buffers only. */
export const GPU_64: Capabilities = {
  ...BARE_GPU,
  ...NATIVE,
  narrowShared: false,
  subgroupWidth: 64,
  matrixShapes: matrixShapes(16, 16, 16),
};

const NO_LONGS = { i64: false, atomics64: false };

/** Devices on which 64-bit integers become pairs of words. The first is shaped like WebGPU. */
export const WITHOUT_LONGS = {
  WORDS_ONLY: { ...BARE_GPU, ...NO_LONGS, f64: false },
  DOUBLES_ONLY: { ...GPU_32, ...NO_LONGS },
} satisfies Record<string, Capabilities>;

export const CAPABILITY_SETS = { CPU_LIKE, GPU_8, GPU_32, GPU_64, BARE_GPU, EVERYTHING_OFF };
