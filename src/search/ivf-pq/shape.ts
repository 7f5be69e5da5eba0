import type { Capabilities } from '../../core/capabilities.js';
import { ceilDiv, MIB, roundUp } from '../../core/sizes.js';
import { pooledBytes } from '../../runtime/memory/slab.js';
import type { BuildSettings, FootprintOf } from '../approximate/structure.js';
import { gapBytes, listsFor, partitionFootprint, pieceBytes, pieceRowsFor } from '../ivf/footprint.js';

export const MIN_BITS = 4;
export const MAX_BITS = 8;
/** Bits of code for each value of a row, by default. Codes that have the last word get more. */
const BITS_PER_VALUE = { reranked: 2, final: 4 };
const SAMPLE_ROWS_PER_ENTRY = 32;
const MIN_SAMPLE_ROWS = 4096;
const MAX_SAMPLE_BYTES = 64 * MIB;
/** Residuals are encoded in tiles of this many rows. */
export const TILE_ROWS = 64;
/** The most that a query proposes. */
export const MAX_CANDIDATES = 8192;

/** A row has a code of `bits` for each of its `subVectors`, packed from the lowest bit of its first word up. */
export interface CodeShape {
  readonly dimension: number;
  readonly subVectors: number;
  readonly bits: number;
}

/**
 * Rows are interleaved in blocks, whatever their lists: by `bytes`, so that a CPU's vector holds one byte of each,
 * or by `words`, so that a GPU's threads read neighbouring words. `plain` is also the saved form.
 */
export const BLOCK_ROWS = { plain: 1, bytes: 16, words: 32 } as const;
export type CodeLayout = keyof typeof BLOCK_ROWS;

export function layoutFor({ schedule }: Capabilities, { bits }: CodeShape): CodeLayout {
  if (schedule === 'lanes') return 'words';
  return bits === 4 ? 'bytes' : 'plain';
}

export function shapeFor(
  dimension: number,
  { subVectors, bits = MIN_BITS, rerank }: BuildSettings,
): CodeShape {
  const length = Math.ceil(bits / BITS_PER_VALUE[rerank ? 'reranked' : 'final']);
  return { dimension, subVectors: subVectors ?? ceilDiv(dimension, length), bits };
}

export interface CodeSizes {
  /** In each sub-vector's codebook. */
  readonly entries: number;
  readonly rowWords: number;
  /** Codes are read in packs of as many as fit 32 bits. */
  readonly packCodes: number;
  readonly packs: number;
  /** Entries in a query's table, which covers whole packs. */
  readonly tableLength: number;
}

export function sizesOf({ subVectors, bits }: CodeShape): CodeSizes {
  const [entries, packCodes] = [2 ** bits, Math.floor(32 / bits)];
  const packs = ceilDiv(subVectors, packCodes);
  const rowWords = ceilDiv(subVectors * bits, 32);
  return { entries, rowWords, packCodes, packs, tableLength: packs * packCodes * entries };
}

/** The rows that the codebooks train on. */
export function sampleRowsFor(rows: number, { dimension, bits }: CodeShape): number {
  const wanted = Math.max(MIN_SAMPLE_ROWS, SAMPLE_ROWS_PER_ENTRY * 2 ** bits);
  return Math.min(rows, wanted, Math.floor(MAX_SAMPLE_BYTES / (4 * dimension)));
}

export const ivfPqFootprint: FootprintOf = (rows, dimension, settings) => {
  const shape = shapeFor(dimension, settings);
  const { entries, rowWords } = sizesOf(shape);
  const stride = roundUp(dimension, 4);
  const partition = partitionFootprint(rows, dimension, settings);
  const lists = listsFor(rows, settings);
  const slots = roundUp(rows, BLOCK_ROWS.words);
  const [codes, codebooks] = [4 * slots * rowWords, 4 * dimension * entries].map(pooledBytes);
  const kept = partition.kept + codes + codebooks + pooledBytes(4 * slots) + 2 * pooledBytes(4 * lists);

  const tiled = (count: number, values: number): number =>
    pooledBytes(4 * roundUp(count, TILE_ROWS) * values);
  const encoder = (count: number): number => tiled(count, dimension) + tiled(count, shape.subVectors);
  const [sampled, piece] = [sampleRowsFor(rows, shape), pieceRowsFor(rows, stride)];
  const training = encoder(sampled) + tiled(sampled, stride) + 3 * tiled(sampled, 1);
  const encoding = encoder(piece) + pieceBytes(rows, stride) + pooledBytes(4 * rows);
  const measuring = gapBytes(rows, lists, stride);
  return {
    kept,
    building: Math.max(partition.building, kept + Math.max(training, encoding, measuring)),
    largestBuffer: Math.max(
      partition.largestBuffer,
      measuring,
      codes,
      codebooks,
      tiled(Math.max(sampled, piece), stride),
    ),
  };
};
