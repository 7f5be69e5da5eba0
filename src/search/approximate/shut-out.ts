import { everyQuery } from '../exact-search.js';
import { emptyHits } from '../hits.js';
import { plainRows } from '../rows.js';
import type { Probe } from '../scanners.js';
import { type Proposer, propose } from './propose.js';

/** Rows to look at around a query: enough to expect eight allowed ones, where that can be had. */
const lookFor = (share: number): number => (share >= 0.25 ? 32 : 100);
/** Of the allowed rows expected around a query, fewer than `always` shut it out, and `unlessChance` may. */
const SHARES = { always: 1 / 3, unlessChance: 2 / 3 };
const DEVIATIONS = 2.5;
const QUERIES_AT_ONCE = 4096;

/** The fewest of `rows` that a filter may allow, and still pass for one that falls evenly. */
function fewestAllowed(rows: number, share: number): number {
  const expected = rows * share;
  const byChance = expected - DEVIATIONS * Math.sqrt(expected * (1 - share));
  return Math.max(SHARES.always * expected, Math.min(SHARES.unlessChance * expected, byChance));
}

/**
 * The queries around which a filter is much stricter than elsewhere. Their nearest allowed rows are further off,
 * so the effort that finds near ones would miss them. A search at the least effort, with no filter, tells.
 */
export async function shutOutQueries(
  proposer: Proposer,
  { store, queries, unit, signal }: Probe & { readonly signal?: AbortSignal },
  filter: Uint8Array,
  allowedRows: number,
): Promise<Set<number>> {
  const shutOut = new Set<number>();
  const { rows } = proposer;
  const share = allowedRows / rows;
  const k = lookFor(share);
  if (rows - allowedRows < k - fewestAllowed(k, share)) return shutOut;
  const [effort] = proposer.structure.efforts(k);
  for (let first = 0; first < queries.count; first += QUERIES_AT_ONCE) {
    const count = Math.min(QUERIES_AT_ONCE, queries.count - first);
    const some = plainRows(queries.piece(first, count), queries.dimension);
    const hits = emptyHits(count, k);
    await propose(
      proposer,
      { store, queries: some, unit, k, searchK: k, effort, hits, signal },
      everyQuery(count),
    );
    for (let query = 0; query < count; query++) {
      let [found, allowed] = [0, 0];
      for (; found < k && hits.ids[query * k + found] >= 0; found++)
        if (filter[hits.ids[query * k + found]]) allowed++;
      if (allowed < fewestAllowed(found, share)) shutOut.add(first + query);
    }
  }
  return shutOut;
}
