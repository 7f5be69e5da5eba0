import { KIB } from '../../core/sizes.js';
import { everyQuery, searchExactly } from '../exact-search.js';
import { emptyHits, type SearchResult } from '../hits.js';
import { unitFor } from '../metric.js';
import { Rows } from '../rows.js';
import type { Store } from '../store.js';
import { fetchRows } from './frame.js';
import { type Proposer, propose } from './propose.js';

/** The standard error of a recall of 0.95 is then about 0.005. */
const SAMPLE_QUERIES = 512;
const MAX_SAMPLE_VALUES = 2 ** 21;
/** Searches can run between two exact searches of this many. */
const QUERIES_A_TURN = 64;
/** Recall falls as k rises, so a k takes the effort of the next of these. A larger one scales the last's. */
const CALIBRATED_KS = [10, 32, 100];
export const TRUTH_K = 100;
const MIN_WORKSPACE_BYTES = 256 * KIB;
/** Efforts are told apart to this share. */
const RESOLUTION = 0.04;
/** Where a target is out of reach, effort stops once recall is this near the best. */
const PLATEAU = 0.005;

/** Rows of the index that serve as queries, each with its nearest other rows. */
export interface Sample {
  readonly ids: Int32Array;
  /** As stored, `stride` apart. */
  readonly values: Float32Array;
  /** `TRUTH_K` for each, in the exact kernels' measure at `unit`. */
  readonly truth: SearchResult;
  readonly unit: number;
}

export type Measurement = readonly [k: number, effort: number, recall: number];

export interface Tuning {
  /** The k that the structure searches for. */
  readonly searchK: number;
  /** Undefined where only the exact search meets the target. */
  readonly effort: number | undefined;
  readonly recall: number;
  /** The k at which `recall` was measured. */
  readonly measuredK: number;
}

export type InTurn = <T>(work: () => Promise<T>) => Promise<T>;

export const searchKFor = (k: number): number => CALIBRATED_KS.find((known) => known >= k) ?? k;

const sampleSize = (rows: number, stride: number): number =>
  Math.min(SAMPLE_QUERIES, rows, Math.floor(MAX_SAMPLE_VALUES / stride));

/** The device memory that fetching the sample takes. Its searches shrink to what is left. */
export const calibrationBytes = (rows: number, stride: number): number =>
  4 * (sampleSize(rows, stride) + 1) * (stride + 1) + MIN_WORKSPACE_BYTES;

const asRows = (values: Float32Array, dimension: number): Rows =>
  new Rows(values, { dimension, noun: 'row', expectation: 'rows have' });

/** One id from each of `count` equal stretches, at a scrambled place, so that periodic data cannot mislead. */
function pick(ids: Int32Array, count: number): Int32Array {
  const place = (n: number): number => (Math.imul(n + 1, 0x9e3779b1) >>> 0) / 2 ** 32;
  const start = (n: number): number => Math.floor((n * ids.length) / count);
  return Int32Array.from(
    { length: count },
    (_, n) => ids[start(n) + Math.floor(place(n) * (start(n + 1) - start(n)))],
  );
}

/** Finds the true neighbours of some of `liveIds` among the sealed rows that `live` allows. */
export async function takeSample(
  store: Store,
  liveIds: Int32Array,
  live: Uint8Array | undefined,
  inTurn: InTurn,
  signal: AbortSignal | undefined,
): Promise<Sample> {
  const { stride } = store.layout;
  const ids = pick(liveIds, sampleSize(liveIds.length, stride));
  const values = await fetchRows(store, ids, signal);
  const unit = unitFor(store.metric, store.largest);
  const k = TRUTH_K + 1;
  const hits = emptyHits(ids.length, k);
  const search = { store, queries: asRows(values, stride), unit, k, hits, filter: live, signal };
  const all = everyQuery(ids.length);
  for (let start = 0; start < all.length; start += QUERIES_A_TURN) {
    const which = all.slice(start, start + QUERIES_A_TURN);
    await inTurn(() => searchExactly({ ...search, shards: store.sealedShards, which }));
  }
  const truth = emptyHits(ids.length, TRUTH_K);
  for (const [query, own] of ids.entries()) {
    const others = everyQuery(k).filter((rank) => hits.ids[query * k + rank] !== own);
    for (const [rank, from] of others.slice(0, TRUTH_K).entries()) {
      truth.ids[query * TRUTH_K + rank] = hits.ids[query * k + from];
      truth.distances[query * TRUTH_K + rank] = hits.distances[query * k + from];
    }
  }
  return { ids, values, truth, unit };
}

/** Finds the least effort at which a structure reaches a recall on the sample. It measures each effort once. */
export class Calibration {
  readonly sample: Sample;
  readonly measurements: Measurement[];
  private readonly store: Store;
  private readonly proposer: Proposer;

  constructor(store: Store, proposer: Proposer, sample: Sample, measurements: readonly Measurement[] = []) {
    this.store = store;
    this.proposer = proposer;
    this.sample = sample;
    this.measurements = [...measurements];
  }

  async tune(k: number, target: number, signal: AbortSignal | undefined): Promise<Tuning> {
    const { structure, rerank } = this.proposer;
    const searchK = searchKFor(k);
    const measuredK = Math.min(searchK, TRUTH_K);
    let found = await this.leastEffort(measuredK, target, signal);
    if (found.recall < target && rerank) return { searchK, effort: undefined, recall: 1, measuredK };
    if (found.recall < target) found = await this.leastEffort(measuredK, found.recall - PLATEAU, signal);
    const [least, most] = structure.efforts(searchK);
    const effort = Math.max(least, Math.ceil((found.effort * searchK) / measuredK));
    if (effort > most && rerank) return { searchK, effort: undefined, recall: 1, measuredK };
    return { searchK, effort: Math.min(effort, most), recall: found.recall, measuredK };
  }

  async recallAt(k: number, effort: number, signal: AbortSignal | undefined): Promise<number> {
    const known = this.measurements.find((point) => point[0] === k && point[1] === effort);
    if (known) return known[2];
    const { store, proposer, sample } = this;
    const queries = asRows(sample.values, store.layout.stride);
    const hits = emptyHits(queries.count, k);
    const largest = await queries.check(signal);
    const proposal = { store, queries, unit: sample.unit, largest, k, searchK: k, effort, hits, signal };
    await propose(proposer, { ...proposal, hidden: sample.ids }, everyQuery(queries.count));
    let right = 0;
    for (let query = 0; query < queries.count; query++) {
      const nearest = new Set(sample.truth.ids.subarray(query * TRUTH_K, query * TRUTH_K + k));
      const limit = sample.truth.distances[query * TRUTH_K + k - 1];
      for (let place = query * k; place < (query + 1) * k; place++) {
        // A row that ties with the k-th is as good as it.
        if (nearest.has(hits.ids[place]) || (proposer.rerank && hits.distances[place] <= limit)) right++;
      }
    }
    const recall = right / hits.ids.length;
    this.measurements.push([k, effort, recall]);
    return recall;
  }

  /** Doubles the effort until it is enough, then bisects. At worst it gives the most effort. */
  private async leastEffort(
    k: number,
    target: number,
    signal: AbortSignal | undefined,
  ): Promise<{ effort: number; recall: number }> {
    const [least, most] = this.proposer.structure.efforts(k);
    const isEnough = async (effort: number): Promise<boolean> =>
      (await this.recallAt(k, effort, signal)) >= target;
    let [low, high] = [least - 1, least];
    while (!(await isEnough(high))) {
      [low, high] = [high, Math.min(2 * high, most)];
      if (low === most) break;
    }
    while (high - low > Math.max(1, RESOLUTION * high)) {
      const middle = (low + high) >> 1;
      if (await isEnough(middle)) high = middle;
      else low = middle;
    }
    return { effort: high, recall: await this.recallAt(k, high, signal) };
  }
}
