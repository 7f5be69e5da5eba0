import type { Capabilities } from '../../core/capabilities.js';
import { KIB, MIB } from '../../core/sizes.js';

/** WebGPU's default limits, which every adapter has. Code for them needs no optional feature. */
export const WEBGPU_BASELINE: Capabilities = {
  schedule: 'lanes',
  computeUnits: 16,
  maxThreads: 256,
  maxSharedBytes: 16 * KIB,
  maxGroups: [65_535, 65_535, 65_535],
  maxAllocationBytes: 256 * MIB,
  maxBindingBytes: 128 * MIB,
  exactArithmetic: ['shift'],
  barriers: true,
  subgroupWidth: 0,
  packedDot: false,
  halfConversion: false,
  // WGSL has none of these.
  f64: false,
  i64: false,
  atomics64: false,
  vectors: false,
  narrowGlobal: false,
  narrowShared: false,
  bytePairDot: false,
  floatAtomicAdd: [],
  matrixShapes: [],
  asyncCopy: false,
};
