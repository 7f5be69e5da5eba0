import { writeFileSync } from 'node:fs';
import { recall } from '../agreement.mjs';
import { drawRecallChart } from '../chart.mjs';
import { startContestant } from '../contestant.mjs';
import { describeDataSet, loadDataSet, prepareGloveSample, QUERY_COUNT } from '../data.mjs';
import { ALGORITHMS, describeParameters, trueNeighbours } from '../our-index.mjs';
import { race, turnsOf } from '../race.mjs';
import { figure, median, printTable, verdict, whole } from '../report.mjs';

const ROWS = 100_000;
const TARGET_RECALL = 0.95;
/** A curve ends here, or where more effort no longer helps. */
const LAST_RECALL = 0.99;
const MAX_EFFORT = 4096;
const EFFORT_STEP = 1.5;
/** Faiss has no default, so it runs at each of these, and its fastest counts. */
const FAISS_LISTS = [1024, 2048, 4096];
const CONCURRENT = 256;

const TARGETS = {
  'ivf-flat': { faiss: 1, usearch: 2, build: 5 },
  'ivf-pq': { usearch: 2, build: 5 },
  cagra: { usearch: 1, build: 1 },
};
const MAX_CODE_SHARE = 1 / 8;
const LEAST_COALESCED = 0.7;

const ENTRIES = [
  ...ALGORITHMS.map((algorithm) => ({
    script: 'lanewise-approximate',
    label: algorithm,
    isOurs: true,
    algorithm,
  })),
  ...FAISS_LISTS.map((lists) => ({
    script: 'faiss-ivf',
    peer: 'faiss',
    label: `Faiss IVF, ${whole(lists)} lists`,
    lists,
  })),
  { script: 'usearch-hnsw', peer: 'usearch', label: 'usearch HNSW' },
];

/** Raises the effort step by step for the curve, then bisects for the least that reaches the target. */
async function sweep(contestant, truth, k) {
  const tryEffort = async (effort, calls) => {
    const { times, ids } = await contestant.takeTurn({
      count: QUERY_COUNT,
      starts: Array(calls).fill(0),
      effort,
    });
    return {
      effort,
      recall: recall(k, truth, ids.slice(0, truth.length)),
      perSecond: (1000 * QUERY_COUNT) / Math.min(...times),
    };
  };
  const points = [];
  for (
    let effort = 4;
    effort <= MAX_EFFORT && !(points.at(-1)?.recall >= LAST_RECALL);
    effort = Math.ceil(effort * EFFORT_STEP)
  )
    points.push(await tryEffort(effort, 2));
  let enough = points.find((point) => point.recall >= TARGET_RECALL) ?? points.at(-1);
  for (let low = points[points.indexOf(enough) - 1]?.effort ?? 0; enough.effort - low > 1; ) {
    const middle = await tryEffort((low + enough.effort) >> 1, 1);
    if (middle.recall >= TARGET_RECALL) enough = middle;
    else low = middle.effort;
  }
  return { points, effort: enough.effort, recall: enough.recall };
}

const turnsWith = (contestant, settings) => ({
  takeTurn: (turn) => contestant.takeTurn({ ...turn, ...settings }),
});

async function medianTimes(contestants, count, rounds) {
  return (await race(contestants, turnsOf({ count, calls: QUERY_COUNT / count, rounds }))).map(({ times }) =>
    median(times),
  );
}

function printComparison(title, results, rawBytes) {
  const fastest = (name) => results.filter(({ peer }) => peer === name).sort((a, b) => a.ms - b.ms)[0];
  const against = (peer, field, goal) => (row) => {
    if (!row.isOurs || !fastest(peer)) return '';
    const [ratio, target] = [fastest(peer)[field] / row[field], TARGETS[row.algorithm][goal]];
    return `${figure(ratio)}x${target ? ` (${target}x ${verdict(ratio >= target && row.recall >= TARGET_RECALL)})` : ''}`;
  };
  const { codeBytes } = results.find(({ algorithm }) => algorithm === 'ivf-pq').parameters;
  const notes = [
    ...new Set(
      results.map(({ description, parameters }) =>
        parameters ? `${description} It has ${describeParameters(parameters)}.` : description,
      ),
    ),
    `The codes of ivf-pq take ${figure(codeBytes / rawBytes)} of the raw bytes (${MAX_CODE_SHARE} ${verdict(codeBytes <= rawBytes * MAX_CODE_SHARE)}).`,
  ];
  const columns = {
    Index: ({ label }) => label,
    Effort: ({ effort }) => effort,
    Recall: (row) => row.recall.toFixed(3),
    'Queries a second': ({ ms }) => whole((1000 * QUERY_COUNT) / ms),
    'Against Faiss': against('faiss', 'ms', 'faiss'),
    'Against usearch': against('usearch', 'ms', 'usearch'),
    'Build, s': ({ buildMs }) => figure(buildMs / 1000),
    'Build against usearch': against('usearch', 'buildMs', 'build'),
    MiB: ({ bytes }) => figure(bytes / 2 ** 20),
  };
  printTable(`${title}, at the least effort that gives recall ${TARGET_RECALL}`, results, columns, notes);
}

function printCoalescing(results) {
  printTable(
    `${CONCURRENT} queries at once: median ms`,
    results.filter(({ isOurs }) => isOurs),
    {
      Index: ({ label }) => label,
      'One batch': ({ batchMs }) => figure(batchMs),
      'Single searches': ({ concurrentMs }) => figure(concurrentMs),
      'Share of its throughput': ({ batchMs, concurrentMs }) =>
        `${figure(batchMs / concurrentMs)} (${LEAST_COALESCED} ${verdict(batchMs / concurrentMs >= LEAST_COALESCED)})`,
    },
  );
}

export async function measureApproximate({ peers, rounds, threads, backend, k, chart }) {
  const job = { ...prepareGloveSample(ROWS), threads, backend, k };
  const { base, queries } = loadDataSet(job);
  const truth = await trueNeighbours(job, base, queries);
  const results = [];
  const contestants = [];
  for (const entry of ENTRIES.filter(({ peer }) => !peer || peers.includes(peer))) {
    console.error(`Building and tuning ${entry.label}`);
    const contestant = await startContestant(entry.script, { ...job, ...entry });
    const { takeTurn, stop, name, ...facts } = contestant;
    contestants.push(contestant);
    results.push({ ...entry, ...facts, ...(await sweep(contestant, truth, k)) });
  }

  const atTarget = contestants.map((contestant, n) => turnsWith(contestant, { effort: results[n].effort }));
  for (const [n, ms] of (await medianTimes(atTarget, QUERY_COUNT, rounds)).entries()) results[n].ms = ms;
  for (const [n, result] of results.entries()) {
    if (!result.isOurs) continue;
    const ways = [atTarget[n], turnsWith(atTarget[n], { concurrent: true })];
    [result.batchMs, result.concurrentMs] = await medianTimes(ways, CONCURRENT, rounds);
  }
  for (const contestant of contestants) await contestant.stop();

  const title = `${describeDataSet(job)}, cosine, ${whole(QUERY_COUNT)} queries a call`;
  printComparison(title, results, 4 * ROWS * job.dimension);
  printCoalescing(results);
  if (chart) writeFileSync(chart, drawRecallChart(`${title}, ${threads} threads`, results));
  return results;
}
