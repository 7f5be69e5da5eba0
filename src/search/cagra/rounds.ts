import { type Graph, samplingFor, type Walks } from './graph.js';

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

/** Finds each node's `listed` nearest by walking the graph so far, and links them into one of `degree`. */
export interface Round {
  readonly walks: Pick<Walks, 'degree' | 'effort' | 'nProbe' | 'samplesPerProbe'>;
  readonly listed: number;
  readonly degree: number;
}

/** As in NN-descent, neighbours of neighbours improve each node's list. */
export function roundsFor({ shape, partition }: Graph): Round[] {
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
export const visitsOf = ({ walks }: Round, { partition }: Graph): number =>
  partition.lists + (walks.nProbe + 1) * walks.samplesPerProbe + walks.effort * walks.degree;
