import { test } from 'node:test';
import type { PureOp } from '../../../src/compiler/ir/ops.js';
import { i32 } from '../../../src/compiler/ir/values.js';
import { optimise } from '../../../src/compiler/opt/index.js';
import { HOST_ARRAYS } from '../../../src/core/dtypes.js';
import { WITHOUT_LONGS } from '../../support/capabilities.js';
import { createRandom } from '../../support/random.js';
import { expectOnDevices, sample, sequence } from './harness.js';

type Numeric = 'i32' | 'u32' | 'i64' | 'u64' | 'f32' | 'f64';
type Scalar = number | bigint;

const devices = { pairs: WITHOUT_LONGS.DOUBLES_ONLY };
const random = createRandom(64);
const randomBits = (count: number) =>
  BigInt.asUintN(count, (BigInt(random.int(2 ** 32)) << 32n) | BigInt(random.int(2 ** 32)));

const EDGES = [0, 16, 31, 32, 48, 63].flatMap((bit) =>
  [-1n, 0n, 1n].flatMap((offset) => [2n ** BigInt(bit) + offset, -(2n ** BigInt(bit)) + offset]),
);
/** Digits like these make the guesses of long division too large. */
const DIGITS = [0n, 1n, 0x7fffn, 0x8000n, 0x8001n, 0xfffen, 0xffffn];
const awkward = () =>
  sequence(4).reduce((sum) => (sum << 16n) | random.pick(DIGITS), 0n) >>
  BigInt(random.pick([0, 0, 7, 32, 41]));
const anySize = () => randomBits(1 + random.int(64)) * random.pick([1n, 1n, -1n]);
const PAIRS = [
  ...EDGES.flatMap((x) => EDGES.map((y) => [x, y])),
  ...sequence(600).map(() => [anySize(), anySize()]),
  ...sequence(600).map(() => [awkward(), awkward()]),
];

const wrap = (type: string, value: bigint) =>
  BigInt[type[0] === 'i' ? 'asIntN' : 'asUintN'](Number(type.slice(1)), value);

function arrayOf(type: Numeric, values: readonly Scalar[]) {
  const array = new HOST_ARRAYS[type](values.length);
  for (const [n, value] of values.entries()) array[n] = value;
  return array;
}

/** `types` are the operands', then the result's. A bool is stored as an i32. */
function expectMap<T extends Scalar>(
  op: PureOp,
  types: Numeric[],
  rows: T[][],
  oracle: (...operands: T[]) => Scalar,
): void {
  const type = types.at(-1) as Numeric;
  const columns = types.slice(0, -1).map((from, n) =>
    arrayOf(
      from,
      rows.map((row) => row[n]),
    ),
  );
  const arrays = { ...Object.fromEntries(columns.entries()), out: new HOST_ARRAYS[type](rows.length) };
  const map = sample<Record<string, (typeof columns)[0]>>({}, arrays, (b, buffers) => {
    b.range(i32(0), rows.length, 1, [], (n) => {
      const operands = columns.map((_, column) => b.load(buffers[column], n));
      const result = b.pure(op, operands, type);
      b.store(buffers.out, n, result.type === 'bool' ? b.select(result, i32(1), i32(0)) : result);
    });
  });
  const out = rows.map((_, n) => oracle(...columns.map((column) => column[n] as T)));
  expectOnDevices(map, { out: arrayOf(type, out) }, { devices });
}

const BINARY: Partial<Record<PureOp, (x: bigint, y: bigint) => bigint | boolean>> = {
  add: (x, y) => x + y,
  sub: (x, y) => x - y,
  mul: (x, y) => x * y,
  div: (x, y) => (y === 0n ? 0n : x / y),
  rem: (x, y) => (y === 0n ? 0n : x % y),
  min: (x, y) => (x - y < 0n ? x : y),
  max: (x, y) => (x - y < 0n ? y : x),
  and: (x, y) => x & y,
  or: (x, y) => x | y,
  xor: (x, y) => x ^ y,
  eq: (x, y) => x === y,
  ne: (x, y) => x !== y,
  lt: (x, y) => x < y,
  le: (x, y) => x <= y,
};

/** Rounds to 24 bits in integers, so that nothing rounds twice. */
function nearestF32(x: bigint): number {
  if (x < 0n) return -nearestF32(-x);
  const unit = 2n ** BigInt(Math.max(x.toString(2).length - 24, 0));
  const [whole, twiceRest] = [x / unit, 2n * (x % unit)];
  return Number((whole + (twiceRest > unit || (twiceRest === unit && whole % 2n === 1n) ? 1n : 0n)) * unit);
}

for (const type of ['i64', 'u64'] as const) {
  const singles = [...EDGES, ...sequence(100).map(anySize)].map((x) => [x]);

  test(`${type} arithmetic on pairs of words agrees with BigInt`, () => {
    for (const [op, oracle] of Object.entries(BINARY) as [PureOp, (x: bigint, y: bigint) => bigint][]) {
      const compares = typeof oracle(1n, 1n) === 'boolean';
      const rows = op === 'div' || op === 'rem' ? PAIRS : PAIRS.filter((_, n) => n % 5 === 0);
      expectMap(op, [type, type, compares ? 'i32' : type], rows, oracle);
    }
    expectMap('neg', [type, type], singles, (x) => -x);
    expectMap('not', [type, type], singles, (x) => ~x);
    expectMap('abs', [type, type], singles, (x) => (x < 0n ? -x : x));
  });

  test(`${type} shifts take their count modulo 64`, () => {
    const rows = sequence(132, (n) => n - 2).map((count) => [randomBits(64), count]);
    expectMap('shl', [type, 'i32', type], rows, (x, count) => BigInt(x) << (BigInt(count) & 63n));
    expectMap('shr', [type, 'i32', type], rows, (x, count) => BigInt(x) >> (BigInt(count) & 63n));
  });

  test(`${type} operations with a constant operand keep their results once simplified`, () => {
    const xs = arrayOf(type, [...EDGES.slice(-8), ...sequence(8).map(anySize)]);
    const steps = (['add', 'mul', 'div', 'rem', 'shl', 'shr'] as const).flatMap((op) =>
      [0n, 1n, -1n, 10n, 32n, 33n, 2n ** 32n + 5n].map((y) => ({ op, y })),
    );
    const { program, arrays } = sample(
      {},
      { xs, out: new HOST_ARRAYS[type](16 * steps.length) },
      (b, buffers) => {
        b.range(i32(0), xs.length, 1, [], (n) => {
          const x = b.load(buffers.xs, n);
          for (const [step, { op, y }] of steps.entries()) {
            const result = op === 'shl' || op === 'shr' ? b[op](x, Number(y & 63n)) : b[op](x, y);
            b.store(buffers.out, b.add(n, 16 * step), result);
          }
        });
      },
    );
    const out = steps.flatMap(({ op, y }) =>
      [...(xs as BigInt64Array)].map((x) => {
        const shifted = op === 'shl' ? x << (y & 63n) : x >> (y & 63n);
        return wrap(type, (BINARY[op]?.(x, wrap(type, y)) ?? shifted) as bigint);
      }),
    );
    expectOnDevices({ program: optimise(program), arrays }, { out }, { devices });
  });

  test(`${type} converts to floats with one rounding`, () => {
    const ties = sequence(40).flatMap((shift) =>
      [0x1000001n, 0x1000003n].flatMap((tie) => [-1n, 0n, 1n].map((off) => (tie << BigInt(shift)) + off)),
    );
    const rows = [...singles, ...ties.flatMap((x) => [[x], [-x]])];
    expectMap('convert', [type, 'f32'], rows, nearestF32);
    expectMap('convert', [type, 'f64'], rows, Number);
  });

  test(`floats truncate and saturate on their way to ${type}`, () => {
    const lowest = type === 'i64' ? -(2n ** 63n) : 0n;
    const highest = lowest + 2n ** 64n - 1n;
    const sizes = [
      0,
      0.9,
      1.5,
      2 ** 32 - 0.5,
      2 ** 63 - 2 ** 39,
      2 ** 64 - 2 ** 40,
      2 ** 64,
      1e30,
      Infinity,
      NaN,
    ];
    const rows = [...sizes, ...singles.map(Number)].flatMap((x) => [[x], [-x]]);
    for (const from of ['f32', 'f64'] as const) {
      expectMap('convert', [from, type], rows, (x) => {
        if (Number.isNaN(x)) return 0n;
        return x < lowest ? lowest : x > highest ? highest : BigInt(Math.trunc(x));
      });
    }
  });

  test(`${type} extends from words by their sign, and wraps to them`, () => {
    for (const short of ['i32', 'u32'] as const) {
      expectMap('convert', [short, type], [[0], [-1], [2 ** 31], [2 ** 31 - 1]], BigInt);
      expectMap('convert', [type, short], singles, (x) => Number(wrap(short, x)));
    }
  });
}

test('bit casts keep every bit of an f64, even of a NaN', () => {
  const bits = BigInt64Array.of(0x7ff0_0000_0000_0001n, -1n, 1n, -(2n ** 63n), 0x4009_21fb_5444_2d18n);
  const arrays = { bits, doubles: new Float64Array(5), back: new BigInt64Array(5) };
  const casts = sample({}, arrays, (b, { bits, doubles, back }) => {
    b.range(i32(0), 5, 1, [], (n) => {
      b.store(doubles, n, b.bitcast(b.load(bits, n), 'f64'));
      b.store(back, n, b.bitcast(b.load(doubles, n), 'i64'));
    });
  });
  expectOnDevices(casts, { doubles: new Float64Array(bits.buffer), back: bits }, { devices });
});
