import assert from 'node:assert/strict';
import { it } from 'node:test';
import { DTYPES, type DType } from '../../src/core/dtypes.js';
import { input, kernel, output } from '../../src/index.js';
import { ALL_DEVICES, describeOn } from '../support/devices.js';
import {
  checkFormulas,
  type Formula,
  hostArray,
  type Item,
  range,
  unlessRefused,
  widestFloat,
} from './harness.js';

/** Four values that each dtype holds exactly, and how f16 and bf16 store theirs. */
const SAMPLES: Record<DType, { values: Item[]; stored?: number[] }> = {
  bool: { values: [true, false, false, true] },
  i8: { values: [-128, 127, -1, 5] },
  u8: { values: [255, 0, 128, 5] },
  i16: { values: [-32_768, 32_767, -1, 300] },
  u16: { values: [65_535, 0, 32_768, 300] },
  i32: { values: [-(2 ** 31), 2 ** 31 - 1, -1, 16_777_217] },
  u32: { values: [2 ** 32 - 1, 0, 2 ** 31, 16_777_217] },
  i64: { values: [-(2n ** 63n), 2n ** 63n - 1n, -1n, 2n ** 53n + 1n] },
  u64: { values: [2n ** 64n - 1n, 0n, 2n ** 63n, 2n ** 53n + 1n] },
  f16: { values: [-1.5, 65_504, 2 ** -24, -Infinity], stored: [0xbe00, 0x7bff, 0x0001, 0xfc00] },
  bf16: { values: [-1.5, 2 ** 127, 0.15625, Infinity], stored: [0xbfc0, 0x7f00, 0x3e20, 0x7f80] },
  f32: { values: [Math.fround(0.1), -0, 2 ** 127, NaN] },
  f64: { values: [0.1, -0, 1e300, NaN] },
};

const THREADS = 4;

const roundTrip = (dtype: DType, wide: 'f32' | 'f64') =>
  kernel(
    {
      threads: THREADS,
      args: { first: 'u8', scalar: dtype, x: input(dtype), out: output(dtype), seen: output(wide) },
    },
    (g, { first, scalar, x, out, seen }) => {
      const t = g.thread.x;
      const shared = g.shared(x.dtype, 4);
      const own = g.local(x.dtype, 5);
      shared[t] = x[t];
      g.barrier();
      for (let n = 0; n < 4; n++) own[(n + t) % 4] = shared[n];
      out[first + t] = shared[3 - t];
      out[first + 4 + t] = own[(2 * t) % 4];
      if (t === 0) out[first + 8] = scalar;
      if (t === 1) out[first + 9] = own[t + 3];
      seen[t] = g[seen.dtype](x[t]);
    },
  );

/** Rounds to `bits` of significand, with ties to even, for numbers in the normal range. */
function roundToBits(value: number, bits: number): number {
  if (value === 0 || !Number.isFinite(value)) return value;
  const unit = 2 ** (Math.floor(Math.log2(Math.abs(value))) - bits + 1);
  const steps = value / unit;
  return (Math.abs(steps % 1) === 0.5 ? 2 * Math.round(steps / 2) : Math.round(steps)) * unit;
}

/** What a cast to an integer type of this width gives: floats saturate first, at 32 or 64 bits. */
function toInteger(value: Item, isFloat: boolean, bits: number, signed: boolean): bigint {
  const wrap = (whole: bigint): bigint => (signed ? BigInt.asIntN(bits, whole) : BigInt.asUintN(bits, whole));
  if (!isFloat) return wrap(BigInt(value));
  const size = 2n ** BigInt(Math.max(bits, 32));
  const [low, high] = signed || bits < 32 ? [-size / 2n, size / 2n - 1n] : [0n, size - 1n];
  if (Number.isNaN(value)) return 0n;
  const number = Number(value);
  return wrap(number < low ? low : number > high ? high : BigInt(Math.trunc(number)));
}

const integerCasts = (isFloat: boolean): Formula<Item>[] => [
  [(a, _, g) => g.i8(a), (a) => toInteger(a, isFloat, 8, true)],
  [(a, _, g) => g.u8(a), (a) => toInteger(a, isFloat, 8, false)],
  [(a, _, g) => g.i16(a), (a) => toInteger(a, isFloat, 16, true)],
  [(a, _, g) => g.u16(a), (a) => toInteger(a, isFloat, 16, false)],
  [(a, _, g) => g.i32(a), (a) => toInteger(a, isFloat, 32, true)],
  [(a, _, g) => g.u32(a), (a) => toInteger(a, isFloat, 32, false)],
  [(a, _, g) => g.i64(a), (a) => toInteger(a, isFloat, 64, true)],
  [(a, _, g) => g.u64(a), (a) => toInteger(a, isFloat, 64, false)],
  [(a, _, g) => g.bool(a), (a) => (a ? 1n : 0n)],
];

const toHalf = (value: number): number =>
  Math.abs(value) >= 65_520 ? value * Infinity : roundToBits(value, 11);

const TO_F64: Formula<Item> = [(a, _, g) => g.f64(a), (a) => Number(a)];
const FLOAT_CASTS: Formula<Item>[] = [
  [(a, _, g) => g.f32(a), (a) => Math.fround(Number(a))],
  [(a, _, g) => g.f16(a), (a) => toHalf(Math.fround(Number(a)))],
  [(a, _, g) => g.bf16(a), (a) => roundToBits(Math.fround(Number(a)), 8)],
];

const FRACTIONS = [
  0,
  0.1,
  -0.9,
  1.9,
  -129.5,
  257,
  259,
  2049,
  2051,
  65_519,
  65_520,
  3e9,
  -3e9,
  1e19,
  -1e19,
  1e30,
  Infinity,
  NaN,
];

describeOn('dtypes', ALL_DEVICES, (subject) => {
  for (const dtype of DTYPES) {
    it(`${dtype} passes through buffers, scalars, and shared and local arrays`, async () => {
      const { values, stored = values } = SAMPLES[dtype];
      const zero = typeof values[0] === 'bigint' ? 0n : 0;
      // The elements at both ends share a word with written ones, and have to survive.
      const out = hostArray(
        dtype,
        range(12).map(() => stored[3]),
      );
      const { device } = subject;
      const wide = widestFloat(device);
      const seen = hostArray(wide, range(THREADS));
      const args = { first: 1, scalar: values[0], x: hostArray(dtype, stored), out, seen };
      const done = device.launch(roundTrip(dtype, wide), args, { groups: 1 });
      if (dtype === 'f64' && !device.info.f64) return unlessRefused(device, done);
      await done;
      const expected = [stored[3], ...stored.toReversed(), ...stored, stored[0], zero, stored[3]];
      assert.deepEqual([...out], [...hostArray(dtype, expected)]);
      assert.deepEqual(seen, hostArray(wide, values.map(Number)));
    });
  }

  for (const dtype of ['i32', 'u32', 'i64', 'u64', 'f32', 'f64'] as const) {
    it(`${dtype} casts to every dtype`, async () => {
      const isFloat = dtype[0] === 'f';
      const samples = isFloat ? FRACTIONS : SAMPLES[dtype].values;
      const values = [samples, [0]] as const;
      const { device } = subject;
      const toIntegers = checkFormulas(
        device,
        { dtypes: [dtype, 'i32', 'i64'], values },
        integerCasts(isFloat),
      );
      if (dtype === 'f64' && !device.info.f64) return unlessRefused(device, toIntegers);
      await toIntegers;
      const casts = device.info.f64 ? [TO_F64, ...FLOAT_CASTS] : FLOAT_CASTS;
      await checkFormulas(device, { dtypes: [dtype, 'i32', widestFloat(device)], values }, casts);
    });
  }

  it('narrow integers compute as i32, and wrap when stored', () =>
    checkFormulas<number>(
      subject.device,
      {
        dtypes: ['u8', 'i8', 'i16'],
        values: [
          [0, 200, 255],
          [-128, 127],
        ],
      },
      [[(a, b) => a * b * 3], [(a, b) => b - a < -128], [(a) => a * 1.5]],
    ));

  it('any byte but 0 is a true bool, and true counts as 1', () =>
    checkFormulas<number>(
      subject.device,
      {
        dtypes: ['bool', 'bool', 'i32'],
        values: [
          [0, 1, 7],
          [0, 255],
        ],
      },
      [
        [(a, b) => a === b, (a, b) => !a === !b],
        [(a, b) => a + b, (a, b) => Math.sign(a) + Math.sign(b)],
        [(a, b) => a ^ b, (a, b) => !a !== !b],
      ],
    ));
});
