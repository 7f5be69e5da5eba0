import * as z from 'zod/mini';
import type { DeviceInfo } from '../core/backend.js';
import { parseOptions, wholeNumber } from '../core/options.js';
import { KIB } from '../core/sizes.js';
import { defaultPoolBytes } from '../runtime/memory/pool.js';
import { layoutOf, storeBytes } from './layout.js';
import {
  algorithmField,
  dimensionField,
  requireFlat,
  type StorageOptions,
  storageFields,
} from './options.js';

/** A search for one query at a small k can shrink its workspace to this, and two copies of the query. */
const MIN_SEARCH_BYTES = 8 * KIB;

export interface IndexSizeOptions extends StorageOptions {
  algorithm?: 'auto' | 'flat';
}

export interface FitOptions extends IndexSizeOptions {
  /** The pool that the device is, or will be, opened with. */
  poolBytes?: number;
}

const sizeOptions = z.strictObject({ ...storageFields, algorithm: algorithmField });
const fitOptions = z.extend(sizeOptions, { poolBytes: z.optional(wholeNumber(1)) });
const shape = z.object({ rows: wholeNumber(0), dimension: dimensionField });
const memoryOfDevice = z.object({
  info: z.object(
    { memoryBytes: wholeNumber(0), freeMemoryBytes: wholeNumber(0) },
    { error: 'must be a DeviceInfo, such as device.info' },
  ),
});

function bytesFor(
  caller: string,
  rows: number,
  dimension: number,
  { precision, algorithm }: z.output<typeof sizeOptions>,
): number {
  parseOptions(shape, { rows, dimension }, caller);
  requireFlat(algorithm);
  return storeBytes(layoutOf(dimension, precision), rows);
}

/** The device memory that an index of this shape takes. */
export function indexBytes(rows: number, dimension: number, options?: IndexSizeOptions): number {
  return bytesFor('indexBytes', rows, dimension, parseOptions(sizeOptions, options, 'indexBytes'));
}

/** Whether an index of this shape could be built and searched in an empty pool on a device. */
export function canFit(info: DeviceInfo, rows: number, dimension: number, options?: FitOptions): boolean {
  const parsed = parseOptions(fitOptions, options, 'canFit');
  parseOptions(memoryOfDevice, { info }, 'canFit');
  const room = Math.min(parsed.poolBytes ?? defaultPoolBytes(info), info.freeMemoryBytes);
  return bytesFor('canFit', rows, dimension, parsed) + MIN_SEARCH_BYTES + 8 * dimension <= room;
}
