import { recall } from '../agreement.mjs';
import { lowRankRows } from '../data.mjs';
import { ALGORITHMS, describeParameters, trueNeighbours, withIndex } from '../our-index.mjs';
import { describeDevice, figure, printTable, whole } from '../report.mjs';
import { alternate, timed } from '../timing.mjs';

const DIMENSION = 128;
const METRIC = 'sqeuclidean';
const QUERIES = 10_000;
/** Recall is measured on the first of the queries. */
const CHECKED_QUERIES = 1000;

/** Builds each algorithm at its defaults on many rows, and searches it at the default recall. */
export async function measureAtScale({ backend, rounds, k, rows, queryCount = QUERIES }) {
  const job = { backend, dimension: DIMENSION, metric: METRIC, k };
  const next = lowRankRows(DIMENSION);
  const [queries, base] = [next(queryCount), next(rows)];
  const truth = await trueNeighbours(job, base, queries.subarray(0, CHECKED_QUERIES * DIMENSION));
  const results = [];
  for (const algorithm of ALGORITHMS) {
    console.error(`Building ${algorithm} on ${whole(rows)} rows`);
    await withIndex({ ...job, algorithm }, async (index, { info, memory }) => {
      await index.add(base);
      const buildMs = await timed(() => index.build());
      const sizes = { bytes: index.memoryBytes, peakBytes: memory.usage().peak };
      const { ids } = await index.search(queries, { k });
      const [ms] = await alternate([() => timed(() => index.search(queries, { k }))], rounds, 0);
      const found = {
        recall: recall(k, truth, ids.subarray(0, truth.length)),
        parameters: index.stats().parameters,
      };
      results.push({
        algorithm,
        device: info.name,
        software: info.software,
        buildMs,
        ms,
        ...sizes,
        ...found,
      });
    });
  }
  const columns = {
    Index: ({ algorithm }) => algorithm,
    'Build, s': ({ buildMs }) => figure(buildMs / 1000),
    'Index MiB': ({ bytes }) => whole(bytes / 2 ** 20),
    'Peak MiB': ({ peakBytes }) => whole(peakBytes / 2 ** 20),
    Recall: (row) => row.recall.toFixed(3),
    'Queries a second': ({ ms }) => whole((1000 * queryCount) / ms),
  };
  const notes = [
    `${backend}: ${describeDevice(results[0])}. The raw rows take ${whole(base.byteLength / 2 ** 20)} MiB.`,
    ...results.map(({ algorithm, parameters }) => `${algorithm}: ${describeParameters(parameters)}.`),
  ];
  printTable(
    `Low-rank ${whole(rows)} x ${DIMENSION}, ${whole(queryCount)} queries a call`,
    results,
    columns,
    notes,
  );
  return results;
}
