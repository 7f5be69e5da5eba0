import type { Builder } from '../../ir/builder.js';
import type { Value } from '../../ir/program.js';
import { constant, i32 } from '../../ir/values.js';
import { WORD_BITS } from '../packing.js';

/** The bits of a 64-bit integer, signed or not, as two u32s. */
export type Pair = readonly [low: Value, high: Value];

export const HALF_BITS = WORD_BITS / 2;

export const word = (literal: number | bigint): Value => constant('u32', literal);
export const pairOf = (literal: bigint): Pair => [word(literal), word(literal >> BigInt(WORD_BITS))];
export const ZERO: Pair = pairOf(0n);

export const asBit = (b: Builder, flag: Value): Value => b.select(flag, word(1), word(0));
export const halvesOf = (b: Builder, x: Value): Pair => [b.and(x, 0xffff), b.shr(x, HALF_BITS)];
export const isNegative = (b: Builder, [, high]: Pair): Value => b.lt(b.bitcast(high, 'i32'), 0);

export function choose(b: Builder, condition: Value, x: Pair, y: Pair): Pair {
  return [b.select(condition, x[0], y[0]), b.select(condition, x[1], y[1])];
}

export function add(b: Builder, x: Pair, y: Pair): Pair {
  const low = b.add(x[0], y[0]);
  return [low, b.add(b.add(x[1], y[1]), asBit(b, b.lt(low, y[0])))];
}

export function subtract(b: Builder, x: Pair, y: Pair): Pair {
  return [b.sub(x[0], y[0]), b.sub(b.sub(x[1], y[1]), asBit(b, b.lt(x[0], y[0])))];
}

export function negateIf(b: Builder, condition: Value, x: Pair): Pair {
  return choose(b, condition, subtract(b, ZERO, x), x);
}

/** As an unsigned number, which holds that of the lowest integer too. */
export function magnitude(b: Builder, x: Pair, signed: boolean): Pair {
  return signed ? negateIf(b, isNegative(b, x), x) : x;
}

/** The high word of a product, from 16-bit digits. No sum of a digit product and a digit overflows. */
function multiplyHigh(b: Builder, x: Value, y: Value): Value {
  const [x0, x1] = halvesOf(b, x);
  const [y0, y1] = halvesOf(b, y);
  const [middle, carry] = halvesOf(b, b.add(b.mul(x1, y0), b.shr(b.mul(x0, y0), HALF_BITS)));
  return b.add(b.add(b.mul(x1, y1), carry), b.shr(b.add(b.mul(x0, y1), middle), HALF_BITS));
}

export function multiply(b: Builder, x: Pair, y: Pair): Pair {
  const crossed = b.add(b.mul(x[0], y[1]), b.mul(x[1], y[0]));
  return [b.mul(x[0], y[0]), b.add(multiplyHigh(b, x[0], y[0]), crossed)];
}

export function equals(b: Builder, x: Pair, y: Pair): Value {
  return b.and(b.eq(x[0], y[0]), b.eq(x[1], y[1]));
}

export function compare(b: Builder, op: 'lt' | 'le', x: Pair, y: Pair, signed: boolean): Value {
  const top = ([, high]: Pair): Value => (signed ? b.bitcast(high, 'i32') : high);
  return b.select(b.eq(x[1], y[1]), b.binary(op, x[0], y[0]), b.lt(top(x), top(y)));
}

const crossesWords = (b: Builder, count: Value): Value => b.ne(b.and(count, WORD_BITS), 0);

/** The bits that a shift moves into the other word. It takes two steps, since a shift by 32 is one by 0. */
function carried(b: Builder, op: 'shl' | 'shr', x: Value, count: Value): Value {
  if (count.constant === 0) return word(0);
  return b[op](b[op](x, 1), b.sub(i32(WORD_BITS - 1), count));
}

export function shiftLeft(b: Builder, [low, high]: Pair, count: Value): Pair {
  const within = b.and(count, WORD_BITS - 1);
  const moved = b.shl(low, within);
  const near: Pair = [moved, b.or(b.shl(high, within), carried(b, 'shr', low, within))];
  return choose(b, crossesWords(b, count), [word(0), moved], near);
}

export function shiftRight(b: Builder, [low, high]: Pair, count: Value, signed: boolean): Pair {
  const within = b.and(count, WORD_BITS - 1);
  const top = signed ? b.bitcast(high, 'i32') : high;
  const moved = b.bitcast(b.shr(top, within), 'u32');
  const near: Pair = [b.or(b.shr(low, within), carried(b, 'shl', high, within)), moved];
  return choose(b, crossesWords(b, count), [moved, extensionOf(b, top)], near);
}

/** The word above an i32 or a u32 that has been extended. */
export function extensionOf(b: Builder, x: Value): Value {
  return x.type === 'i32' ? b.bitcast(b.shr(x, WORD_BITS - 1), 'u32') : word(0);
}
