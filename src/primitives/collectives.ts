import type { Capabilities } from '../core/capabilities.js';
import type { ReadonlyKernelArray } from '../lang/context.js';
import { fn } from '../lang/fn.js';

/** The least that any GPU allows in a group. */
export const GROUP_THREADS = 128;
export const WIDEST_TEAM = 32;

/** For a kernel that gives each job one whole group, or one team as its group. On a CPU both are one thread. */
export const groupThreads = ({ schedule }: Capabilities): number =>
  schedule === 'tasks' ? 1 : GROUP_THREADS;
export const teamThreads = ({ schedule }: Capabilities): number => (schedule === 'tasks' ? 1 : WIDEST_TEAM);

/** The sum of an i32 over the threads before this one, and over the whole group. Every thread has to call it. */
export const groupScan = fn({ uses: { WIDEST_TEAM } }, (g, { WIDEST_TEAM }) => (value: number) => {
  if (g.groupSize.x === 1) return { before: 0, total: value };
  const team = g.team(WIDEST_TEAM);
  const sums = g.shared('i32', g.groupSize.x / WIDEST_TEAM);
  const upToHere = team.scan(value);
  g.barrier();
  if (team.lane === WIDEST_TEAM - 1) sums[team.index] = upToHere;
  g.barrier();
  const each = g.unroll(sums.length, (n) => sums[n]);
  return {
    before: each.reduce((sum, part, n) => sum + (n < team.index ? part : 0), upToHere - value),
    total: each.reduce((sum, part) => sum + part),
  };
});

/** The least of an f32 over the whole group. Every thread has to call it. */
export const groupMin = fn({ uses: { WIDEST_TEAM } }, (g, { WIDEST_TEAM }) => (value: number) => {
  if (g.groupSize.x === 1) return value;
  const team = g.team(WIDEST_TEAM);
  const minima = g.shared('f32', g.groupSize.x / WIDEST_TEAM);
  const least = team.min(value);
  g.barrier();
  if (team.lane === 0) minima[team.index] = least;
  g.barrier();
  return g.unroll(minima.length, (n) => minima[n]).reduce((a, b) => Math.min(a, b));
});

/** An i32 that sorts as the float does, so that integer atomics can keep a minimum. */
export const keyOfFloat = fn({}, (g) => (value: number) => {
  const bits = g.bitcast('i32', g.f32(value));
  return bits ^ ((bits >> 31) & 0x7fffffff);
});

export const floatOfKey = fn({}, (g) => (key: number) => g.bitcast('f32', key ^ ((key >> 31) & 0x7fffffff)));

/** Which of `count` runs holds `place`, where run n starts at `starts[first + n]`. Empty runs are passed over. */
export function runHolding(
  starts: ReadonlyKernelArray<'i32' | 'i64'>,
  first: number,
  count: number,
  place: number,
): number {
  let [low, high] = [0, count];
  while (high - low > 1) {
    const middle = low + ((high - low) >> 1);
    if (starts[first + middle] <= place) low = middle;
    else high = middle;
  }
  return low;
}
