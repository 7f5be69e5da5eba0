import { measureAtScale } from '../parts/at-scale.mjs';
import { onEachBackend } from './field.mjs';

const SIZES = { rows: 1_000_000, queryCount: 10_000 };
const SMALL_SIZES = { rows: 2000, queryCount: 50 };

export async function measureApproximate(backends, { rounds, small }) {
  const { results, notes } = await onEachBackend(backends, async (backend) => {
    const measured = await measureAtScale({ backend, rounds, k: 10, ...(small ? SMALL_SIZES : SIZES) });
    return measured.flatMap(({ algorithm, buildMs, ms, ...line }) => [
      { ...line, name: backend, step: `${algorithm} build`, ms: buildMs },
      { ...line, name: backend, step: `${algorithm} search`, ms },
    ]);
  });
  for (const note of notes) console.log(`\n${note}`);
  return { lines: results.flat() };
}
