import { withDevice } from './timing.mjs';

/** Runs `work` on an empty index of the built package. */
export function withIndex({ backend, dimension, metric, algorithm = 'flat' }, work) {
  return withDevice({ backend }, async (device, { createIndex }) =>
    work(await createIndex({ device, dimension, metric, algorithm }), device),
  );
}

/** What a contestant of ours says when it is ready. */
export function introduce(what, { name, backend, software }) {
  const caveat = software ? ' This is a software driver, so these are not GPU figures.' : '';
  return { description: `Lanewise: ${what} on ${name} (${backend}).${caveat}`, device: name, software };
}

export const ALGORITHMS = ['ivf-flat', 'ivf-pq', 'cagra'];

/** The ids that the exact search gives, which the `search` part holds against Faiss's. */
export function trueNeighbours({ backend, dimension, metric, k }, base, queries) {
  return withDevice(
    { backend },
    async (device, { knn }) => (await knn(queries, base, { device, dimension, metric, k })).ids,
  );
}

export const describeParameters = (parameters) =>
  Object.entries(parameters)
    .map(([name, value]) => `${name} ${value.toLocaleString('en-US')}`)
    .join(', ');
