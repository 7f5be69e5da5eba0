import type { Capabilities } from '../../core/capabilities.js';
import { bytesOf, type DType } from '../../core/dtypes.js';
import { ceilDiv, KIB, MAX_LENGTH, MIB } from '../../core/sizes.js';
import type { PooledBuffer } from '../../runtime/buffer.js';
import type { Recording } from '../recording.js';
import {
  DOUBLE_TILE,
  productOfDoubles,
  productOnTasks,
  productOnTiles,
  TASK_BLOCK,
  TASK_TILE,
} from './kernels.js';
import { type Matrices, type PanelShape, packedLength, packPanels } from './panels.js';
import { recordTotals, runsFor } from './runs.js';

export type { Matrices };

const SMALL_TILE = { side: 64, threads: 128, slabRowBytes: 32 };
const LARGE_TILE = { side: 128, threads: 256, slabRowBytes: 64 };
const LARGE_TILE_SHARED_BYTES = 48 * KIB;
/** Padding may make large panels this many times the factors. */
const MAX_PADDING = { factor: 2, fromBytes: 256 * MIB };

type Shapes = readonly [left: Matrices['shape'], right: Matrices['shape']];

interface Plan {
  /** For a result of this dtype. */
  readonly kernel: (dtype: DType) => typeof productOfDoubles;
  readonly block: number;
  readonly left: PanelShape;
  readonly right: PanelShape;
}

function planFor(capabilities: Capabilities, dtype: DType, shapes: Shapes): Plan {
  if (capabilities.schedule === 'tasks') {
    const packedAs = dtype === 'f64' ? 'f64' : 'f32';
    const [left, right] = [TASK_TILE.rows, (TASK_TILE.vectors * 16) / bytesOf(packedAs)].map(
      (side): PanelShape => ({ dtype: packedAs, side, depth: 1 }),
    );
    return { kernel: (dtype) => productOnTasks({ packedAs, dtype }), block: TASK_BLOCK, left, right };
  }
  const [[leftCount, rows], [rightCount, columns]] = shapes;
  const largeBlocks =
    Math.max(leftCount, rightCount) *
    Math.floor(rows / LARGE_TILE.side) *
    Math.floor(columns / LARGE_TILE.side);
  const isLarge =
    largeBlocks >= capabilities.computeUnits &&
    capabilities.asyncCopy &&
    capabilities.maxThreads >= LARGE_TILE.threads &&
    capabilities.maxSharedBytes >= LARGE_TILE_SHARED_BYTES;
  const { side, threads, slabRowBytes } = isLarge ? LARGE_TILE : SMALL_TILE;
  const panel =
    dtype === 'f64'
      ? { dtype, side: DOUBLE_TILE.side, depth: DOUBLE_TILE.depth }
      : { dtype, side, depth: slabRowBytes / bytesOf(dtype) };
  const kernel: Plan['kernel'] = (result) =>
    dtype === 'f64'
      ? productOfDoubles
      : productOnTiles({ ...panel, packedAs: dtype, dtype: result, threads });
  return { kernel, block: panel.side, left: panel, right: panel };
}

const lengthOf = (shapes: Shapes): number =>
  shapes.reduce((sum, [count, rows, columns]) => sum + count * rows * columns, 0);

/** Whether the factors' panels each fit a buffer, and are not both large and mostly padding. */
export function suitsPanels(capabilities: Capabilities, dtype: DType, shapes: Shapes): boolean {
  const { left, right } = planFor(capabilities, dtype, shapes);
  const lengths = [packedLength(shapes[0], left), packedLength(shapes[1], right)];
  const bytes = bytesOf(left.dtype);
  const allowed = Math.max(MAX_PADDING.factor * lengthOf(shapes), MAX_PADDING.fromBytes / bytes);
  const longest = Math.min(MAX_LENGTH, capabilities.maxAllocationBytes / bytes);
  return lengths[0] + lengths[1] <= allowed && Math.max(...lengths) <= longest;
}

/**
 * result[n] = left[n] x the transpose of right[n], row-major, where a factor of one matrix serves every n. The
 * factors are cast to the result's float dtype, and the sums are in f32, or f64 for that dtype. No extent is 0.
 */
export function matrixProduct(
  recording: Recording,
  left: Matrices,
  right: Matrices,
  result: PooledBuffer,
): void {
  const [[leftCount, rows, inner], [rightCount, columns]] = [left.shape, right.shape];
  const count = Math.max(leftCount, rightCount);
  const shapes = [left.shape, right.shape] as const;
  const plan = planFor(recording.capabilities, result.dtype, shapes);
  const slabs = ceilDiv(inner, plan.left.depth);
  const runSlabs = ceilDiv(slabs, runsFor([count, rows, columns], inner, lengthOf(shapes)));
  const runs = ceilDiv(slabs, runSlabs);
  const sums: PooledBuffer =
    runs === 1
      ? result
      : recording.scratch.allocate(result.dtype === 'f64' ? 'f64' : 'f32', runs * result.length);
  const [a, b] = [packPanels(recording, left, plan.left), packPanels(recording, right, plan.right)];
  recording.commands.launch(
    plan.kernel(sums.dtype),
    {
      ...({ left: a, right: b, result: sums } as Record<'left' | 'right' | 'result', PooledBuffer<'f32'>>),
      rows,
      columns,
      slabs,
      runSlabs,
      leftStep: leftCount === 1 ? 0 : a.length / count,
      rightStep: rightCount === 1 ? 0 : b.length / count,
    },
    [ceilDiv(columns, plan.block), ceilDiv(rows, plan.block), count * runs],
  );
  if (runs > 1) recordTotals(recording, sums, result, rows * columns);
}
