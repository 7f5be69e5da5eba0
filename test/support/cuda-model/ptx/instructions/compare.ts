import type { Decoders, Form } from '../form.js';
import { compute, laneLoop } from '../lane-loop.js';
import { SMALLEST_NORMAL_F32 } from '../rounding.js';
import { FLOATS, isFloat, isSigned, isUntyped, type PtxType, REGISTER_TYPES } from '../types.js';
import type { Run } from '../warp.js';

/** Expressions in `a` and `b`. */
type Comparisons = Record<string, string>;

const EQUALITY: Comparisons = { eq: 'a === b', ne: 'a !== b' };
const ORDER: Comparisons = { ...EQUALITY, lt: 'a < b', le: 'a <= b', gt: 'a > b', ge: 'a >= b' };
const UNSIGNED_ORDER: Comparisons = { ...ORDER, lo: ORDER.lt, ls: ORDER.le, hi: ORDER.gt, hs: ORDER.ge };

/** With a NaN, every plain comparison is false, `ne` too, and every one that ends in `u` is true. */
const FLOAT_ORDER: Comparisons = {
  ...ORDER,
  ne: 'a < b || a > b',
  equ: '!(a < b || a > b)',
  neu: 'a !== b',
  ltu: '!(a >= b)',
  leu: '!(a > b)',
  gtu: '!(a <= b)',
  geu: '!(a < b)',
  num: 'a <= b || a > b',
  nan: '!(a <= b || a > b)',
};

const COMBINATIONS = { and: '&', or: '|', xor: '^' };

function comparison(form: Form, type: PtxType): string {
  const integerOrder = isSigned(type) ? ORDER : UNSIGNED_ORDER;
  const choices = isFloat(type) ? FLOAT_ORDER : isUntyped(type) ? EQUALITY : integerOrder;
  const compare = choices[form.need(...Object.keys(choices))];
  if (type !== 'f32' || !form.take('ftz')) return compare;
  return compare.replace(/[ab]/g, `(Math.abs($&) < ${SMALLEST_NORMAL_F32} ? 0 : $&)`);
}

function setPredicate(form: Form): Run {
  const type = form.type(REGISTER_TYPES);
  const compare = comparison(form, type);
  const combination = form.take('and', 'or', 'xor');
  if (!combination) return compute(form, ['pred', type, type], compare);
  const [result, left, right, other] = form.operands(4);
  const { slot, negated } = form.condition(other);
  return laneLoop(
    form,
    { slot: form.target(result, 'pred'), type: 'pred' },
    [
      { slot: form.source(left, type), type },
      { slot: form.source(right, type), type },
      { slot, type: 'pred' },
    ],
    `(${compare}) ${COMBINATIONS[combination]} (c ^ ${Number(negated)})`,
  );
}

function set(form: Form): Run {
  const [result, type] = [form.type(['u32', 's32', 'f32']), form.type(REGISTER_TYPES)];
  const [compare, truth] = [comparison(form, type), result === 'f32' ? 1 : -1];
  return compute(form, [result, type, type], `${compare} ? ${truth} : 0`);
}

const PROPERTIES: Record<string, (value: number) => boolean> = {
  finite: Number.isFinite,
  infinite: (value) => Math.abs(value) === Infinity,
  number: (value) => !Number.isNaN(value),
  notanumber: Number.isNaN,
};

export const COMPARE_DECODERS: Decoders = {
  setp: setPredicate,
  set,
  testp: (form) =>
    compute(form, ['pred', form.type(FLOATS)], PROPERTIES[form.need(...Object.keys(PROPERTIES))]),
};
