import { inout, input, output } from '../../lang/args.js';
import { kernel } from '../../lang/kernel.js';
import { groupMin, groupScan, groupThreads } from '../../primitives/collectives.js';
import { specialise } from '../../primitives/specialise.js';
import type { PooledBuffer } from '../../runtime/buffer.js';
import type { CommandList } from '../../runtime/command-list.js';
import { type Allocator, withScratch } from '../../runtime/scratch.js';
import type { QueryBatch, RowSource } from '../approximate/structure.js';
import { pickSpread, seededRandom } from '../kmeans/random.js';
import { gapSamplesFor } from './footprint.js';
import type { Partition } from './partition.js';
import { type Probes, recordScores } from './probes.js';
import { recordSmallest } from './smallest.js';

/*
 * A query with many lists about as near as its nearest needs more of them than one in the heart of a cluster. So
 * under `l2` a query probes the lists within a gap of its nearest. The gap for `nProbe` is that which takes in so
 * many lists, on average, for rows of the index. Recall then depends far less on where the queries come from.
 * Where rows are much more spread out than usual, so are the lists, and the gap widens in proportion.
 */

/** A query probes at most this many times fewer, or more, lists than `nProbe`. */
const [FEWER, MORE] = [6, 4];

/** A row's distance to its own list, with the penalty, as a multiple of the penalty's root. */
const USUAL_DISTANCE = 1.5;
/** Up to this many times that, a gap stays as it is: to widen them all costs a tenth more probes on GloVe. */
const FAR = 1.4;

export interface Reach {
  /** What each list adds to the squared distance of its centroid. */
  readonly penalties: PooledBuffer<'f32'>;
  /** At `nProbe - 1`, the gap for that. */
  readonly gaps: Float32Array;
  /** From a query to its nearest list, where lists have the median penalty. */
  usualDistance: number;
}

export const emptyReach = (penalties: PooledBuffer<'f32'>, lists: number): Reach => ({
  penalties,
  gaps: new Float32Array(lists),
  usualDistance: Infinity,
});

/** Submits `commands`, which leave the penalties in place, and sets the usual distance from those. */
export async function measureUsualDistance(
  reach: Reach,
  commands: CommandList,
  signal?: AbortSignal,
): Promise<void> {
  const penalties = new Float32Array(reach.penalties.length);
  await commands.read(reach.penalties, penalties).submit({ signal });
  const sorted = penalties.filter((penalty) => penalty > 0).sort();
  reach.usualDistance = USUAL_DISTANCE * Math.sqrt(sorted[sorted.length >> 1] ?? Infinity);
}

export const mostProbes = ({ lists, space }: Partition, nProbe: number): number =>
  space.measure === 'dot' ? nProbe : Math.min(lists, MORE * nProbe);

/** Turns query x's scores into how much further each list is than its nearest, and counts those to probe. */
export const findGaps = specialise((threads: number) =>
  kernel(
    {
      name: 'findGaps',
      threads,
      checked: false,
      args: {
        scores: inout('f32'),
        pitch: 'i32',
        penalties: input('f32'),
        gap: 'f32',
        usualDistance: 'f32',
        least: 'i32',
        quotas: output('i32'),
      },
      uses: { groupMin, groupScan, FAR },
    },
    (g, { scores, pitch, penalties, gap, usualDistance, least, quotas }, { groupMin, groupScan, FAR }) => {
      const start = g.group.x * pitch;
      let nearest = g.f32(Infinity);
      for (let list = g.thread.x; list < penalties.length; list += g.groupSize.x) {
        const score = scores[start + list] + penalties[list];
        if (score < nearest) nearest = score;
      }
      nearest = Math.sqrt(groupMin(nearest));
      const shrinking = nearest > FAR * usualDistance ? usualDistance / nearest : 1;
      let within = 0;
      for (let list = g.thread.x; list < penalties.length; list += g.groupSize.x) {
        const own = Math.max(0, Math.sqrt(scores[start + list] + penalties[list]) - nearest) * shrinking;
        scores[start + list] = own;
        within += g.i32(own <= gap);
      }
      const { total } = groupScan(within);
      if (g.thread.x === 0) quotas[g.group.x] = Math.max(total, least);
    },
  ),
);

function recordGaps(
  partition: Partition,
  { penalties, gaps, usualDistance }: Reach,
  commands: CommandList,
  scratch: Allocator,
  batch: Pick<QueryBatch, 'queries' | 'count' | 'effort'>,
): Pick<Probes, 'scores' | 'pitch'> & { quotas: PooledBuffer<'i32'> } {
  const { count, effort } = batch;
  const found = {
    ...recordScores(partition, commands, scratch, batch),
    quotas: scratch.allocate('i32', count),
  };
  const least = effort === partition.lists ? effort : Math.ceil(effort / FEWER);
  const threads = groupThreads(partition.space.device.capabilities);
  commands.launch(
    findGaps(threads),
    { ...found, penalties, gap: gaps[effort - 1], usualDistance, least },
    count,
  );
  return found;
}

/** Fills in the gaps from some of the rows, once the penalties are there. */
export function measureGaps(
  source: RowSource,
  partition: Partition,
  reach: Reach,
  signal: AbortSignal | undefined,
): Promise<void> {
  const { device, stride } = source;
  const { rows, lists } = partition;
  const count = gapSamplesFor(rows, lists, stride);
  return withScratch(device, async (scratch) => {
    const [ids, queries] = [scratch.allocate('i32', count), scratch.allocate('f32', count * stride)];
    const commands = device.commands().write(
      pickSpread(rows, count, seededRandom(0)).map((n) => source.ids[n]),
      ids,
    );
    source.gather(commands, ids, queries);
    const { scores, pitch } = recordGaps(partition, reach, commands, scratch, { queries, count, effort: 1 });
    const pooled = new Float32Array(scores.length);
    await commands.read(scores, pooled).submit({ signal });
    for (let query = 0; query < count; query++)
      pooled.fill(Infinity, query * pitch + lists, (query + 1) * pitch);
    pooled.sort();
    for (let n = 0; n < lists; n++) reach.gaps[n] = pooled[(n + 1) * count - 1];
  });
}

/**
 * As `recordProbes` under `l2`, but each query has `mostProbes` pairs, of which the last may have the list -1.
 * The scores are gaps.
 */
export function recordReachingProbes(
  partition: Partition,
  reach: Reach,
  commands: CommandList,
  scratch: Allocator,
  batch: Pick<QueryBatch, 'queries' | 'count' | 'effort'>,
): Probes {
  const { scores, pitch, quotas } = recordGaps(partition, reach, commands, scratch, batch);
  const nProbe = mostProbes(partition, batch.effort);
  const choice = { values: scores, pitch, length: partition.lists, wanted: nProbe, quotas };
  return {
    nProbe,
    scores,
    pitch,
    lists: recordSmallest(partition.space.device.capabilities, commands, scratch, choice),
  };
}
