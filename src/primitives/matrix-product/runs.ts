import type { DType } from '../../core/dtypes.js';
import { ceilDiv } from '../../core/sizes.js';
import { input, output } from '../../lang/args.js';
import { kernel } from '../../lang/kernel.js';
import type { PooledBuffer } from '../../runtime/buffer.js';
import { GROUP_THREADS } from '../collectives.js';
import type { Recording } from '../recording.js';
import { specialise } from '../specialise.js';

/*
 * One running f32 sum of a million terms can be 1% off, and a small result has too few blocks to fill a device.
 * So a long inner axis is cut into runs, whose sums are added afterwards.
 */

const MIN_RUN = 2048;
/** The runs' sums take at most this share of the elements that the factors have. */
const SUMS_SHARE = 1 / 4;

/** How many runs to cut the inner axis into. Past the square root, adding their sums would lose more than is gained. */
export function runsFor(
  [count, rows, columns]: readonly number[],
  inner: number,
  factorLength: number,
): number {
  const affordable = (SUMS_SHARE * factorLength) / (count * rows * columns);
  return Math.max(1, Math.floor(Math.min(inner / MIN_RUN, Math.sqrt(inner), affordable)));
}

const addRuns = specialise(({ from, dtype }: { from: DType; dtype: DType }) =>
  kernel(
    {
      name: 'addRuns',
      threads: GROUP_THREADS,
      checked: false,
      args: { sums: input(from as 'f32'), result: output(dtype as 'f32'), size: 'i32', runs: 'i32' },
    },
    (g, { sums, result, size, runs }) => {
      const at = g.global.x;
      if (at >= result.length) return;
      const first = at + Math.trunc(at / size) * (runs - 1) * size;
      let total = sums[first];
      for (let run = 1; run < runs; run++) total += sums[first + run * size];
      result[at] = total;
    },
  ),
);

/** `sums` has the runs of each of the result's matrices, which have `size` elements. They are added in a fixed order. */
export function recordTotals(
  { commands }: Recording,
  sums: PooledBuffer,
  result: PooledBuffer,
  size: number,
): void {
  commands.launch(
    addRuns({ from: sums.dtype, dtype: result.dtype }),
    {
      ...({ sums, result } as Record<'sums' | 'result', PooledBuffer<'f32'>>),
      size,
      runs: sums.length / result.length,
    },
    ceilDiv(result.length, GROUP_THREADS),
  );
}
