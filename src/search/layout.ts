import type { Capabilities } from '../core/capabilities.js';
import { GIB, roundUp } from '../core/sizes.js';
import { pooledBytes } from '../runtime/memory/slab.js';

export const PRECISIONS = ['auto', 'f32', 'f16', 'int8'] as const;
export type Precision = (typeof PRECISIONS)[number];

/** Scans take rows in blocks of this many. */
export const BLOCK_ROWS = 128;
/** Kernels multiply two block numbers in 32 bits. */
const MAX_SHARD_BLOCKS = 2 ** 16;
/** A CPU's memory comes in banks, which smaller shards fill better. On a GPU each shard costs launches. */
const MAX_SHARD_BYTES = { tasks: GIB, lanes: 8 * GIB };
/** Kernels index elements in 32 bits. */
const MAX_SHARD_VALUES = 2 ** 31 - 1;
/** Below this, the three floats that describe a row's codes cost more than the codes save. */
const MIN_CODED_DIMENSION = 32;
const VIEW_ALIGNMENT = 16;

/** How an index keeps its rows. Each kind of row is padded with zeros to whole 128-bit vectors. */
export interface Layout {
  /** The values that distances are computed from. */
  readonly storage: 'f32' | 'f16' | 'int8';
  /** Whether rows have int8 codes, for the first pass. Under `int8` those are the storage too. */
  readonly coded: boolean;
  /** Floats in a row. */
  readonly stride: number;
}

export function layoutOf(dimension: number, precision: Precision): Layout {
  return {
    storage: precision === 'auto' ? 'f32' : precision,
    coded: precision === 'int8' || (precision === 'auto' && dimension >= MIN_CODED_DIMENSION),
    stride: roundUp(dimension, 4),
  };
}

export const halfStrideOf = (stride: number): number => roundUp(stride, 8);
export const codeStrideOf = (stride: number): number => roundUp(stride, 16);

export const PARTS = ['values', 'codes', 'scales', 'errors', 'norms'] as const;
export type Part = (typeof PARTS)[number];

/** The bytes that one row takes in each of a shard's arrays. */
export function partBytes({ storage, coded, stride }: Layout): Record<Part, number> {
  return {
    values: { f32: 4 * stride, f16: 2 * halfStrideOf(stride), int8: 0 }[storage],
    codes: coded ? codeStrideOf(stride) : 0,
    scales: coded || storage === 'f16' ? 4 : 0,
    errors: coded ? 4 : 0,
    norms: coded ? 4 : 0,
  };
}

export const rowBytes = (layout: Layout): number =>
  Object.values(partBytes(layout)).reduce((sum, bytes) => sum + bytes);

export const paddedPartBytes = (layout: Layout, part: Part, rows: number): number =>
  roundUp(rows * partBytes(layout)[part], VIEW_ALIGNMENT);

export const shardBytes = (layout: Layout, rows: number): number =>
  PARTS.reduce((sum, part) => sum + paddedPartBytes(layout, part, rows), 0);

export function maxShardRows(
  layout: Layout,
  {
    schedule,
    maxAllocationBytes,
    maxBindingBytes = Infinity,
  }: Pick<Capabilities, 'schedule' | 'maxAllocationBytes' | 'maxBindingBytes'>,
): number {
  const fitting = Math.min(MAX_SHARD_BYTES[schedule], maxAllocationBytes, maxBindingBytes) / rowBytes(layout);
  const rows = Math.min(fitting, MAX_SHARD_VALUES / codeStrideOf(layout.stride));
  return Math.min(Math.floor(rows / BLOCK_ROWS), MAX_SHARD_BLOCKS) * BLOCK_ROWS;
}

/** The pool memory that rows take when they are added at once. Larger shards save at most a few bytes. */
export function storeBytes(layout: Layout, rows: number): number {
  const full = maxShardRows(layout, { schedule: 'tasks', maxAllocationBytes: Infinity });
  const rest = rows % full === 0 ? 0 : pooledBytes(shardBytes(layout, rows % full));
  return (
    Math.floor(rows / full) * pooledBytes(shardBytes(layout, full)) + rest + pooledBytes(4 * layout.stride)
  );
}
