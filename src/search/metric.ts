export const METRICS = ['cosine', 'euclidean', 'sqeuclidean', 'dot'] as const;
export type Metric = (typeof METRICS)[number];

/**
 * What kernels rank by: the squared distance (`l2`), the same between unit vectors (`angle`), or the
 * negated dot product. The first two come from differences, so a row is at exactly 0 from itself.
 */
export type Measure = 'l2' | 'angle' | 'dot';

export const measureOf = (metric: Metric): Measure =>
  metric === 'cosine' ? 'angle' : metric === 'dot' ? 'dot' : 'l2';

/**
 * A zero vector has no direction. Under `angle` its first value is set to this (negated in a query),
 * which puts it further from everything than unit vectors can be, and so lets kernels recognise it.
 */
export const ZERO_MARK = 4;
/** The `angle` between unit vectors at right angles, and so to a zero vector. Opposite ones are at twice this. */
export const RIGHT_ANGLE = 2;

/** Sums of 16,384 squares of twice this still fit an f32, and what underflows is 2^113 times smaller. */
export const WORKING_EXPONENT = 50;
const MAX_UNIT_EXPONENT = 120;

/**
 * The power of two that a search multiplies all values by. It changes no rounding, but keeps the
 * squares of very large or very small data within the range of f32.
 */
export function unitFor(metric: Metric, largestValue: number): number {
  if (metric === 'cosine' || largestValue === 0) return 1;
  return 2 ** Math.min(MAX_UNIT_EXPONENT, WORKING_EXPONENT - Math.ceil(Math.log2(largestValue)));
}

/** Turns what kernels computed into the metric's distances, in place. */
export function toDistances(values: Float32Array, metric: Metric, unit: number): void {
  const factor = metric === 'cosine' ? 1 / RIGHT_ANGLE : unit ** -2;
  if (metric === 'euclidean')
    for (let n = 0; n < values.length; n++) values[n] = Math.sqrt(values[n] * factor);
  else for (let n = 0; n < values.length; n++) values[n] *= factor;
}
