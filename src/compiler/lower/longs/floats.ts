import type { Builder } from '../../ir/builder.js';
import type { Value } from '../../ir/program.js';
import type { Type } from '../../ir/types.js';
import { i32 } from '../../ir/values.js';
import { WORD_BITS } from '../packing.js';
import {
  asBit,
  choose,
  isNegative,
  magnitude,
  negateIf,
  type Pair,
  pairOf,
  shiftLeft,
  ZERO,
} from './pairs.js';

const WORD_RANGE = 2 ** WORD_BITS;
const F32_BIAS = 127;
const F32_FRACTION_BITS = 23;

/** It rounds once: an f64 holds each word exactly, and an f32 is made from the top 32 bits and a sticky one. */
export function pairToFloat(b: Builder, x: Pair, signed: boolean, type: Type): Value {
  if (type === 'f64') {
    const high = b.convert(signed ? b.bitcast(x[1], 'i32') : x[1], type);
    return b.add(b.mul(high, WORD_RANGE), b.convert(x[0], type));
  }
  const size = magnitude(b, x, signed);
  const spare = b.pure('clz', [size[1]]);
  const [dropped, top] = shiftLeft(b, size, spare);
  const scale = b.bitcast(b.shl(b.sub(i32(F32_BIAS + WORD_BITS), spare), F32_FRACTION_BITS), type);
  const float = b.mul(b.convert(b.or(top, asBit(b, b.ne(dropped, 0))), type), scale);
  return signed ? b.select(isNegative(b, x), b.pure('neg', [float]), float) : float;
}

/** Taking the high word away is exact, and the 32-bit conversions turn NaN into 0. */
export function floatToPair(b: Builder, x: Value, signed: boolean): Pair {
  const size = b.pure('abs', [x]);
  const high = b.pure('floor', [b.mul(size, 1 / WORD_RANGE)]);
  const fitting: Pair = [b.convert(b.sub(size, b.mul(high, WORD_RANGE)), 'u32'), b.convert(high, 'u32')];
  const negative = b.lt(x, 0);
  const end = 2n ** (signed ? 63n : 64n);
  const overflows = b.le(b.literal(x.type, Number(end)), size);
  if (!signed) return choose(b, negative, ZERO, choose(b, overflows, pairOf(end - 1n), fitting));
  const limit = choose(b, negative, pairOf(-end), pairOf(end - 1n));
  return choose(b, overflows, limit, negateIf(b, negative, fitting));
}
