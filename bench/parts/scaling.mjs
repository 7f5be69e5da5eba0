import { normalRows } from '../data.mjs';
import { withIndex } from '../our-index.mjs';
import { figure, median, printTable, whole } from '../report.mjs';
import { timed } from '../timing.mjs';

const DIMENSION = 768;
const FIRST_ROWS = 125_000;
const PIECE_ROWS = 25_000;

/** Grows one index by doubling, and times searches at each size. */
export async function measureScaling({ batches, metric = 'cosine', rounds, backend, maxRows, k }) {
  const next = normalRows(DIMENSION);
  const results = [];
  await withIndex({ backend, dimension: DIMENSION, metric }, async (index) => {
    let added = 0;
    let buildMs = 0;
    for (let rows = Math.min(FIRST_ROWS, maxRows); rows <= maxRows; rows *= 2) {
      console.error(`Growing to ${whole(rows)} rows`);
      while (added < rows) {
        const piece = next(Math.min(PIECE_ROWS, rows - added));
        buildMs += await timed(() => index.add(piece));
        added += piece.length / DIMENSION;
      }
      buildMs += await timed(() => index.build());
      const ms = {};
      for (const batch of batches) {
        const times = [];
        for (let round = 0; round <= rounds; round++) {
          const queries = next(batch);
          times.push(await timed(() => index.search(queries, { k })));
        }
        ms[batch] = median(times.slice(1));
      }
      results.push({ rows, buildMs, indexBytes: index.memoryBytes, ms });
    }
  });

  const [first] = results;
  const timeOf = (batch) => (row) =>
    `${figure(row.ms[batch])} (${(row.ms[batch] / row.rows / (first.ms[batch] / first.rows)).toFixed(2)})`;
  const columns = {
    Rows: (row) => whole(row.rows),
    'Index GiB': (row) => figure(row.indexBytes / 2 ** 30),
    'Seconds to add': (row) => figure(row.buildMs / 1000),
    ...Object.fromEntries(batches.map((batch) => [`Batch of ${batch}`, timeOf(batch)])),
  };
  printTable(`Growth at dimension ${DIMENSION}, ${metric}: median ms a call`, results, columns, [
    'In brackets is the time for each row, relative to the first line. Linear growth keeps it at 1.',
  ]);
  return results;
}
