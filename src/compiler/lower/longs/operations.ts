import type { Builder } from '../../ir/builder.js';
import type { PureOp } from '../../ir/ops.js';
import type { PureInstruction, Value } from '../../ir/program.js';
import { isFloat, isLong, isSigned, type Type } from '../../ir/types.js';
import { divide } from './division.js';
import { floatToPair, pairToFloat } from './floats.js';
import {
  add,
  choose,
  compare,
  equals,
  extensionOf,
  magnitude,
  multiply,
  type Pair,
  shiftLeft,
  shiftRight,
  subtract,
  ZERO,
} from './pairs.js';

/** One instruction to spell out. `x` and `y` are its 64-bit operands, and `other` is the one that is not. */
interface Site {
  readonly b: Builder;
  readonly op: PureOp;
  readonly x: Pair;
  readonly y: Pair;
  readonly other: Value;
  /** Whether the first operand is. */
  readonly signed: boolean;
  /** The result's. */
  readonly type: Type;
  readonly immediates: readonly number[];
}

type Expansion = (site: Site) => Pair | Value;

const bitwise: Expansion = ({ b, op, x, y }) => [b.binary(op, x[0], y[0]), b.binary(op, x[1], y[1])];

const convert: Expansion = ({ b, x, other, signed, type }) => {
  if (!x) {
    if (isFloat(other.type)) return floatToPair(b, other, isSigned(type));
    return [b.bitcast(other, 'u32'), extensionOf(b, other)];
  }
  if (isLong(type)) return x;
  return isFloat(type) ? pairToFloat(b, x, signed, type) : b.bitcast(x[0], type);
};

const bitcast: Expansion = ({ b, x, other, type }) => {
  if (!x) return [b.pure('lowWord', [other]), b.pure('highWord', [other])];
  return isLong(type) ? x : b.pure('joinWords', x);
};

const EXPANSIONS: Partial<Record<PureOp, Expansion>> = {
  param: ({ b, immediates: [offset] }) => [b.param('u32', offset), b.param('u32', offset + 4)],
  add: ({ b, x, y }) => add(b, x, y),
  sub: ({ b, x, y }) => subtract(b, x, y),
  mul: ({ b, x, y }) => multiply(b, x, y),
  neg: ({ b, x }) => subtract(b, ZERO, x),
  abs: ({ b, x, signed }) => magnitude(b, x, signed),
  div: ({ b, x, y, signed }) => divide(b, 'div', x, y, signed),
  rem: ({ b, x, y, signed }) => divide(b, 'rem', x, y, signed),
  min: ({ b, x, y, signed }) => choose(b, compare(b, 'lt', x, y, signed), x, y),
  max: ({ b, x, y, signed }) => choose(b, compare(b, 'lt', x, y, signed), y, x),
  and: bitwise,
  or: bitwise,
  xor: bitwise,
  not: ({ b, x }) => [b.not(x[0]), b.not(x[1])],
  shl: ({ b, x, other }) => shiftLeft(b, x, other),
  shr: ({ b, x, other, signed }) => shiftRight(b, x, other, signed),
  eq: ({ b, x, y }) => equals(b, x, y),
  ne: ({ b, x, y }) => b.not(equals(b, x, y)),
  lt: ({ b, x, y, signed }) => compare(b, 'lt', x, y, signed),
  le: ({ b, x, y, signed }) => compare(b, 'le', x, y, signed),
  select: ({ b, x, y, other }) => choose(b, other, x, y),
  convert,
  bitcast,
};

/** Builds a pure instruction that takes or gives a 64-bit integer from 32-bit ones. */
export function expandLongOp(
  b: Builder,
  { op, args, results: [{ type }], immediates }: PureInstruction,
  [x, y]: readonly Pair[],
  [other]: readonly Value[],
): Pair | Value {
  const signed = isSigned(args[0]?.type ?? type);
  return (EXPANSIONS[op] as Expansion)({ b, op, x, y, other, signed, type, immediates });
}
