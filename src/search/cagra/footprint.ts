import { roundUp } from '../../core/sizes.js';
import { pooledBytes } from '../../runtime/memory/slab.js';
import type { FootprintOf } from '../approximate/structure.js';
import { listsFor, paddedLists, partitionFootprint } from '../ivf/footprint.js';
import { cellSettings, graphWords, planWordsOf, shapeOf } from './shape.js';

/** A build takes nodes in multiples of this: whole groups of any kernel that gives each a thread. */
export const MIN_BATCH = 128;

export const cagraFootprint: FootprintOf = (rows, dimension, settings) => {
  const stride = roundUp(dimension, 4);
  const shape = shapeOf(rows, settings);
  const forCells = cellSettings(rows, settings);
  const partition = partitionFootprint(rows, dimension, forCells);
  const graph = pooledBytes(4 * graphWords(shape, stride));
  const nearest = pooledBytes(4 * rows * shape.intermediateDegree);
  const cells = paddedLists(listsFor(rows, forCells));
  // A batch's rows, plans, distances to the cells and probes.
  const batch = [stride, planWordsOf(stride), cells, cells].map((words) =>
    pooledBytes(4 * MIN_BATCH * words),
  );
  const kept = partition.kept + graph;
  return {
    kept,
    building: Math.max(partition.building, kept + nearest + batch.reduce((sum, bytes) => sum + bytes)),
    largestBuffer: Math.max(partition.largestBuffer, graph, nearest, ...batch),
  };
};
