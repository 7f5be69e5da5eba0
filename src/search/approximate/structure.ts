import type { DType, HostArrays } from '../../core/dtypes.js';
import { MAX_LENGTH } from '../../core/sizes.js';
import type { PooledBuffer } from '../../runtime/buffer.js';
import type { CommandList } from '../../runtime/command-list.js';
import type { DeviceRuntime } from '../../runtime/device.js';
import type { Allocator } from '../../runtime/scratch.js';

/*
 * What an approximate algorithm has to supply. It proposes candidates; the index around it scores them exactly,
 * searches rows added since, and finds the effort that gives a recall.
 */

/** An index of fewer rows is searched exactly, so no algorithm is built on less. */
export const MIN_STRUCTURE_ROWS = 256;
/** No value that an algorithm sees is larger. Typical ones are near 1. */
export const MAX_FRAMED_VALUE = 2 ** 20;

/** Rows and queries come scaled, padded with zeros and, under `l2`, centred. Cosine is `l2` on unit vectors. */
export interface Space {
  readonly device: DeviceRuntime;
  readonly dimension: number;
  /** Floats in a row: a multiple of 4. */
  readonly stride: number;
  /** The squared distance, or the negated dot product. */
  readonly measure: 'l2' | 'dot';
}

/** The rows to build on. They may not fit one buffer as f32, so they are fetched by id, in pieces. */
export interface RowSource extends Space {
  /** In rising order, with gaps where rows were removed. */
  readonly ids: Int32Array;
  /** Records a copy of each listed row into `into`, `stride` apart. */
  gather(commands: CommandList, ids: PooledBuffer<'i32'>, into: PooledBuffer<'f32'>): void;
}

/** What users may set. An algorithm picks what they leave out, and lowers what the rows are too few for. */
export interface BuildSettings {
  readonly seed: number;
  /** Rounds of k-means. */
  readonly iterations: number;
  /** The share of the rows that k-means trains on. */
  readonly trainingFraction?: number;
  readonly lists?: number;
  readonly subVectors?: number;
  readonly bits?: number;
  /** False to keep no raw rows. Candidates' own distances are then final. */
  readonly rerank: boolean;
  readonly graphDegree?: number;
  readonly intermediateDegree?: number;
}

/** A build runs beside searches, so it submits some tens of milliseconds at a time, each with the signal. */
export interface BuildControl {
  readonly signal: AbortSignal | undefined;
  /** From 0 to 1, never falling. */
  report(share: number): void;
}

export interface QueryBatch {
  /** `count` rows, `stride` apart. */
  readonly queries: PooledBuffer<'f32'>;
  readonly count: number;
  /** From 10 to 2,048. */
  readonly k: number;
  /** `nProbe` or `efSearch`, within `efforts(k)`. */
  readonly effort: number;
  /** One byte for each id, where only rows with a non-zero one may be candidates. Empty to allow all. */
  readonly allowed: PooledBuffer<'u8'>;
  /**
   * Empty, or for each query the id of a row to treat as absent: neither a candidate nor a way to others.
   * Rows that are not allowed are then absent too.
   */
  readonly hidden: PooledBuffer<'i32'>;
}

/** `width` places for each query, in any order: distinct ids, and -1 in those that are left. */
export interface Candidates {
  readonly width: number;
  readonly ids: PooledBuffer<'i32'>;
  /** In the space's measure. They need be right only without `rerank`. */
  readonly distances: PooledBuffer<'f32'>;
}

export type Parameters = Readonly<Record<string, number>>;

/** A structure in the form that is the same on every backend. */
export interface SavedStructure {
  readonly parameters: Parameters;
  /** Buffers of the structure's own, or from the scratch allocator. */
  readonly arrays: Readonly<Record<string, PooledBuffer>>;
}

/** A saved structure, on its way in. A missing array, or one of another dtype or length, is `CORRUPT_DATA`. */
export interface StructureReader {
  readonly parameters: Parameters;
  /** Every id has to be below this. */
  readonly idLimit: number;
  lengthOf(name: string): number;
  /** The array, piece by piece, each with the index of its first element. */
  pieces<D extends DType>(name: string, dtype: D, length: number): AsyncIterable<[HostArrays[D], number]>;
}

/** A built algorithm on a device. It never changes, and holds all that it reads. */
export interface Structure {
  /** Its settings as they were resolved, such as `lists`. */
  readonly parameters: Parameters;
  /** What it takes from the pool. */
  readonly bytes: number;
  /** Recall rises with effort. At the most, one without `rerank` gives k candidates whenever k rows are allowed. */
  efforts(k: number): readonly [least: number, most: number];
  /** What a query costs, as the number of rows that the exact search covers in the same time. */
  cost(k: number, effort: number): number;
  /** The scratch memory that `search` takes for each query. */
  queryBytes(k: number, effort: number): number;
  /** Records the search of a batch, with no transfer to or from the host. A query's candidates are at least k. */
  search(commands: CommandList, scratch: Allocator, batch: QueryBatch): Candidates;
  /** Without `rerank`: a new structure with the source's rows too, and without those whose byte in `live` is 0. */
  extended?(source: RowSource, live: Uint8Array | undefined, control: BuildControl): Promise<Structure>;
  /** Records whatever has to be done to bring the arrays into their saved form. */
  save(commands: CommandList, scratch: Allocator): SavedStructure;
  dispose(): void;
}

/** If either call fails or is cancelled, it leaves nothing allocated. */
export interface Algorithm {
  build(source: RowSource, settings: BuildSettings, control: BuildControl): Promise<Structure>;
  /** Kernels trust their indexes, so this refuses with `CORRUPT_DATA` whatever could lead one astray. */
  restore(space: Space, reader: StructureReader): Promise<Structure>;
}

/** Pool bytes, as an upper bound for any device. */
export interface Footprint {
  /** The built structure. */
  readonly kept: number;
  /** The least that a build can work in, `kept` included. */
  readonly building: number;
  /** Its largest single buffer, at any time. */
  readonly largestBuffer: number;
}

/** The most that `largestBuffer` may be, on a device with this limit. A structure's buffers hold 32-bit words. */
export const largestBufferWithin = (maxBytes = Infinity): number => Math.min(maxBytes, 4 * MAX_LENGTH);

export type FootprintOf = (rows: number, dimension: number, settings: BuildSettings) => Footprint;
