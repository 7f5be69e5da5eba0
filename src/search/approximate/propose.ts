import { ceilDiv, MIB } from '../../core/sizes.js';
import type { PooledBuffer } from '../../runtime/buffer.js';
import { type Allocator, withScratch } from '../../runtime/scratch.js';
import type { SearchResult } from '../hits.js';
import { selectKernel } from '../kernel-set.js';
import { type Metric, RIGHT_ANGLE } from '../metric.js';
import { largestIn } from '../rows.js';
import { type Probe, uploadQueries } from '../scanners.js';
import type { ApproximateName } from './algorithms.js';
import { type Frame, inverseScale } from './frame.js';
import { frameQueries, startSelection } from './kernels.js';
import { MAX_FRAMED_VALUE, type Structure } from './structure.js';

const MAX_BATCH = { tasks: 4096, lanes: 16_384 };
const MAX_WORKSPACE_BYTES = { tasks: 128 * MIB, lanes: 1024 * MIB };
/** Multiply-adds for each compute unit between two looks at the signal. */
const WORK_PER_UNIT = 2 ** 33;
const SCORING_GROUPS_PER_UNIT = 4;
const MAX_FACTOR = 2 ** 127;

/** A structure, with what is needed to put queries to it. */
export interface Proposer {
  readonly algorithm: ApproximateName;
  readonly structure: Structure;
  readonly frame: Frame;
  /** The frame's shift, on the device. */
  readonly shift: PooledBuffer<'f32'>;
  /** The structure covers the ids below this. */
  readonly endId: number;
  /** How many of those it has. */
  readonly rows: number;
  /** Whether the store still has those rows. */
  readonly rerank: boolean;
}

export interface Proposal extends Probe {
  /** Hits to keep, and the k that the structure searches for, which is no less. */
  readonly k: number;
  readonly searchK: number;
  readonly effort: number;
  /** Filled in the exact kernels' measure. */
  readonly hits: SearchResult;
  readonly allowed?: PooledBuffer<'u8'>;
  /** For each query, a row that it may not find. */
  readonly hidden?: Int32Array;
  readonly signal?: AbortSignal;
  readonly onQueries?: (count: number) => void;
}

async function proposeBatch(
  { structure, frame, shift, endId, rerank }: Proposer,
  proposal: Proposal,
  which: readonly number[],
  scratch: Allocator,
): Promise<void> {
  const { store, unit, k, searchK, effort, hits, signal } = proposal;
  const { device, kernels } = store;
  const count = which.length;
  const commands = device.commands();
  const hidden = scratch.allocate('i32', proposal.hidden ? count : 0);
  if (proposal.hidden)
    commands.write(
      Int32Array.from(which, (query) => proposal.hidden?.[query] ?? -1),
      hidden,
    );
  const queries = uploadQueries(proposal, commands, scratch, which);

  // A dot product ranks alike at any scale of the query, which may be far from the rows'.
  const isDot = store.metric === 'dot';
  const ownFactors = Float32Array.from(isDot ? which : [], (query) =>
    Math.min(inverseScale(largestIn(proposal.queries.piece(query, 1))) / unit, MAX_FACTOR),
  );
  const factors = scratch.allocate('f32', ownFactors.length);
  if (isDot) commands.write(ownFactors, factors);
  const into = scratch.allocate('f32', queries.length);
  const factor = Math.min(frame.unit / unit, MAX_FACTOR);
  const framing = { queries, count, factor, factors, shift, bound: MAX_FRAMED_VALUE, into };
  commands.launch(frameQueries(kernels.crew), framing, store.groupsFor(count));
  const allowed = proposal.allowed ?? shift.view('u8', 0, 0);
  const candidates = structure.search(commands, scratch, {
    queries: into,
    count,
    k: searchK,
    effort,
    allowed,
    hidden,
  });

  const lists = {
    k,
    capacity: candidates.width,
    firstId: 0,
    candidateRows: candidates.ids,
    candidateDistances: candidates.distances,
    counts: scratch.allocate('i32', count),
    bestIds: scratch.allocate('u32', count * k),
    bestDistances: scratch.allocate('f32', count * k),
    limits: scratch.allocate('f32', count),
    overflowed: scratch.allocate('i32', count),
  };
  commands.launch(startSelection(kernels.crew.threads), lists, count);
  const groupsPerQuery = ceilDiv(SCORING_GROUPS_PER_UNIT * device.capabilities.computeUnits, count);
  for (const shard of rerank ? store.shards.filter(({ firstId }) => firstId < endId) : []) {
    const { firstId, rows } = shard;
    const args = { ...lists, ...store.valuesOf(shard), queries, unit, firstId, rows };
    commands.launch(kernels.scoreCandidates(), args, [
      count,
      Math.min(groupsPerQuery, ceilDiv(lists.capacity, 32)),
    ]);
  }
  commands.launch(selectKernel(device.capabilities, k, count), lists, count);
  const [ids, distances] = [new Uint32Array(count * k), new Float32Array(count * k)];
  commands.read(lists.bestIds, ids).read(lists.bestDistances, distances);
  await commands.submit({ signal, shape: `approximate search ${count} x ${k}` });

  for (const [n, query] of which.entries()) {
    for (let rank = 0; rank < k; rank++) {
      hits.ids[query * k + rank] = ids[n * k + rank];
      hits.distances[query * k + rank] = distances[n * k + rank];
    }
    if (rerank) continue;
    const scale = unit / frame.unit / (isDot ? ownFactors[n] : factor);
    toExactMeasure(hits.distances.subarray(query * k, (query + 1) * k), scale, store.metric);
  }
}

/** Turns a query's distances from the structure into what the exact kernels might have given. */
function toExactMeasure(distances: Float32Array, scale: number, metric: Metric): void {
  const least = metric === 'dot' ? -Infinity : 0;
  // Only a marked zero vector is further than opposite from everything.
  const isZero = distances[0] * scale > 3 * RIGHT_ANGLE;
  const most = metric !== 'cosine' ? Infinity : isZero ? RIGHT_ANGLE : 2 * RIGHT_ANGLE;
  for (let rank = 0; rank < distances.length && distances[rank] !== Infinity; rank++)
    distances[rank] = Math.max(least, Math.min(distances[rank] * scale, most));
}

function batchSize({ structure }: Proposer, { store, k, searchK, effort }: Proposal): number {
  const { capabilities, pool } = store.device;
  const { schedule, computeUnits } = capabilities;
  const { stride } = store.layout;
  const bytes = Math.min(MAX_WORKSPACE_BYTES[schedule], capabilities.maxAllocationBytes, pool.room / 2);
  const fitting = bytes / (structure.queryBytes(searchK, effort) + 8 * (stride + k) + 16);
  const affordable = (computeUnits * WORK_PER_UNIT) / (structure.cost(searchK, effort) * stride);
  return Math.max(1, Math.floor(Math.min(MAX_BATCH[schedule], fitting, affordable)));
}

/** Overwrites the hits of some queries with the best of the structure's candidates. */
export async function propose(
  proposer: Proposer,
  proposal: Proposal,
  which: readonly number[],
): Promise<void> {
  const size = ceilDiv(which.length, ceilDiv(which.length, batchSize(proposer, proposal)));
  for (let start = 0; start < which.length; start += size) {
    const batch = which.slice(start, start + size);
    await withScratch(proposal.store.device, (scratch) => proposeBatch(proposer, proposal, batch, scratch));
    proposal.onQueries?.(batch.length);
  }
}
