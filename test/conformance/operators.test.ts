import { it } from 'node:test';
import { ALL_DEVICES, describeOn } from '../support/devices.js';
import { checkFormulas, type Formula, unlessRefused } from './harness.js';

const I32 = [0, 1, -1, 2, -3, 7, -7, 31, 33, 77, 65_537, 16_777_217, 2 ** 31 - 1, -(2 ** 31)];
const U32 = [0, 1, 2, 7, 32, 65_537, 2 ** 31 - 1, 2 ** 31, 2 ** 32 - 1];
const I64 = [0n, 1n, -1n, 7n, -9n, 63n, 65n, 2n ** 32n + 5n, -(2n ** 53n) - 1n, 2n ** 63n - 1n, -(2n ** 63n)];
const U64 = I64.map((value) => BigInt.asUintN(64, value));
const FLOATS = [
  0,
  -0,
  1,
  -1,
  0.1,
  0.5,
  -0.5,
  1.5,
  2.5,
  -2.5,
  -7.75,
  8_388_609,
  3e9,
  -5e9,
  1e30,
  Infinity,
  -Infinity,
  NaN,
];

const byZeroIsZero = (divide: (a: number, b: number) => number) => (a: number, b: number) =>
  b === 0 ? 0 : divide(a, b);
const ones = (bits: bigint): number => [...bits.toString(2)].filter((digit) => digit === '1').length;

const COMPARISONS: Formula<number>[] = [
  [(a, b) => a < b],
  [(a, b) => a <= b],
  [(a, b) => a > b],
  [(a, b) => a >= b],
  [(a, b) => a === b],
  [(a, b) => a !== b],
  [(a) => a < 2.5],
  [(a) => -2.5 < a],
  [(a) => a <= -1],
  [(a) => a > 5e9],
  [(a) => a === 1.5],
  [(a) => !a],
  [(a, b) => (a && !b ? 2 : 3)],
];

const BITWISE: Formula<number>[] = [
  [(a, b) => a & b],
  [(a, b) => a | b],
  [(a, b) => a ^ b],
  [(a) => ~a],
  [(a) => a | 0],
  [(a) => a >>> 0],
  [(a) => a >>> 3],
  [(a) => a & 0xffff0000],
  [(a, b) => a << b],
  [(a, b) => a >> b],
  [(a, b) => a >>> b],
  [(a, b) => Math.imul(a, b)],
  [(a) => Math.clz32(a)],
];

const DIVISIONS: Formula<number>[] = [
  [(a, b) => a % b, byZeroIsZero((a, b) => a % b)],
  [(a, b) => (a / b) | 0],
  [(a, b) => Math.trunc(a / b), byZeroIsZero((a, b) => Math.trunc(a / b))],
  [(a, b) => Math.floor(a / b), byZeroIsZero((a, b) => Math.floor(a / b))],
  [(a, b) => Math.ceil(a / b), byZeroIsZero((a, b) => Math.ceil(a / b))],
  [(a, b, g) => g.i32(a / b), (a, b) => a / b],
  [(a) => Math.floor(a / 4)],
  [(a) => Math.floor(a / 7)],
  [(a) => Math.ceil(a / 8)],
  [(a) => a % 8],
];

const ARITHMETIC: Formula<number>[] = [
  [(a, b) => a + b],
  [(a, b) => a - b],
  [(a) => -a],
  [(a) => +a],
  [(a) => Math.abs(a)],
  [(a) => Math.sign(a)],
  [(a) => Math.round(a)],
  [(a) => Math.floor(a)],
  [(a) => Math.ceil(a)],
  [(a) => Math.trunc(a)],
  [(a, b) => Math.min(a, b)],
  [(a, b) => Math.max(a, b, -2)],
  [(a, b) => a && b],
  [(a, b) => a || b],
];

const WRAPPING: Formula<number>[] = [
  [(a, b) => a * b, Math.imul],
  [(a) => a ** 3, (a) => Math.imul(a, Math.imul(a, a))],
  [(a, _, g) => g.popcount(a), (a) => ones(BigInt(a >>> 0))],
];

/** Sums the products of a word's bytes or halves, which a typed array picks apart. */
const packedDot = (View: new (buffer: ArrayBuffer) => Iterable<number>) => (a: number, b: number) => {
  const [x, y] = [a, b].map((word) => [...new View(Int32Array.of(word).buffer)]);
  return x.reduce((sum, part, n) => sum + part * y[n], 5);
};

const PACKED: Formula<number>[] = [
  [(a, b, g) => g.dot4(a, b, 5), packedDot(Int8Array)],
  [(a, b, g) => g.dot4Unsigned(a, b, 5), packedDot(Uint8Array)],
  [(a, b, g) => g.dot2(a, b, 5), packedDot(Int16Array)],
  [(a, b, g) => g.dot2Unsigned(a, b, 5), packedDot(Uint16Array)],
];

const halfToEven = (a: number): number => (Math.abs(a % 1) === 0.5 ? 2 * Math.round(a / 2) : Math.round(a));

const FRACTIONAL: Formula<number>[] = [
  [(a, b) => a * b],
  [(a, b) => a / b],
  [(a) => a ** 2, (a) => a * a],
  [(a) => Math.sqrt(a)],
  [(a) => Math.fround(a)],
  [(a, _, g) => g.roundEven(a), halfToEven],
  [(a, _, g) => g.mulAdd(a, 4, 1), (a) => a * 4 + 1],
  [(a, _, g) => g.i32(a), (a) => Math.max(-(2 ** 31), Math.min(2 ** 31 - 1, a)) | 0],
  [(a, _, g) => g.u32(a), (a) => Math.max(0, Math.min(2 ** 32 - 1, a)) >>> 0],
];

const BIG: Formula<bigint>[] = [
  [(a, b) => a + b],
  [(a, b) => a - b],
  [(a, b) => a * b],
  [(a, b) => a / b, (a, b) => (b === 0n ? 0n : a / b)],
  [(a, b) => a % b, (a, b) => (b === 0n ? 0n : a % b)],
  [(a, b) => (a & b) ^ (~a | 0xff00ff00ff00ff00n)],
  [(a) => -a],
  [(a) => a ** 2n],
  [(a) => ++a],
  [(a, b) => a << b, (a, b) => a << (b & 63n)],
  [(a, b) => a >> b, (a, b) => a >> (b & 63n)],
  [(a, b) => (a < b ? 1n : a === b ? 2n : 3n)],
  [(a) => (a > 6 ? 1n : 0n)],
  [(a, b) => a || b],
  [(a, _, g) => g.i64(g.popcount(a)), (a) => BigInt(ones(BigInt.asUintN(64, a)))],
];

describeOn('operators', ALL_DEVICES, (subject) => {
  const INTEGER = [...COMPARISONS, ...BITWISE, ...DIVISIONS, ...ARITHMETIC, ...WRAPPING];

  it('act on i32 as JavaScript does, wrapped to 32 bits', () =>
    checkFormulas(subject.device, { dtypes: ['i32', 'i32', 'i32'], values: [I32, I32] }, [
      ...INTEGER,
      ...PACKED,
      [(a) => Math.floor(a / -3)],
      [(a) => (a >>> 1) - 1 < 0],
    ]));

  it('act on u32 as JavaScript does, wrapped to 32 bits', () =>
    checkFormulas(subject.device, { dtypes: ['u32', 'u32', 'u32'], values: [U32, U32] }, INTEGER));

  it('keep true values when an i32 meets a u32', () =>
    checkFormulas(
      subject.device,
      { dtypes: ['i32', 'u32', subject.device.info.f64 ? 'f64' : 'i64'], values: [I32, U32] },
      [
        ...COMPARISONS,
        ...BITWISE,
        [(a, b) => Math.min(a, b)],
        [(a, b) => Math.max(a, b)],
        [(a, b) => a + b, (a, b) => (a + b) >>> 0],
        [(a, b) => a % b, (a, b) => (a % b) | 0],
        [(a, b) => Math.floor(a / b), (a, b) => Math.floor(a / b) | 0],
        [(a, b) => b % a, (a, b) => (b % a) >>> 0],
      ],
    ));

  for (const dtype of ['f32', 'f64'] as const) {
    it(`act on ${dtype} as JavaScript does, rounded at each step`, () => {
      const round = dtype === 'f32' ? Math.fround : Number;
      const check = checkFormulas(
        subject.device,
        { dtypes: [dtype, dtype, dtype], values: [FLOATS, FLOATS] },
        [
          ...COMPARISONS,
          ...BITWISE,
          ...ARITHMETIC,
          ...FRACTIONAL,
          [(a, b) => a * b - 0.1, (a, b) => round(a * b) - round(0.1)],
          [(a) => a * Math.PI, (a) => a * round(Math.PI)],
        ],
      );
      return dtype === 'f64' ? unlessRefused(subject.device, check) : check;
    });
  }

  it('give f32 where an integer meets a fraction', () =>
    checkFormulas(subject.device, { dtypes: ['i32', 'f32', 'f32'], values: [I32, [0.5, -3]] }, [
      [(a, b) => a * b, (a, b) => Math.fround(a) * b],
      [(a) => a + 0.5, (a) => Math.fround(a) + 0.5],
      [(a, _, g) => g.f32(a / 3), (a) => Math.fround(a) / 3],
      [(a) => Math.sqrt(a), (a) => Math.sqrt(Math.fround(a))],
      [(a, _, g) => g.dtypeOf(a * 0.5) === 'f32', () => true],
    ]));

  it('give f64 there instead, in a kernel with an f64 argument', () =>
    unlessRefused(
      subject.device,
      checkFormulas(subject.device, { dtypes: ['i32', 'f32', 'f64'], values: [I32, [0.5]] }, [
        [(a) => a + 0.1],
        [(a) => Math.sqrt(a)],
        [(_, b) => b + 0.1, (_, b) => Math.fround(b + Math.fround(0.1))],
      ]),
    ));

  it('act on i64 as BigInt does, wrapped', () =>
    checkFormulas(subject.device, { dtypes: ['i64', 'i64', 'i64'], values: [I64, I64] }, BIG));

  it('act on u64 as BigInt does, wrapped', () =>
    checkFormulas(subject.device, { dtypes: ['u64', 'u64', 'u64'], values: [U64, U64] }, BIG));

  it('compare an i64 with a u64 by value', () =>
    checkFormulas(subject.device, { dtypes: ['i64', 'u64', 'i32'], values: [I64, U64] }, [
      [(a, b) => a < b],
      [(a, b) => a >= b],
      [(a, b) => a === b],
    ]));

  it('reinterpret bits', async () => {
    const { device } = subject;
    const bitsOf = (value: number): number => new Int32Array(Float32Array.of(value).buffer)[0];
    await checkFormulas<number>(
      device,
      { dtypes: ['f32', 'i32', 'i32'], values: [FLOATS.slice(0, -1), [0]] },
      [
        [(a, _, g) => g.bitcast('i32', a), bitsOf],
        [
          (a, _, g) => g.bitcast('i32', g.bitcast('f32', g.bitcast('u32', a) ^ 0x80000000) * 2),
          (a) => bitsOf(-2 * a),
        ],
        [(_a, _b, g) => g.bitcast('u32', 1), () => bitsOf(1)],
      ],
    );
    const doubled = checkFormulas<number>(
      device,
      { dtypes: ['f64', 'i32', 'f64'], values: [[0.1, -3], [0]] },
      [[(a, _, g) => g.bitcast('f64', g.bitcast('i64', a) + (1n << 52n)), (a) => 2 * a]],
    );
    await unlessRefused(device, doubled);
  });
});
