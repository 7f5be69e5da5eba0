import { ceilDiv, MIB } from '../../core/sizes.js';
import type { PooledBuffer } from '../../runtime/buffer.js';
import type { CommandList } from '../../runtime/command-list.js';
import { type Allocator, withScratch } from '../../runtime/scratch.js';
import type { BuildControl, BuildSettings, RowSource } from '../approximate/structure.js';
import { Partition, stretchOf } from '../ivf/partition.js';
import { teamsIn } from '../kernels/specialise.js';
import { groupThreads } from '../kmeans/collectives.js';
import { MIN_BATCH } from './footprint.js';
import { codingCrew, type Graph, samplingFor, type Walks, withGraph } from './graph.js';
import { linkingPasses } from './prune.js';
import { encodeRecords } from './records.js';
import { cellSettings, shapeOf } from './shape.js';

/** Up to here, scoring every pair costs less than refining. */
const MAX_EXACT_ROWS = 4096;
/** The graphs before the last have only to be good enough to walk on. */
const DRAFT = { listed: 32, degree: 24 };
/** The first draft comes from a sample of the nearest cells. */
const FIRST_PROBES = 8;
const FIRST_SAMPLES = 128;
/** From cells of this size, that sample is so thin that a second draft pays. */
const LARGE_CELL = 4 * FIRST_SAMPLES;
/** A shorter list misses too many of the nearest. */
const MIN_EFFORT = 32;
const PARTITION_SHARE = 0.15;
/** Of a round, the share of the time that linking takes. */
const LINKING_SHARE = 0.15;
/** Values that each compute unit reads between two looks at the signal: some tens of milliseconds. */
const WORK_PER_UNIT = 2 ** 27;
/** Visiting a node costs about as much as this many of its values. */
const VALUES_PER_VISIT = 64;
const MAX_BATCH_BYTES = 256 * MIB;

/** Finds each node's `listed` nearest by walking the graph so far, and links them into one of `degree`. */
interface Round {
  readonly walks: Pick<Walks, 'degree' | 'effort' | 'nProbe' | 'samplesPerProbe'>;
  readonly listed: number;
  readonly degree: number;
}

function roundsFor({ shape, partition }: Graph): Round[] {
  const { rows, graphDegree, intermediateDegree } = shape;
  const last = { listed: intermediateDegree, degree: graphDegree };
  // The list holds the node itself too.
  const scan = (listed: number) => ({ degree: 0, effort: listed + 1 });
  if (rows <= MAX_EXACT_ROWS)
    return [{ ...last, walks: { ...scan(last.listed), nProbe: 0, samplesPerProbe: rows } }];
  const draft = { listed: Math.min(DRAFT.listed, last.listed), degree: Math.min(DRAFT.degree, last.degree) };
  const refining = (made: typeof last): Round => {
    const effort = Math.max(MIN_EFFORT, made.listed + 1);
    return { ...made, walks: { degree: draft.degree, effort, ...samplingFor(partition, effort) } };
  };
  const sampling = { nProbe: Math.min(partition.lists, FIRST_PROBES), samplesPerProbe: FIRST_SAMPLES };
  return [
    { ...draft, walks: { ...scan(draft.listed), ...sampling } },
    ...(rows / partition.lists > LARGE_CELL ? [refining(draft)] : []),
    refining(last),
  ];
}

/** The nodes that each walk of a round looks at. */
const visitsOf = ({ walks }: Round, { partition }: Graph): number =>
  partition.lists + (walks.nProbe + 1) * walks.samplesPerProbe + walks.effort * walks.degree;

/** Goes through all nodes in batches, each with a submission of its own. `cost` is that of one node. */
async function inBatches(
  { partition: { rows, space } }: Graph,
  cost: { values: number; bytes: number },
  { signal, report }: BuildControl,
  record: (commands: CommandList, firstNode: number, count: number, scratch: Allocator) => void,
): Promise<void> {
  const { device } = space;
  const { computeUnits, maxAllocationBytes } = device.capabilities;
  const fitting =
    Math.min(MAX_BATCH_BYTES, maxAllocationBytes, device.pool.room / 2) / Math.max(cost.bytes, 1);
  const affordable = (computeUnits * WORK_PER_UNIT) / cost.values;
  const size = MIN_BATCH * Math.max(1, Math.floor(Math.min(fitting, affordable) / MIN_BATCH));
  for (let firstNode = 0; firstNode < rows; firstNode += size) {
    const count = Math.min(size, rows - firstNode);
    await withScratch(device, (scratch) => {
      const commands = device.commands();
      record(commands, firstNode, count, scratch);
      return commands.submit({ signal });
    });
    report((firstNode + count) / rows);
  }
}

async function fill(
  graph: Graph,
  source: RowSource,
  control: BuildControl,
  scratch: Allocator,
): Promise<void> {
  const { device, stride, measure } = source;
  const { partition, records, edges, shape } = graph;
  const { rows, ids, centroids, starts } = partition;
  const fetch = (
    commands: CommandList,
    firstNode: number,
    count: number,
    from: Allocator,
  ): PooledBuffer<'f32'> => {
    const values = from.allocate('f32', count * stride);
    source.gather(commands, ids.slice(firstNode, count), values);
    return values;
  };

  const crew = codingCrew(device.capabilities, stride);
  const encoding = { values: 4 * (stride + VALUES_PER_VISIT), bytes: 4 * stride };
  await inBatches(graph, encoding, stretchOf(control, 0, 0), (commands, firstNode, count, from) => {
    const piece = {
      rows: fetch(commands, firstNode, count, from),
      ids: ids.slice(firstNode, count),
      firstNode,
    };
    commands.launch(
      encodeRecords({ stride, measure, ...crew }),
      { ...piece, centroids, starts, records },
      ceilDiv(count, teamsIn(crew)),
    );
  });

  const nearest = scratch.allocate('i32', rows * shape.intermediateDegree);
  const rounds = roundsFor(graph);
  const total = rounds.reduce((sum, round) => sum + visitsOf(round, graph), 0);
  let done = 0;
  for (const round of rounds) {
    const { walks, listed, degree } = round;
    const visits = visitsOf(round, graph);
    const part = stretchOf(control, done / total, (done + visits) / total);
    done += visits;
    const cost = {
      values: visits * (stride + VALUES_PER_VISIT),
      bytes: 4 * stride + graph.walkBytes(walks.nProbe),
    };
    await inBatches(
      graph,
      cost,
      stretchOf(part, 0, 1 - LINKING_SHARE),
      (commands, firstNode, count, from) => {
        const queries = fetch(commands, firstNode, count, from);
        const found = nearest.slice(firstNode * listed, count * listed);
        graph.walk(commands, from, { ...walks, queries, count, firstNode, width: listed, found });
      },
    );
    const passes = linkingPasses(groupThreads(device.capabilities), { rows, nearest, listed, edges, degree });
    const linking = stretchOf(part, 1 - LINKING_SHARE, 1);
    for (const [n, pass] of passes.entries()) {
      const stretch = stretchOf(linking, n / passes.length, (n + 1) / passes.length);
      await inBatches(graph, { values: 16 * listed ** 2, bytes: 0 }, stretch, pass);
    }
  }
}

export async function build(
  source: RowSource,
  settings: BuildSettings,
  control: BuildControl,
): Promise<Graph> {
  const rows = source.ids.length;
  const partition = await Partition.build(
    source,
    cellSettings(rows, settings),
    stretchOf(control, 0, PARTITION_SHARE),
  );
  return withGraph(partition, shapeOf(rows, settings), (graph) =>
    withScratch(source.device, (scratch) =>
      fill(graph, source, stretchOf(control, PARTITION_SHARE, 1), scratch),
    ),
  );
}
