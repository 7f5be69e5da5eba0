import { pickSpread, type Random } from './random.js';

/* Which centroids to move, decided from each cluster's size and cost. The rows stay on the device. */

/** A centroid leaves its cluster for one with this many times the load. */
const IMBALANCE = 3;
/**
 * The load of a cluster that has this many times the mean cost. It is no higher for more, as an outlier can give
 * one cluster nearly all of the cost.
 */
const COSTLY = 3.5;

/** The clusters of one set, after an assignment. */
export interface Census {
  /** The number of the set's first cluster. */
  readonly first: number;
  /** Where each cluster's rows start in the order, and where the last one's end. */
  readonly starts: Int32Array;
  readonly costs: Float32Array;
}

/** See `moveCentroids`. */
export type Move = readonly [cluster: number, joined: number, place: number];

const sizesOf = ({ starts }: Census): number[] => Array.from(starts.subarray(1), (end, n) => end - starts[n]);

/** One move for each of `movers`, to a row of the cluster beside it in `targets`. No row is taken twice, nor a first. */
function movesTo(
  census: Census,
  movers: number[],
  targets: number[],
  joins: boolean,
  random: Random,
): Move[] {
  const { first, starts } = census;
  const arrivals = new Map<number, number[]>();
  for (const [n, target] of targets.entries()) {
    if (!arrivals.has(target)) arrivals.set(target, []);
    arrivals.get(target)?.push(movers[n]);
  }
  return [...arrivals].flatMap(([target, arriving]) => {
    const rows = pickSpread(starts[target + 1] - starts[target] - 1, arriving.length, random);
    return arriving.map(
      (mover, n): Move => [first + mover, joins ? first + target : -1, starts[target] + 1 + rows[n]],
    );
  });
}

/** A cluster's claim to its n-th extra centroid is its load over n. The strongest claims come first. */
function claimsOf(loads: number[], most: (cluster: number) => number): { cluster: number; load: number }[] {
  return loads
    .flatMap((load, cluster) =>
      Array.from({ length: Math.max(0, most(cluster)) }, (_, n) => ({ cluster, load: load / (n + 1) })),
    )
    .sort((a, b) => b.load - a.load);
}

/**
 * Sends the centroids of the lightest clusters to split the heaviest. A load is a cluster's size against the mean,
 * but one that spans several far-apart clumps is heavy too, which its cost shows.
 */
export function rebalance(census: Census, random: Random): Move[] {
  const { costs, starts } = census;
  const sizes = sizesOf(census);
  const meanSize = (starts[sizes.length] - starts[0]) / sizes.length;
  const meanCost = costs.reduce((sum, cost) => sum + cost, 0) / sizes.length;
  if (meanCost === 0) return [];
  const loads = sizes.map((size, n) => Math.max(size / meanSize, costs[n] > COSTLY * meanCost ? COSTLY : 0));
  // Equal rows cannot be split.
  const claims = claimsOf(loads, (n) => (costs[n] > 0 ? Math.min(sizes[n] - 1, Math.floor(loads[n])) : 0));
  const movers = [...loads.keys()].filter((n) => loads[n] < 1).sort((a, b) => loads[a] - loads[b]);
  const granted = claims.filter(({ load }, n) => n < movers.length && load > IMBALANCE * loads[movers[n]]);
  return movesTo(
    census,
    movers,
    granted.map(({ cluster }) => cluster),
    true,
    random,
  );
}

/** Gives each empty cluster a row of a large one, and if possible of one whose rows differ. */
export function refill(census: Census, random: Random): Move[] {
  const sizes = sizesOf(census);
  const empty = [...sizes.keys()].filter((n) => sizes[n] === 0);
  if (empty.length === 0) return [];
  const spare = sizes.reduce((sum, size) => sum + Math.max(0, size - 1), 0);
  const loads = sizes.map((size, n) => (census.costs[n] > 0 ? size : size / spare));
  const claims = claimsOf(loads, (n) => Math.min(sizes[n] - 1, Math.ceil((empty.length * sizes[n]) / spare)));
  return movesTo(
    census,
    empty,
    claims.slice(0, empty.length).map(({ cluster }) => cluster),
    false,
    random,
  );
}
