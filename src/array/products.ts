import { type DType, type FloatDType, isFloat } from '../core/dtypes.js';
import { invalidArgument } from '../core/errors.js';
import { type Matrices, matrixProduct, suitsPanels } from '../primitives/matrix-product/index.js';
import { deliver, type OutOptions, outOf } from './apply.js';
import { constantArray } from './creation.js';
import {
  arrayOver,
  checkedArray,
  type DeviceArray,
  lazyArray,
  type NdArray,
  requireOneDevice,
} from './device-array.js';
import { reduceTask } from './fusion/reduce.js';
import { compose, type Layout, packed, permuted, type Shape, sizeOf, stretched } from './layout.js';
import { computed, copyOf, withProgram, withStored } from './lazy/compute.js';
import type { Expression, View } from './lazy/contents.js';
import { isHalf, promote, sumType } from './promotion.js';
import { commonShape, formatShape, requireIndexable } from './shapes.js';
import { tidy } from './tidy.js';

/** A product with fewer rows or columns would leave most of each tile empty. */
const MIN_TILED_SIDE = 8;

interface Product {
  <D extends FloatDType>(a: DeviceArray<D>, b: DeviceArray<D>): DeviceArray<D>;
  <O extends DType = DType>(a: DeviceArray, b: DeviceArray, options?: OutOptions<O>): DeviceArray<O>;
}

/** Both factors as stacks of matrices whose last axis is the one that is summed. */
interface Factors {
  readonly a: NdArray;
  readonly b: NdArray;
  readonly left: Layout;
  readonly right: Layout;
  readonly stack: Shape;
  readonly shape: Shape;
  readonly dtype: DType;
}

const withAxis = ({ shape, strides, offset }: Layout, place: number): Layout => ({
  shape: shape.toSpliced(place, 0, 1),
  strides: strides.toSpliced(place, 0, 0),
  offset,
});

function swapLastTwo(layout: Layout): Layout {
  const last = layout.shape.length - 1;
  return permuted(
    layout,
    layout.shape.map((_, axis) => (axis < last - 1 ? axis : 2 * last - 1 - axis)),
  );
}

function factorsOf(caller: string, a: NdArray, b: NdArray): Factors {
  requireOneDevice(caller, [a, b]);
  const refuse = (why: string): never => {
    throw invalidArgument(
      `${caller}: the shapes ${formatShape(a.shape)} and ${formatShape(b.shape)} do not multiply. ${why}`,
    );
  };
  const [rankA, rankB] = [a.shape.length, b.shape.length];
  if (rankA === 0 || rankB === 0) refuse('Use multiply() for a scalar.');
  if (caller === 'dot' && rankB > 2) refuse('Use matmul() for stacks of matrices.');
  const left = rankA === 1 ? withAxis(a.layout, 0) : a.layout;
  const right = rankB === 1 ? withAxis(b.layout, 0) : swapLastTwo(b.layout);
  if (left.shape.at(-1) !== right.shape.at(-1))
    refuse(`The first has ${left.shape.at(-1)} columns, but the second has ${right.shape.at(-1)} rows.`);
  const stack =
    commonShape([left.shape.slice(0, -2), right.shape.slice(0, -2)]) ??
    refuse('Their leading axes do not broadcast.');
  const shape = requireIndexable(caller, [
    ...stack,
    ...a.shape.slice(-2, -1),
    ...(rankB > 1 ? b.shape.slice(-1) : []),
  ]);
  return { a, b, left, right, stack, shape, dtype: promote(a.dtype, b.dtype) };
}

/** As one fused multiplication and sum, which takes in whatever is pending of the factors. */
function asReduction({ a, b, left, right, stack, shape, dtype }: Factors): NdArray {
  const { schedule } = a;
  const pairs = [...stack, ...left.shape.slice(-2, -1), ...right.shape.slice(-2)];
  const exact = isHalf(dtype) ? 'f32' : dtype;
  const products: Expression = {
    operation: dtype === 'bool' ? 'logicalAnd' : 'multiply',
    terms: [
      { contents: a.storage.contents, layout: stretched(withAxis(left, -1), pairs) },
      { contents: b.storage.contents, layout: stretched(withAxis(right, -2), pairs) },
    ],
    casts: [exact, exact],
    dtype: exact,
    shape: pairs,
  };
  const summed = { shape, dtype: sumType(dtype) };
  const sums = arrayOver(
    withProgram(products, (program) =>
      computed(schedule, summed, (into) => reduceTask('sum', program, [pairs.length - 1], into)),
    ),
    shape,
  );
  return sums.dtype === dtype ? sums : lazyArray(schedule, copyOf(sums.view(), dtype));
}

/** A factor of one matrix serves the whole stack. */
function matricesOf({ shape }: Layout, stack: Shape): Matrices['shape'] {
  const [rows, columns] = shape.slice(-2);
  return [sizeOf(shape) === rows * columns ? 1 : sizeOf(stack), rows, columns];
}

/** Calls `use` with the factor in a buffer, on three axes. */
function withMatrices<T>(x: NdArray, layout: Layout, stack: Shape, use: (stored: View) => T): T {
  const [count, ...matrix] = matricesOf(layout, stack);
  const flat = packed([count, ...matrix]);
  return withStored(
    { contents: x.storage.contents, layout: count === 1 ? layout : stretched(layout, [...stack, ...matrix]) },
    (stored) => use({ contents: stored.contents, layout: compose(stored.layout, flat) as Layout }),
    (view) => compose(view.layout, flat) !== undefined,
  );
}

function onTiles({ a, b, left, right, stack, shape, dtype }: Factors): NdArray {
  const multiply = (factors: View[]): ReturnType<typeof computed> =>
    computed(a.schedule, { shape, dtype }, (into) => ({
      name: 'matmul',
      reads: factors.map(({ contents }) => contents),
      writes: into,
      needsF64: dtype === 'f64',
      record(recording, bufferOf) {
        const [first, second] = factors.map(
          ({ contents, layout }) => ({ ...layout, buffer: bufferOf(contents) }) as Matrices,
        );
        matrixProduct(recording, first, second, bufferOf(into));
      },
    }));
  return arrayOver(
    withMatrices(a, left, stack, (first) =>
      withMatrices(b, right, stack, (second) => multiply([first, second])),
    ),
    shape,
  );
}

function multiplied(factors: Factors): NdArray {
  const { a, b, left, right, stack, shape, dtype } = factors;
  if (a.size === 0 || b.size === 0) return constantArray(a.schedule, shape, dtype, 0);
  const shapes = [matricesOf(left, stack), matricesOf(right, stack)] as const;
  const suitsTiles =
    isFloat(dtype) &&
    shapes.every(([, side]) => side >= MIN_TILED_SIDE) &&
    suitsPanels(a.schedule.device.capabilities, dtype, shapes);
  return suitsTiles ? onTiles(factors) : asReduction(factors);
}

const product = (caller: string): Product =>
  ((a: DeviceArray, b: DeviceArray, options?: OutOptions) => {
    const factors = factorsOf(caller, checkedArray(caller, a), checkedArray(caller, b));
    const call = { name: 'matmul', inputs: [factors.a, factors.b] };
    return tidy(() => deliver(call, factors, outOf(caller, options), () => multiplied(factors)));
  }) as Product;

/** NumPy's `@`: matrices, a matrix and a vector, two vectors, or stacks of matrices whose leading axes broadcast. */
export const matmul: Product = product('matmul');

/** The same, for vectors and matrices. Two vectors give an array with no axes. */
export const dot: Product = product('dot');
