import assert from 'node:assert/strict';
import { type DType, HOST_ARRAYS, type HostArrays } from '../../src/core/dtypes.js';
import { type Context, type Device, input, kernel, output } from '../../src/index.js';

export type Item = number | bigint | boolean;

export const range = (length: number): number[] => Array.from({ length }, (_, n) => n);

export function hostArray<D extends DType>(dtype: D, values: readonly Item[]): HostArrays[D] {
  const array = new HOST_ARRAYS[dtype](values.length);
  Object.assign(array, values);
  return array;
}

/** The widest float that a device has. Tests that only carry their results in a float use it. */
export const widestFloat = ({ info }: Device): 'f32' | 'f64' => (info.f64 ? 'f64' : 'f32');

/** Awaits a check of kernels that use f64, which a device without it has to refuse. */
export function unlessRefused(device: Device, check: Promise<void>): Promise<void> {
  return device.info.f64 ? check : assert.rejects(check, { code: 'UNSUPPORTED', message: /needs f64/ });
}

/** Each value beside each other, as two columns. */
export function allPairs<A, B>(left: readonly A[], right: readonly B[]): [A[], B[]] {
  return [left.flatMap((value) => right.map(() => value)), left.flatMap(() => right)];
}

/** A formula in the kernel language, and its oracle unless JavaScript itself is that. */
export type Formula<T> = readonly [inKernel: (a: T, b: T, g: Context) => Item, oracle?: (a: T, b: T) => Item];

export interface Operands<T> {
  readonly dtypes: readonly [a: DType, b: DType, result: DType];
  readonly values: readonly [readonly T[], readonly T[]];
}

/** Runs all the formulas in one kernel, on every pair of values. */
export async function checkFormulas<T extends Item>(
  device: Device,
  { dtypes, values }: Operands<T>,
  formulas: readonly Formula<T>[],
): Promise<void> {
  const [left, right, result] = dtypes;
  const [a, b] = allPairs(...values).map((column, n) => hostArray(dtypes[n], column));
  const out = new HOST_ARRAYS[result](a.length * formulas.length);
  const all = kernel(
    {
      args: { a: input(left), b: input(right), out: output(result) },
      uses: { bodies: formulas.map(([inKernel]) => inKernel) },
    },
    (g, { a, b, out }, { bodies }) => {
      const i = g.global.x;
      if (i >= a.length) return;
      bodies.forEach((body, n) => {
        out[n * a.length + i] = body(a[i] as T, b[i] as T, g);
      });
    },
  );
  await device.launch(all, { a, b, out }, { size: a.length });
  formulas.forEach(([inKernel, oracle = inKernel as (a: T, b: T) => Item], n) => {
    for (let i = 0; i < a.length; i++) {
      const value = oracle(a[i] as T, b[i] as T);
      const [expected] = hostArray(result, [typeof out[0] === 'bigint' ? BigInt(value) : value]);
      const actual = out[n * a.length + i];
      assert.equal(actual, expected, `${inKernel} on ${a[i]} and ${b[i]} gave ${actual}, not ${expected}`);
    }
  });
}
