/** Two rows are tied if their distances are this close, relative to the numbers that were summed. */
const TIE = 1e-5;

/** The distance in f64, and the size of its terms. */
function measure(metric, query, row) {
  let [dot, queryNorm, rowNorm] = [0, 0, 0];
  for (let i = 0; i < query.length; i++) {
    dot += query[i] * row[i];
    queryNorm += query[i] * query[i];
    rowNorm += row[i] * row[i];
  }
  const lengths = Math.sqrt(queryNorm * rowNorm);
  if (metric === 'cosine') return { distance: 1 - (dot / lengths || 0), scale: 1 };
  if (metric === 'dot') return { distance: -dot, scale: lengths };
  return { distance: queryNorm + rowNorm - 2 * dot, scale: queryNorm + rowNorm };
}

/** Counts the places where two answers to one turn name different rows that are not tied. */
function countInTurn({ base, queries, dimension, metric, k }, turn, ours, theirs) {
  const rowOf = (values, row) => values.subarray(row * dimension, (row + 1) * dimension);
  return ours.filter((id, place) => {
    if (id === theirs[place]) return false;
    const nth = Math.floor(place / k);
    const query = rowOf(queries, turn.starts[Math.floor(nth / turn.count)] + (nth % turn.count));
    const [a, b] = [id, theirs[place]].map((row) => measure(metric, query, rowOf(base, row)));
    return !(Math.abs(a.distance - b.distance) <= TIE * a.scale);
  }).length;
}

/** `ours` and `theirs` have a list of ids for each turn. */
export function countDisagreements(data, turns, ours, theirs) {
  return turns.reduce((sum, turn, n) => sum + countInTurn(data, turn, ours[n], theirs[n]), 0);
}

/** The share of the exact ids that an inexact search found, in any order. */
export function recall(k, exact, found) {
  const [wanted, given] = [exact, found].map((ids) => Array.from(ids).flat());
  let hits = 0;
  for (let start = 0; start < wanted.length; start += k) {
    const ids = new Set(given.slice(start, start + k));
    hits += wanted.slice(start, start + k).filter((id) => ids.has(id)).length;
  }
  return hits / wanted.length;
}
