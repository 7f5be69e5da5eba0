import * as z from 'zod/mini';
import type { DeviceInfo } from '../core/backend.js';
import { parseOptions, wholeNumber } from '../core/options.js';
import { KIB } from '../core/sizes.js';
import { defaultPoolBytes } from '../runtime/memory/pool.js';
import { pooledBytes } from '../runtime/memory/slab.js';
import { algorithmNamed } from './approximate/algorithms.js';
import { calibrationBytes } from './approximate/sample.js';
import { largestBufferWithin, MIN_STRUCTURE_ROWS } from './approximate/structure.js';
import { type BuildOptions, buildFields, checkSettings } from './index-options.js';
import { layoutOf, storeBytes } from './layout.js';
import { dimensionField } from './options.js';

/** A search for one query at a small k can shrink its workspace to this, and two copies of the query. */
const MIN_SEARCH_BYTES = 8 * KIB;

/** `auto` counts as `flat`, to which it falls back when memory is short. */
export type IndexSizeOptions = BuildOptions;

export interface FitOptions extends IndexSizeOptions {
  /** The pool that the device is, or will be, opened with. */
  poolBytes?: number;
}

const sizeOptions = z.strictObject(buildFields);
const fitOptions = z.extend(sizeOptions, { poolBytes: z.optional(wholeNumber(1)) });
const shape = z.object({ rows: wholeNumber(0), dimension: dimensionField });
const memoryOfDevice = z.object({
  info: z.object(
    { memoryBytes: wholeNumber(0), freeMemoryBytes: wholeNumber(0) },
    { error: 'must be a DeviceInfo, such as device.info' },
  ),
});

/** What the index keeps once built, and the least in which it can be built and searched. */
function bytesFor(
  caller: string,
  rows: number,
  dimension: number,
  options: z.output<typeof sizeOptions>,
): { kept: number; needed: number; largestBuffer: number } {
  parseOptions(shape, { rows, dimension }, caller);
  const settings = { ...options, dimension };
  checkSettings(settings, caller);
  const { algorithm, precision, rerank } = settings;
  const layout = layoutOf(dimension, precision);
  const stored = storeBytes(layout, rows);
  const searching = MIN_SEARCH_BYTES + 8 * dimension;
  if (algorithm === 'auto' || algorithm === 'flat' || rows < MIN_STRUCTURE_ROWS)
    return { kept: stored, needed: stored + searching, largestBuffer: 0 };
  const { kept, building, largestBuffer } = algorithmNamed(algorithm).footprint(rows, dimension, settings);
  return {
    kept: (rerank ? stored : storeBytes(layout, 0)) + kept + pooledBytes(4 * layout.stride),
    needed: stored + building + calibrationBytes(rows, layout.stride) + searching,
    largestBuffer,
  };
}

/** The device memory that a built index of this shape takes. For an approximate one it is an upper bound. */
export function indexBytes(rows: number, dimension: number, options?: IndexSizeOptions): number {
  return bytesFor('indexBytes', rows, dimension, parseOptions(sizeOptions, options, 'indexBytes')).kept;
}

/** Whether an index of this shape could be built and searched in an empty pool on a device. */
export function canFit(info: DeviceInfo, rows: number, dimension: number, options?: FitOptions): boolean {
  const { poolBytes, ...parsed } = parseOptions(fitOptions, options, 'canFit');
  parseOptions(memoryOfDevice, { info }, 'canFit');
  const room = Math.min(poolBytes ?? defaultPoolBytes(info), info.freeMemoryBytes);
  const { needed, largestBuffer } = bytesFor('canFit', rows, dimension, parsed);
  return needed <= room && largestBuffer <= largestBufferWithin(info.maxBufferBytes);
}
