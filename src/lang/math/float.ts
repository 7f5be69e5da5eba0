import { fn } from '../fn.js';

export interface Format {
  /** Significant bits, the hidden one included. */
  readonly precision: number;
  /** The largest exponent, which is also the bias. */
  readonly maxExponent: number;
}

/** Builds constants for both float types, and gives a helper that picks those for its argument. */
export function perFormat<T>(make: (format: Format) => T): (x: number) => T {
  const tables = {
    f32: make({ precision: 24, maxExponent: 127 }),
    f64: make({ precision: 53, maxExponent: 1023 }),
  };
  return fn(
    { uses: { tables } },
    (g, { tables }) =>
      (x: number) =>
        tables[g.dtypeOf(x) as 'f32' | 'f64'],
  );
}

export const formatOf = perFormat((format) => format);

/** `value` in the type of `x`. A choice between bare constants would otherwise be rounded to f32. */
export const like = fn({}, (g) => (x: number, value: number) => g[g.dtypeOf(x) as 'f32' | 'f64'](value));

/** True for -0 as well. Narrowing to f32 keeps the sign. */
export const hasSignBit = fn({}, (g) => (x: number) => g.bitcast('i32', g.f32(x)) < 0);

export const withSignOf = fn(
  { uses: { hasSignBit } },
  (_, { hasSignBit }) =>
    (x: number, magnitude: number) =>
      hasSignBit(x) ? -magnitude : magnitude,
);

/** 2^n in the type of `x`, where that is a normal number. */
export const powerOfTwo = fn(
  {},
  (g) => (x: number, n: number) =>
    g.dtypeOf(x) === 'f32' ? g.bitcast('f32', (n + 127) << 23) : g.bitcast('f64', g.i64(n + 1023) << 52n),
);

/** x * 2^n. Two factors reach every exponent, and only the second can round. */
export const scale = fn(
  { uses: { powerOfTwo } },
  (_, { powerOfTwo }) =>
    (x: number, n: number) =>
      x * powerOfTwo(x, n >> 1) * powerOfTwo(x, n - (n >> 1)),
);

/** The exponent field of a positive x, without its bias. */
const storedExponent = fn(
  {},
  (g) => (x: number) =>
    g.dtypeOf(x) === 'f32' ? (g.bitcast('i32', x) >> 23) - 127 : g.i32(g.bitcast('i64', x) >> 52n) - 1023,
);

/** A positive, finite x as a significand in [1, 2) and an exponent. */
export const decompose = fn(
  { uses: { formatOf, scale, storedExponent } },
  (g, { formatOf, scale, storedExponent }) =>
    (x: number): [significand: number, exponent: number] => {
      const { precision, maxExponent } = formatOf(x);
      const isSubnormal = x < 2 ** (1 - maxExponent);
      // The bits of a subnormal count its multiples of the smallest one, and a GPU cannot flush those.
      const count = g.dtypeOf(x) === 'f32' ? g.f32(g.bitcast('i32', x)) : g.f64(g.bitcast('i64', x));
      const normal = isSubnormal ? count : x;
      const exponent = storedExponent(normal);
      return [scale(normal, -exponent), isSubnormal ? exponent + (2 - maxExponent - precision) : exponent];
    },
);

/** An n that brings x * 2^-n close enough to 1 to be squared, and for which 2^n and 2^-n are both normal. */
export const moderatingExponent = fn(
  { uses: { formatOf, storedExponent } },
  (_, { formatOf, storedExponent }) =>
    (x: number) => {
      const limit = formatOf(x).maxExponent - 1;
      return Math.max(-limit, Math.min(storedExponent(x), limit));
    },
);
