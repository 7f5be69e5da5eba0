import type { Capabilities } from '../core/capabilities.js';
import type { DType } from '../core/dtypes.js';
import type { Kernel } from '../lang/kernel.js';
import { compactKernels } from './compact.js';
import { kernelsLaunchedBy } from './dry-run.js';
import { gatherKernels } from './gather.js';
import { type Matrices, matrixProduct } from './matrix-product/index.js';
import { scanKernels } from './scan.js';
import { radixSortKernels } from './sort/radix-sort.js';

/** The side of a square product. At the larger one, a GPU that can takes its large tiles. */
const PRODUCT_SIDES = { f32: 256, f16: 4096, bf16: 256, f64: 256 } satisfies Partial<Record<DType, number>>;

function matrixProductKernels(capabilities: Capabilities): Kernel[] {
  return kernelsLaunchedBy(capabilities, (recording) => {
    for (const [dtype, side] of Object.entries(PRODUCT_SIDES)) {
      if (dtype === 'f64' && !capabilities.f64) continue;
      const buffer = recording.scratch.allocate(dtype as DType, side * side);
      const factor: Matrices = { buffer, offset: 0, shape: [1, side, side], strides: [0, side, 1] };
      matrixProduct(recording, factor, factor, buffer);
    }
    const buffer = recording.scratch.allocate('f16', 64);
    const long: Matrices = { buffer, offset: 0, shape: [1, 8, 2 ** 16], strides: [0, 0, 0] };
    matrixProduct(recording, long, long, buffer);
  });
}

const LISTS = [scanKernels, compactKernels, gatherKernels, radixSortKernels, matrixProductKernels];

/** One of each kernel of the scan, compaction, gather and sort, for 64-bit elements, and of each float's product. */
export const primitiveKernels = (capabilities: Capabilities): Kernel[] =>
  LISTS.flatMap((list) => list(capabilities));
