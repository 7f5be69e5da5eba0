import { bytesOf, type DType } from '../../core/dtypes.js';
import { input, output } from '../../lang/args.js';
import { fn } from '../../lang/fn.js';
import { type BodyArgs, kernel } from '../../lang/kernel.js';
import { specialise } from '../specialise.js';

/*
 * Group (x, y, z) makes the block at column x and row y of matrix z of the result, from packed panels of `slabs` slabs.
 * Each product is cut into runs of `runSlabs`, and has a matrix of the result for each.
 */

const argsFor = (packedAs: DType, dtype: DType) =>
  ({
    left: input(packedAs as 'f32'),
    right: input(packedAs as 'f32'),
    result: output(dtype as 'f32'),
    rows: 'i32',
    columns: 'i32',
    slabs: 'i32',
    runSlabs: 'i32',
    /** From one product's panels to the next's: 0 for a factor that all of them share. */
    leftStep: 'i32',
    rightStep: 'i32',
  }) as const;

/** Where the panels of the group's product start, and which of their slabs are its own. */
const ownRun = fn(
  {},
  (g) =>
    ({ slabs, runSlabs, leftStep, rightStep }: BodyArgs<ReturnType<typeof argsFor>>) => {
      const runs = Math.trunc((slabs - 1) / runSlabs) + 1;
      const product = Math.trunc(g.group.z / runs);
      const firstSlab = (g.group.z - product * runs) * runSlabs;
      const endSlab = firstSlab + Math.min(runSlabs, slabs - firstSlab);
      return { leftPanels: product * leftStep, rightPanels: product * rightStep, firstSlab, endSlab };
    },
);

export const TASK_BLOCK = 64;
/** Eight sums, two vectors of the right factor and four of the left fill the registers. */
export const TASK_TILE = { rows: 4, vectors: 2 };
/** A right panel this deep stays in the first cache while the block's left panels pass. */
const TASK_DEPTH = 256;

export const productOnTasks = specialise(({ packedAs, dtype }: { packedAs: 'f32' | 'f64'; dtype: DType }) =>
  kernel(
    {
      name: 'matrixProduct',
      threads: 1,
      checked: false,
      args: argsFor(packedAs, dtype),
      uses: { packedAs, lanes: 16 / bytesOf(packedAs), TASK_BLOCK, TASK_TILE, TASK_DEPTH, ownRun },
    },
    (g, args, uses) => {
      const { left, right, result, rows, columns, slabs } = args;
      const { leftPanels, rightPanels, firstSlab, endSlab } = uses.ownRun(args);
      const { packedAs, lanes, TASK_BLOCK, TASK_TILE, TASK_DEPTH } = uses;
      const type = (packedAs === 'f32' ? 'f32x4' : 'f64x2') as 'f32x4';
      const tileColumns = TASK_TILE.vectors * lanes;
      const [firstRow, firstColumn] = [g.group.y * TASK_BLOCK, g.group.x * TASK_BLOCK];
      const height = Math.min(TASK_BLOCK, rows - firstRow);
      const width = Math.min(TASK_BLOCK, columns - firstColumn);
      const block = g.local(packedAs, TASK_BLOCK * TASK_BLOCK);
      for (let first = firstSlab; first < endSlab; first += TASK_DEPTH) {
        const depth = Math.min(TASK_DEPTH, endSlab - first);
        for (let column = 0; column < width; column += tileColumns) {
          for (let row = 0; row < height; row += TASK_TILE.rows) {
            let a = leftPanels + (firstRow + row) * slabs + first * TASK_TILE.rows;
            let b = rightPanels + (firstColumn + column) * slabs + first * tileColumns;
            let sums = g.unroll(TASK_TILE.rows, () => g.unroll(TASK_TILE.vectors, () => g.splat(type, 0)));
            for (const end = a + depth * TASK_TILE.rows; a < end; a += TASK_TILE.rows, b += tileColumns) {
              const factors = g.unroll(TASK_TILE.vectors, (v) => g.load(type, right, b + v * lanes));
              sums = sums.map((line, r) => {
                const factor = g.splat(type, left[a + r]);
                return line.map((sum, v) => factor.mulAdd(factors[v], sum));
              });
            }
            g.unroll(TASK_TILE.rows, (r) =>
              g.unroll(TASK_TILE.vectors, (v) => {
                const at = (row + r) * TASK_BLOCK + column + v * lanes;
                g.store(block, at, g.load(type, block, at).add(sums[r][v]));
              }),
            );
          }
        }
      }
      for (let row = 0; row < height; row++) {
        const start = (g.group.z * rows + firstRow + row) * columns + firstColumn;
        for (let column = 0; column < width; column++)
          result[start + column] = block[row * TASK_BLOCK + column];
      }
    },
  ),
);

export interface TileSpec {
  readonly packedAs: DType;
  readonly dtype: DType;
  readonly threads: number;
  readonly side: number;
  readonly depth: number;
}

/** On a matrix tile. One slab of each factor is on its way to shared memory while the one before is multiplied. */
export const productOnTiles = specialise(({ packedAs, dtype, threads, side, depth }: TileSpec) =>
  kernel(
    {
      name: 'matrixProduct',
      threads,
      checked: false,
      args: argsFor(packedAs, dtype),
      uses: { packedAs: packedAs as 'f32', side, depth, chunk: 16 / bytesOf(packedAs), ownRun },
    },
    (g, args, { packedAs, side, depth, chunk, ownRun }) => {
      const { left, right, result, rows, columns, slabs } = args;
      const { leftPanels, rightPanels, firstSlab, endSlab } = ownRun(args);
      // One spare chunk puts neighbouring rows in different banks.
      const pitch = depth + chunk;
      const [a, b] = [g.shared(packedAs, 2 * side * pitch), g.shared(packedAs, 2 * side * pitch)];
      const leftStart = leftPanels + g.group.y * slabs * side * depth;
      const rightStart = rightPanels + g.group.x * slabs * side * depth;
      const fetch = (slab: number): void => {
        g.unroll((side * depth) / chunk / g.groupSize.x, (n) => {
          const from = (n * g.groupSize.x + g.thread.x) * chunk;
          const to = (slab & 1) * side * pitch + from + Math.trunc(from / depth) * chunk;
          g.copyAsync(a, to, left, leftStart + slab * side * depth + from);
          g.copyAsync(b, to, right, rightStart + slab * side * depth + from);
        });
        g.commitCopies();
      };
      const tile = g.tile('f32', side, side);
      fetch(firstSlab);
      for (let slab = firstSlab; slab < endSlab; slab++) {
        g.awaitCopies(0);
        g.barrier();
        if (slab + 1 < endSlab) fetch(slab + 1);
        const start = (slab & 1) * side * pitch;
        tile.multiplyAdd(a, b, { depth, aStart: start, bStart: start, aStride: pitch, bStride: pitch });
      }
      tile.forEach((value, r, c) => {
        const [row, column] = [g.group.y * side + r, g.group.x * side + c];
        if (row < rows && column < columns) result[(g.group.z * rows + row) * columns + column] = value;
      });
    },
  ),
);

export const DOUBLE_TILE = { side: 64, depth: 8, across: 16, down: 8 };

/** Tiles have no f64, so here each thread keeps its own sums: every 8th row by every 16th column. */
export const productOfDoubles = kernel(
  {
    name: 'matrixProduct',
    threads: [DOUBLE_TILE.across, DOUBLE_TILE.down],
    checked: false,
    args: argsFor('f64', 'f64'),
    uses: { ...DOUBLE_TILE, ownRun },
  },
  (g, args, { side, depth, across, down, ownRun }) => {
    const { left, right, result, rows, columns, slabs } = args;
    const { leftPanels, rightPanels, firstSlab, endSlab } = ownRun(args);
    const pitch = depth + 1;
    const [a, b] = [g.shared('f64', side * pitch), g.shared('f64', side * pitch)];
    const { x, y } = g.thread;
    let sums = g.unroll(side / down, () => g.unroll(side / across, () => g.f64(0)));
    for (let slab = firstSlab; slab < endSlab; slab++) {
      g.unroll((side * depth) / (across * down), (n) => {
        const from = (n * down + y) * across + x;
        const to = from + Math.trunc(from / depth);
        a[to] = left[leftPanels + (g.group.y * slabs + slab) * side * depth + from];
        b[to] = right[rightPanels + (g.group.x * slabs + slab) * side * depth + from];
      });
      g.barrier();
      for (let k = 0; k < depth; k++) {
        const factors = g.unroll(side / across, (c) => b[(c * across + x) * pitch + k]);
        sums = sums.map((line, r) => {
          const factor = a[(r * down + y) * pitch + k];
          return line.map((sum, c) => g.mulAdd(factor, factors[c], sum));
        });
      }
      g.barrier();
    }
    g.unroll(side / down, (r) =>
      g.unroll(side / across, (c) => {
        const [row, column] = [g.group.y * side + r * down + y, g.group.x * side + c * across + x];
        if (row < rows && column < columns) result[(g.group.z * rows + row) * columns + column] = sums[r][c];
      }),
    );
  },
);
