// Streams rows into an approximate index, and holds its answers against exact ones.
import { createIndex } from 'lanewise';

const DIMENSION = 16;
const K = 10;

let state = 1;
const random = () => {
  state = (state * 48_271) % 2_147_483_647;
  return state / 2_147_483_647;
};
const randomRows = (count) => Float32Array.from({ length: count * DIMENSION }, random);

async function* pieces() {
  for (let piece = 0; piece < 10; piece++) yield randomRows(500);
}

const index = await createIndex({
  dimension: DIMENSION,
  metric: 'euclidean',
  algorithm: 'ivf-flat',
  targetRecall: 0.9,
});
await index.add(pieces());
await index.build();
const { recall, nProbe } = await index.calibrate({ k: K });
console.log(`${index.size} rows in ${index.stats().parameters.lists} lists.`);
console.log(`Scanning ${nProbe} of them gave a recall of ${recall.toFixed(3)} on the index's own rows.`);

// Searches that are made at once share a launch.
const queries = Array.from({ length: 200 }, () => randomRows(1));
const answers = await Promise.all(queries.map((query) => index.search(query, { k: K })));
const { queries: searches, launches } = index.stats().batcher;
console.log(`Searches: ${searches}. Launches: ${launches}.`);

const exact = await index.search(queries, { k: K, targetRecall: 1 });
const right = answers.flatMap(({ ids }, query) =>
  [...ids].filter((id) => exact.ids.subarray(query * K, (query + 1) * K).includes(id)),
);
console.log(`Recall on those new queries: ${(right.length / exact.ids.length).toFixed(3)}`);

await index.close();
