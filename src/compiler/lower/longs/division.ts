import type { Builder } from '../../ir/builder.js';
import type { Value } from '../../ir/program.js';
import { i32 } from '../../ir/values.js';
import { WORD_BITS } from '../packing.js';
import {
  asBit,
  choose,
  compare,
  equals,
  HALF_BITS,
  halvesOf,
  isNegative,
  magnitude,
  multiply,
  negateIf,
  type Pair,
  shiftLeft,
  shiftRight,
  subtract,
  word,
  ZERO,
} from './pairs.js';

/**
 * One 16-bit digit of a long division, by a divisor whose top bit is set and which is above `rest`.
 * Dividing by the divisor's first digit alone gives at most 2 too many.
 */
function divideDigit(b: Builder, rest: Value, next: Value, divisor: Value): [digit: Value, rest: Value] {
  const [second, first] = halvesOf(b, divisor);
  const guess = b.div(rest, first);
  const owed = b.mul(guess, second);
  const left = b.or(b.shl(b.sub(rest, b.mul(guess, first)), HALF_BITS), next);
  const excess = b.select(b.lt(divisor, b.sub(owed, left)), word(2), word(1));
  const digit = b.sub(guess, b.select(b.lt(left, owed), excess, word(0)));
  return [digit, b.sub(b.or(b.shl(rest, HALF_BITS), next), b.mul(digit, divisor))];
}

/** The quotient is one word, because the divisor is above the dividend's high word. */
function divideToWord(b: Builder, dividend: Pair, divisor: Value): Value {
  const spare = b.pure('clz', [divisor]);
  const scaled = b.shl(divisor, spare);
  const [low, high] = shiftLeft(b, dividend, spare);
  const [last, third] = halvesOf(b, low);
  const [upper, rest] = divideDigit(b, high, third, scaled);
  return b.or(b.shl(upper, HALF_BITS), divideDigit(b, rest, last, scaled)[0]);
}

/**
 * A divisor of one word takes one step for each word of the quotient. A longer one is cut to its top
 * 32 bits, which gives the quotient or one more. Both share one `divideToWord`, and nothing branches.
 */
function divideUnsigned(b: Builder, x: Pair, y: Pair): Pair {
  const isShort = b.eq(y[1], 0);
  const upper = b.div(x[1], y[0]);
  const spare = b.pure('clz', [y[1]]);
  const lower = divideToWord(
    b,
    choose(b, isShort, [x[0], b.sub(x[1], b.mul(upper, y[0]))], shiftRight(b, x, i32(1), false)),
    shiftLeft(b, y, spare)[1],
  );
  const guess = b.shr(lower, b.sub(i32(WORD_BITS - 1), spare));
  const atMost = b.sub(guess, asBit(b, b.ne(guess, 0)));
  const left = subtract(b, x, multiply(b, [atMost, word(0)], y));
  const exact = b.add(atMost, asBit(b, compare(b, 'le', y, left, false)));
  return choose(b, isShort, [lower, upper], [exact, word(0)]);
}

export function divide(b: Builder, op: 'div' | 'rem', x: Pair, y: Pair, signed: boolean): Pair {
  const size = divideUnsigned(b, magnitude(b, x, signed), magnitude(b, y, signed));
  const quotient = signed ? negateIf(b, b.xor(isNegative(b, x), isNegative(b, y)), size) : size;
  const result = op === 'div' ? quotient : subtract(b, x, multiply(b, quotient, y));
  return choose(b, equals(b, y, ZERO), ZERO, result);
}
