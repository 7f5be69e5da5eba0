import { createRequire } from 'node:module';
import { recall } from '../agreement.mjs';
import { loadDataSet, prepareDataSet, prepareGloveSample } from '../data.mjs';
import { ALGORITHMS, trueNeighbours, withIndex } from '../our-index.mjs';
import { printTable, verdict } from '../report.mjs';

const GLOVE_ROWS = 100_000;
const TARGETS = [0.8, 0.95, 0.99];
const TOLERANCE = 0.02;
const HELD_OUT_EVERY = 10;

const glove = () => ({ ...loadDataSet(prepareGloveSample(GLOVE_ROWS)), name: 'GloVe' });

/** The rows are the commonest words, so most queries are rarer than anything that calibration sees. */
function shiftedGlove() {
  const all = loadDataSet(prepareDataSet('glove'));
  return { ...all, name: 'GloVe, rarer queries', base: all.base.subarray(0, GLOVE_ROWS * all.dimension) };
}

function mnist() {
  const digits = createRequire(import.meta.url)('mnist');
  const images = Array.from({ length: 10 }, (_, digit) =>
    digits[digit].range(0, digits[digit].length - 1),
  ).flat();
  const pick = (isQuery) => images.filter((_, n) => (n % HELD_OUT_EVERY === 0) === isQuery);
  return {
    name: 'MNIST',
    base: pick(false),
    queries: pick(true),
    dimension: images[0].length,
    metric: 'euclidean',
  };
}

/** Whether the effort that an index chooses on its own rows also serves queries that it has never seen. */
export async function measureRecall({ backend, k }) {
  const results = [];
  for (const { name, base, queries, dimension, metric } of [glove(), mnist(), shiftedGlove()]) {
    const job = { backend, dimension, metric, k };
    const truth = await trueNeighbours(job, base, queries);
    for (const algorithm of ALGORITHMS) {
      console.error(`Calibrating ${algorithm} on ${name}`);
      await withIndex({ ...job, algorithm }, async (index) => {
        await index.add(base);
        const found = {};
        for (const targetRecall of TARGETS)
          found[targetRecall] = recall(k, truth, (await index.search(queries, { k, targetRecall })).ids);
        results.push({ name, algorithm, found });
      });
    }
  }
  const columnFor = (target) => [
    `Target ${target}`,
    ({ found }) => `${found[target].toFixed(3)} (${verdict(found[target] >= target - TOLERANCE)})`,
  ];
  printTable(`Recall on held-out queries, which may be ${TOLERANCE} below the target`, results, {
    Data: ({ name }) => name,
    Index: ({ algorithm }) => algorithm,
    ...Object.fromEntries(TARGETS.map(columnFor)),
  });
  return results;
}
