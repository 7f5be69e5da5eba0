import { withDevice } from './timing.mjs';

/** Runs `work` on an empty flat index of the built package. */
export function withIndex({ backend, dimension, metric }, work) {
  return withDevice({ backend }, async (device, { createIndex }) =>
    work(await createIndex({ device, dimension, metric, algorithm: 'flat' }), device),
  );
}

/** What a contestant of ours says when it is ready. */
export function introduce(what, { name, backend, software }) {
  const caveat = software ? ' This is a software driver, so these are not GPU figures.' : '';
  return { description: `Lanewise: ${what} on ${name} (${backend}).${caveat}`, device: name, software };
}
