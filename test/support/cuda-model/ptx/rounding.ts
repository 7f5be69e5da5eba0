/** To nearest even, toward zero, toward minus infinity, toward plus infinity. */
export const ROUNDINGS = ['rn', 'rz', 'rm', 'rp'] as const;
export type Rounding = (typeof ROUNDINGS)[number];

/** Bits of significand, with the hidden one, and the exponent of the largest finite value. */
export const FORMATS = {
  f16: { precision: 11, maxExponent: 15 },
  bf16: { precision: 8, maxExponent: 127 },
  f32: { precision: 24, maxExponent: 127 },
  f64: { precision: 53, maxExponent: 1023 },
} as const;
export type FloatName = keyof typeof FORMATS;

/** The value `whole * 2 ** exponent`. */
export type Exact = readonly [whole: bigint, exponent: number];

const scratch = new DataView(new ArrayBuffer(8));

export function exactly(finite: number): Exact {
  scratch.setFloat64(0, finite);
  const biased = (scratch.getUint16(0) >> 4) & 0x7ff;
  const whole = BigInt.asUintN(52, scratch.getBigUint64(0)) | (biased ? 1n << 52n : 0n);
  return [finite < 0 ? -whole : whole, Math.max(biased, 1) - 1075];
}

/** Rounds once, with subnormals and overflow as IEEE 754 has them. */
export function round([whole, exponent]: Exact, format: FloatName, mode: Rounding): number {
  if (whole === 0n) return 0;
  const { precision, maxExponent } = FORMATS[format];
  const negative = whole < 0n;
  const magnitude = negative ? -whole : whole;
  const leading = magnitude.toString(2).length - 1 + exponent;
  const last = Math.max(leading, 1 - maxExponent) - precision + 1;
  const dropped = BigInt(last - exponent);
  const kept = magnitude >> dropped;
  const lost = dropped > 0n ? magnitude - (kept << dropped) : 0n;
  const outward = mode === (negative ? 'rm' : 'rp');
  const up = lost > 0n && (mode === 'rn' ? 2n * lost + (kept & 1n) > 1n << dropped : outward);
  let value = Number(kept + BigInt(up)) * powerOfTwo(last);
  const largest = (2 - powerOfTwo(1 - precision)) * powerOfTwo(maxExponent);
  if (value > largest) value = mode === 'rn' || outward ? Infinity : largest;
  return negative ? -value : value;
}

/** Built from bits, since `2 ** n` is not exact for every n in every engine. */
function powerOfTwo(exponent: number): number {
  if (exponent > 1023) return Infinity;
  scratch.setBigUint64(0, exponent < -1022 ? 1n << BigInt(exponent + 1074) : BigInt(exponent + 1023) << 52n);
  return scratch.getFloat64(0);
}

export function roundNumber(value: number, format: FloatName, mode: Rounding): number {
  if (format === 'f32' && mode === 'rn') return Math.fround(value);
  return value === 0 || !Number.isFinite(value) ? value : round(exactly(value), format, mode);
}

/** `a * b + c`, rounded once. */
export function fusedMultiplyAdd(a: number, b: number, c: number, format: FloatName, mode: Rounding): number {
  if (!Number.isFinite(a) || !Number.isFinite(b)) return a * b + c;
  if (!Number.isFinite(c)) return c;
  if (format === 'f32' && mode === 'rn') {
    // The product is exact in a double. Rounding the sum twice can only go wrong where it lands on a tie.
    const sum = a * b + c;
    scratch.setFloat64(0, sum);
    if (Math.fround(sum) === sum || (scratch.getUint32(4) & 0x0fffffff) !== 0) return Math.fround(sum);
  }
  const [[wholeA, exponentA], [wholeB, exponentB], [wholeC, exponentC]] = [a, b, c].map(exactly);
  const exponent = Math.min(exponentA + exponentB, exponentC);
  const whole =
    ((wholeA * wholeB) << BigInt(exponentA + exponentB - exponent)) +
    (wholeC << BigInt(exponentC - exponent));
  if (whole !== 0n) return round([whole, exponent], format, mode);
  return mode === 'rm' ? -(-a * b - c) : a * b + c;
}

export const TO_INTEGER = {
  rni: (value: number) => (Math.abs(value % 1) === 0.5 ? 2 * Math.round(value / 2) : Math.round(value)),
  rzi: Math.trunc,
  rmi: Math.floor,
  rpi: Math.ceil,
};

export const SMALLEST_NORMAL_F32 = powerOfTwo(-126);

export const flushSubnormal = (value: number): number =>
  Math.abs(value) < SMALLEST_NORMAL_F32 ? value * 0 : value;

export type ShortFloat = 'f16' | 'bf16';
const SHORT_NAN = 0x7fff;

export function fromShortBits(bits: number, format: ShortFloat): number {
  const { precision, maxExponent } = FORMATS[format];
  const hidden = 1 << (precision - 1);
  const [biased, fraction] = [(bits & 0x7fff) >> (precision - 1), bits & (hidden - 1)];
  const sign = bits & 0x8000 ? -1 : 1;
  if (biased === 2 * maxExponent + 1) return fraction ? NaN : sign * Infinity;
  return (
    sign *
    (biased ? hidden + fraction : fraction) *
    powerOfTwo(Math.max(biased, 1) - maxExponent - precision + 1)
  );
}

/** The bits of a value that the format holds exactly. */
export function toShortBits(value: number, format: ShortFloat): number {
  if (Number.isNaN(value)) return SHORT_NAN;
  // Scaled so, an f16's exponent and fraction are the low ones of an f32, subnormals included.
  scratch.setFloat32(0, format === 'f16' ? value * powerOfTwo(-112) : value);
  const word = scratch.getUint32(0);
  return format === 'bf16' ? word >>> 16 : ((word >>> 16) & 0x8000) | ((word >>> 13) & 0x7fff);
}
