import { pooledBytes } from '../../runtime/memory/slab.js';

const MAX_PARTS = 512;
/** A grouping's table of counts has at most this many entries for each item, unless it has only one part. */
const COUNTS_PER_ITEM = 4;
const MAX_COUNTS = 2 ** 21;

export const mostCounts = (items: number, keyCount: number): number =>
  Math.max(keyCount, Math.min(COUNTS_PER_ITEM * items, MAX_COUNTS, MAX_PARTS * keyCount));

/** The most scratch memory that `recordGrouping` takes. */
export const groupingBytes = (items: number, keyCount: number): number =>
  2 * pooledBytes(4 * items) +
  2 * pooledBytes(4 * keyCount + 4) +
  pooledBytes(4 * mostCounts(items, keyCount));

/** The most that `kMeans` allocates, beside the buffers that it is given. Both counts cover all the sets. */
export const kMeansBytes = (rows: number, clusters: number): number =>
  groupingBytes(rows, clusters) + 5 * pooledBytes(4 * clusters);
