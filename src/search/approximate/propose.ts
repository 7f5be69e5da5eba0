import { ceilDiv, MIB } from '../../core/sizes.js';
import type { PooledBuffer } from '../../runtime/buffer.js';
import { type Allocator, withScratch } from '../../runtime/scratch.js';
import type { SearchResult } from '../hits.js';
import { selectKernel } from '../kernel-set.js';
import { type Probe, uploadQueries } from '../scanners.js';
import { type Frame, inverseScale } from './frame.js';
import { frameQueries, startSelection } from './kernels.js';
import { MAX_FRAMED_VALUE, type Structure } from './structure.js';

const MAX_BATCH = { tasks: 4096, lanes: 16_384 };
const MAX_WORKSPACE_BYTES = { tasks: 128 * MIB, lanes: 1024 * MIB };
/** Multiply-adds for each compute unit between two looks at the signal. */
const WORK_PER_UNIT = 2 ** 33;
const SCORING_GROUPS_PER_UNIT = 4;

/** A structure, with what is needed to put queries to it. */
export interface Proposer {
  readonly structure: Structure;
  readonly frame: Frame;
  /** The frame's shift, on the device. */
  readonly shift: PooledBuffer<'f32'>;
  /** The structure covers the ids below this. */
  readonly endId: number;
  /** Whether the store still has those rows. */
  readonly rerank: boolean;
}

export interface Proposal extends Probe {
  /** The largest magnitude in the queries. */
  readonly largest: number;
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
  const queryUnit = store.metric === 'dot' ? inverseScale(proposal.largest) : frame.unit;
  const into = scratch.allocate('f32', queries.length);
  const factor = Math.min(queryUnit / unit, 2 ** 127);
  const framing = { queries, count, factor, shift, bound: MAX_FRAMED_VALUE, into };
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

  const scale = rerank ? 1 : (unit / frame.unit) * (unit / queryUnit);
  const least = store.metric === 'dot' ? -Infinity : 0;
  for (const [n, query] of which.entries()) {
    for (let rank = 0; rank < k; rank++) {
      hits.ids[query * k + rank] = ids[n * k + rank];
      hits.distances[query * k + rank] = Math.max(least, distances[n * k + rank] * scale);
    }
  }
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
