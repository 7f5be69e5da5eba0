import type { BuildSettings } from '../approximate/structure.js';
import type { PartitionSettings } from '../ivf/footprint.js';
import { codeStrideOf } from '../layout.js';

/** A walk's smallest group has a thread for each edge. */
export const MAX_GRAPH_DEGREE = 128;
export const MAX_INTERMEDIATE_DEGREE = 256;
/** On 100,000 rows the larger degree takes twice as long to build, and searches no faster. */
const LARGE_ROWS = 500_000;
const DEGREES = { small: 32, large: 64 };
/** Enough for most far-off clusters to have a cell of their own. */
const CELLS_PER_ROOT = 2;
/** Every search takes its distance to each cell's centroid. */
const MAX_CELLS = 1024;

/** The top bits of a node times this spread nearby nodes evenly over a table. */
export const HASH_FACTOR = 0x9e3779b1 | 0;

/** The words of a record that follow its codes. The first two are floats. */
export const TAIL = { factor: 0, bias: 1, cell: 2, id: 3 } as const;
export const codeWordsOf = (stride: number): number => codeStrideOf(stride) / 4;
/** A record is all that a walk reads to score a node, in one place. */
export const recordWordsOf = (stride: number): number => codeWordsOf(stride) + Object.keys(TAIL).length;

/** Nodes are the rows, numbered cell by cell, so that neighbours tend to lie together in memory. */
export type Shape = {
  readonly rows: number;
  readonly graphDegree: number;
  readonly intermediateDegree: number;
};

export function shapeOf(
  rows: number,
  settings: Pick<BuildSettings, 'graphDegree' | 'intermediateDegree'>,
): Shape {
  const usual = rows < LARGE_ROWS ? DEGREES.small : DEGREES.large;
  const wanted = settings.graphDegree ?? Math.min(usual, settings.intermediateDegree ?? usual);
  const intermediateDegree = Math.min(settings.intermediateDegree ?? 2 * wanted, rows - 1);
  return {
    rows,
    graphDegree: Math.min(wanted, intermediateDegree),
    intermediateDegree,
  };
}

/** The settings for the cells, which are the lists of a partition. */
export const cellSettings = (rows: number, settings: BuildSettings): PartitionSettings => ({
  ...settings,
  lists: Math.min(MAX_CELLS, Math.round(CELLS_PER_ROOT * Math.sqrt(rows))),
});

/** The records and then the edges, in one buffer. */
export const graphWords = ({ rows, graphDegree }: Shape, stride: number): number =>
  rows * (recordWordsOf(stride) + graphDegree);

/** A plan is a query's 16-bit codes, and then their scale, padded to a vector. */
export const planWordsOf = (stride: number): number => 2 * codeWordsOf(stride) + 4;
