import type { MatrixShape } from '../../../core/capabilities.js';

/** Every instruction here adds a product of signed bytes to a square of sums with this side. */
export const SIDE = 16;

/**
 * A generation's int8 matrix instruction. Lane l holds bytes of row `l % 16` of each operand, and sums of
 * column `l % 16`. Successive runs of 16 lanes hold successive bytes along k, and start again at its end.
 */
export interface MatrixUnit {
  readonly architectures: RegExp;
  readonly wavefront: 32 | 64;
  readonly k: number;
  readonly operand: { readonly element: 'i32' | 'i64'; readonly count: number };
  /** A lane's sums are those of neighbouring rows. Otherwise the rows are dealt to the runs of lanes in turn. */
  readonly holdsNeighbours: boolean;
  /** The expression for `sum` plus the product. */
  multiplyAdd(a: string, b: string, sum: string): string;
}

/** The wavefront and `k` tell these apart. */
export const MATRIX_UNITS: readonly MatrixUnit[] = [
  {
    architectures: /^gfx90[8a]/,
    wavefront: 64,
    k: 16,
    operand: { element: 'i32', count: 1 },
    holdsNeighbours: true,
    multiplyAdd: (a, b, sum) => `__builtin_amdgcn_mfma_i32_16x16x16i8(${a}, ${b}, ${sum}, 0, 0, 0)`,
  },
  {
    architectures: /^gfx9[45]\d/,
    wavefront: 64,
    k: 32,
    operand: { element: 'i64', count: 1 },
    holdsNeighbours: true,
    multiplyAdd: (a, b, sum) => `__builtin_amdgcn_mfma_i32_16x16x32_i8(${a}, ${b}, ${sum}, 0, 0, 0)`,
  },
  {
    architectures: /^gfx11[05]\d/,
    wavefront: 32,
    k: 16,
    operand: { element: 'i32', count: 4 },
    holdsNeighbours: false,
    multiplyAdd: (a, b, sum) =>
      `__builtin_amdgcn_wmma_i32_16x16x16_iu8_w32(true, ${a}, true, ${b}, ${sum}, false)`,
  },
  {
    architectures: /^gfx120\d/,
    wavefront: 32,
    // Two instructions share one 128-bit load. Both operands meet k in the same order, which is all that a sum needs.
    k: 32,
    operand: { element: 'i32', count: 4 },
    holdsNeighbours: true,
    multiplyAdd: (a, b, sum) =>
      [0, 2].reduce((earlier, first) => {
        const [left, right] = [a, b].map(
          (words) => `__builtin_shufflevector(${words}, ${words}, ${first}, ${first + 1})`,
        );
        return `__builtin_amdgcn_wmma_i32_16x16x16_iu8_w32_gfx12(true, ${left}, true, ${right}, ${earlier}, false)`;
      }, sum),
  },
];

export function matrixShapesOf(architecture: string, wavefront: number): MatrixShape[] {
  return MATRIX_UNITS.filter(
    (unit) => unit.architectures.test(architecture) && unit.wavefront === wavefront,
  ).map(({ k }) => ({ input: 'i8', sum: 'i32', m: SIDE, n: SIDE, k, sumRun: 1 }));
}
