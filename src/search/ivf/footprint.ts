import { MIB, roundUp } from '../../core/sizes.js';
import { pooledBytes } from '../../runtime/memory/slab.js';
import type { BuildSettings, Footprint } from '../approximate/structure.js';
import { groupingBytes, kMeansBytes, mostCounts } from '../kmeans/footprint.js';

const LISTS_PER_ROOT = 1.5;
/** Choosing among more would cost a query more than scanning them saves. */
export const MAX_LISTS = 65_536;
const TRAINING_ROWS_PER_LIST = 56;
/** So few rows cost little to train on, however few the lists. */
const MIN_TRAINING_ROWS = 4096;
const MAX_TRAINING_BYTES = 1024 * MIB;
const PIECE_BYTES = 16 * MIB;
const MIN_PIECES = 8;
const GAP_SAMPLES = 256;
/** The host sorts the gaps of the sample in one go. */
const MAX_GAP_VALUES = 2 ** 18;

export type PartitionSettings = Pick<BuildSettings, 'seed' | 'iterations' | 'trainingFraction' | 'lists'>;

export function listsFor(rows: number, { lists }: PartitionSettings): number {
  return Math.min(lists ?? Math.round(LISTS_PER_ROOT * Math.sqrt(rows)), rows, MAX_LISTS);
}

/** At least one for each list, and otherwise within `MAX_TRAINING_BYTES` and the device's largest buffer. */
export function trainingRowsFor(
  rows: number,
  stride: number,
  settings: PartitionSettings,
  maxAllocationBytes = Infinity,
): number {
  const { trainingFraction } = settings;
  const lists = listsFor(rows, settings);
  const wanted = trainingFraction
    ? Math.round(trainingFraction * rows)
    : Math.max(MIN_TRAINING_ROWS, TRAINING_ROWS_PER_LIST * lists);
  const fitting = Math.floor(Math.min(MAX_TRAINING_BYTES, maxAllocationBytes) / (4 * stride));
  return Math.max(lists, Math.min(wanted, rows, fitting));
}

/** Rows are fetched as f32 this many at a time. A multiple of 4, so that a kernel can take a slice of their ids. */
export const pieceRowsFor = (rows: number, stride: number): number =>
  roundUp(Math.min(rows / MIN_PIECES, PIECE_BYTES / (4 * stride)), 4);

export const pieceBytes = (rows: number, stride: number): number =>
  pooledBytes(4 * stride * pieceRowsFor(rows, stride));

/** A query's scores are read four at a time, so zero centroids pad the lists to a multiple of that. */
export const paddedLists = (lists: number): number => roundUp(lists, 4);

export const gapSamplesFor = (rows: number, lists: number, stride: number): number =>
  Math.ceil(Math.min(GAP_SAMPLES, rows / MIN_PIECES, MAX_GAP_VALUES / Math.max(lists, stride)));

/** The scratch memory of `measureGaps`. */
export function gapBytes(rows: number, lists: number, stride: number): number {
  const count = gapSamplesFor(rows, lists, stride);
  return [1, 1, stride, paddedLists(lists)].reduce((sum, words) => sum + pooledBytes(4 * count * words), 0);
}

/** Of a `Partition`. Going through its residuals afterwards takes `pieceBytes` beside `kept`. */
export function partitionFootprint(rows: number, dimension: number, settings: PartitionSettings): Footprint {
  const stride = roundUp(dimension, 4);
  const lists = listsFor(rows, settings);
  const sampled = trainingRowsFor(rows, stride, settings);
  const centroids = pooledBytes(4 * paddedLists(lists) * stride);
  const kept = centroids + pooledBytes(4 * lists + 4) + pooledBytes(4 * rows);
  const training =
    pooledBytes(4 * sampled * stride) + 2 * pooledBytes(4 * sampled) + kMeansBytes(sampled, lists);
  const labelling = pieceBytes(rows, stride) + pooledBytes(4 * lists);
  const sorting = 2 * pooledBytes(4 * rows) + Math.max(labelling, groupingBytes(rows, lists));
  return {
    kept,
    building: kept + Math.max(training, sorting),
    largestBuffer: Math.max(
      centroids,
      pieceBytes(rows, stride),
      pooledBytes(4 * mostCounts(rows, lists)),
      pooledBytes(4 * rows),
    ),
  };
}
