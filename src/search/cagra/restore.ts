import { MAX_FRAMED_VALUE, type Space, type StructureReader } from '../approximate/structure.js';
import { Partition } from '../ivf/partition.js';
import { damaged, restoreArray } from '../ivf/restore.js';
import { type Graph, withGraph } from './graph.js';
import { codeWordsOf, MAX_GRAPH_DEGREE, MAX_INTERMEDIATE_DEGREE, recordWordsOf, TAIL } from './shape.js';

/** Within these every distance is finite. A NaN has no rank, and would leave a gap in a walk's list. */
const MAX_FACTOR = MAX_FRAMED_VALUE;
const MAX_BIAS = MAX_FRAMED_VALUE ** 4;

const isWithin = (value: number, least: number, most: number): boolean =>
  Number.isInteger(value) && value >= least && value <= most;

async function fill({ partition, records, edges }: Graph, reader: StructureReader): Promise<void> {
  const { rows, lists, space } = partition;
  const [codeWords, recordWords] = [codeWordsOf(space.stride), recordWordsOf(space.stride)];
  const ids = await partition.ids.read();
  const bits = new Int32Array(1);
  const float = new Float32Array(bits.buffer);
  await restoreArray(reader, 'records', records, (word, index) => {
    const field = (index % recordWords) - codeWords;
    if (field < 0) return true;
    if (field === TAIL.cell) return word >= 0 && word < lists;
    if (field === TAIL.id) return word === ids[Math.floor(index / recordWords)];
    bits[0] = word;
    return Math.abs(float[0]) <= (field === TAIL.factor ? MAX_FACTOR : MAX_BIAS);
  });
  await restoreArray(reader, 'edges', edges, (node) => node >= 0 && node < rows);
}

export async function restore(space: Space, reader: StructureReader): Promise<Graph> {
  const { graphDegree, intermediateDegree } = reader.parameters;
  if (
    !isWithin(graphDegree, 2, MAX_GRAPH_DEGREE) ||
    !isWithin(intermediateDegree, graphDegree, MAX_INTERMEDIATE_DEGREE)
  )
    throw damaged(`its graph has degree ${graphDegree}, pruned from ${intermediateDegree}`);
  const rows = reader.lengthOf('ids');
  if (rows <= graphDegree || reader.lengthOf('edges') !== rows * graphDegree)
    throw damaged(`its graph does not have ${graphDegree} edges for each of ${rows} rows`);
  const partition = await Partition.restore(space, reader);
  return withGraph(partition, { rows, graphDegree, intermediateDegree }, (graph) => fill(graph, reader));
}
