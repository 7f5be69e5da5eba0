import { KIB } from '../../core/sizes.js';
import { everyQuery, searchExactly } from '../exact-search.js';
import { emptyHits, type SearchResult } from '../hits.js';
import { unitFor } from '../metric.js';
import { plainRows } from '../rows.js';
import type { Store } from '../store.js';
import { fetchRows } from './frame.js';

/** The standard error of a recall of 0.95 is then about 0.005. */
const SAMPLE_QUERIES = 512;
const MAX_SAMPLE_VALUES = 2 ** 21;
/** Searches can run between two exact searches of this many. */
const QUERIES_A_TURN = 64;
export const TRUTH_K = 100;
const MIN_WORKSPACE_BYTES = 256 * KIB;

/** Rows of the index that serve as queries, each with its nearest other rows. */
export interface Sample {
  readonly ids: Int32Array;
  /** As stored, `stride` apart. */
  readonly values: Float32Array;
  /** `TRUTH_K` places for each, in the exact kernels' measure at `unit`. Those that are not known hold -1. */
  readonly truth: SearchResult;
  readonly unit: number;
}

export type InTurn = <T>(work: () => Promise<T>) => Promise<T>;

/** The sealed rows of a store that `live` allows, and how to get at them. */
export interface SealedRows {
  readonly store: Store;
  readonly live: Uint8Array | undefined;
  readonly inTurn: InTurn;
  readonly signal: AbortSignal | undefined;
}

type Neighbour = { readonly id: number; readonly distance: number };

const sampleSize = (rows: number, stride: number): number =>
  Math.min(SAMPLE_QUERIES, rows, Math.floor(MAX_SAMPLE_VALUES / stride));

/** The device memory that fetching the sample takes. Its searches shrink to what is left. */
export const calibrationBytes = (rows: number, stride: number): number =>
  4 * (sampleSize(rows, stride) + 1) * (stride + 1) + MIN_WORKSPACE_BYTES;

/** One id from each of `count` equal stretches, at a scrambled place, so that periodic data cannot mislead. */
function pick(ids: Int32Array, count: number): Int32Array {
  const place = (n: number): number => (Math.imul(n + 1, 0x9e3779b1) >>> 0) / 2 ** 32;
  const start = (n: number): number => Math.floor((n * ids.length) / count);
  return Int32Array.from(
    { length: count },
    (_, n) => ids[start(n) + Math.floor(place(n) * (start(n + 1) - start(n)))],
  );
}

function neighbours({ ids, distances }: SearchResult, k: number, query: number, scale = 1): Neighbour[] {
  const found: Neighbour[] = [];
  for (let place = query * k; place < (query + 1) * k && ids[place] >= 0; place++)
    found.push({ id: ids[place], distance: distances[place] * scale });
  return found;
}

/** Searches the sealed rows for each of the sample, and keeps as its truth what `revise` makes of the hits. */
async function withTruth(
  { ids, values }: Pick<Sample, 'ids' | 'values'>,
  { store, live, inTurn, signal }: SealedRows,
  revise: (found: Neighbour[], query: number, unit: number) => Neighbour[],
): Promise<Sample> {
  const unit = unitFor(store.metric, store.largest);
  const k = TRUTH_K + 1;
  const hits = emptyHits(ids.length, k);
  const truth = emptyHits(ids.length, TRUTH_K);
  const queries = plainRows(values, store.layout.stride);
  const search = { store, queries, unit, k, hits, filter: live, signal };
  const all = everyQuery(ids.length);
  for (let start = 0; start < all.length; start += QUERIES_A_TURN) {
    const which = all.slice(start, start + QUERIES_A_TURN);
    await inTurn(() => searchExactly({ ...search, shards: store.sealedShards, which }));
    for (const query of which) {
      const nearest = revise(neighbours(hits, k, query), query, unit);
      for (let rank = 0; rank < Math.min(nearest.length, TRUTH_K); rank++) {
        truth.ids[query * TRUTH_K + rank] = nearest[rank].id;
        truth.distances[query * TRUTH_K + rank] = nearest[rank].distance;
      }
    }
  }
  return { ids, values, truth, unit };
}

/** Finds the true neighbours of some of `liveIds`. */
export async function takeSample(rows: SealedRows, liveIds: Int32Array): Promise<Sample> {
  const ids = pick(liveIds, sampleSize(liveIds.length, rows.store.layout.stride));
  const values = await fetchRows(rows.store, ids, rows.signal);
  return withTruth({ ids, values }, rows, (found, query) => found.filter(({ id }) => id !== ids[query]));
}

/**
 * Brings the truth up to date where the store has only the rows added since. An old row beyond the last known
 * neighbour cannot be found again, so nothing beyond that one is known.
 */
export function renewSample(rows: SealedRows, sample: Sample): Promise<Sample> {
  return withTruth(sample, rows, (found, query, unit) => {
    const old = neighbours(sample.truth, TRUTH_K, query, (unit / sample.unit) ** 2);
    const horizon = old.at(-1)?.distance ?? -Infinity;
    return [...old, ...found]
      .filter(({ id, distance }) => distance <= horizon && rows.live?.[id] !== 0)
      .sort((a, b) => a.distance - b.distance);
  });
}
