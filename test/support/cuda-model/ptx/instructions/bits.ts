import type { Decoders, Form } from '../form.js';
import { compute, computeAlike, type Scalar } from '../lane-loop.js';
import { INTEGERS, isSigned, type PtxType, TYPE_BITS, UNTYPED } from '../types.js';
import { countBits, type Run } from '../warp.js';

const WORDS: readonly PtxType[] = ['b32', 'b64'];
const WORD_INTEGERS: readonly PtxType[] = ['u32', 's32', 'u64', 's64'];

const asType = (type: PtxType, value: bigint): Scalar =>
  TYPE_BITS[type] === 64 ? value : Number(BigInt.asIntN(32, value));
const bitLength = (value: Scalar): number =>
  typeof value === 'number' ? 32 - Math.clz32(value) : value ? value.toString(2).length : 0;

/** JavaScript's bitwise operators take bigints as they take numbers. */
function logic(count: number, operation: string) {
  return (form: Form): Run => computeAlike(form, form.type(['pred', ...UNTYPED]), count, operation);
}

/** Counts above the width act as the width. They do not wrap. */
function shift(form: Form): Run {
  const left = form.name === 'shl';
  const type = form.type(left ? UNTYPED : [...UNTYPED, ...INTEGERS]);
  const types: PtxType[] = [type, type, 'u32'];
  if (TYPE_BITS[type] === 64) {
    return compute(
      form,
      types,
      (a: bigint, count: number) => a >> BigInt(Math.min(count, 64) * (left ? -1 : 1)),
    );
  }
  if (left) return compute(form, types, 'b < 32 ? a << b : 0');
  if (isSigned(type)) return compute(form, types, 'a >> Math.min(b, 31)');
  return compute(form, types, 'b < 32 ? a >>> b : 0');
}

function funnelShift(form: Form): Run {
  const [left, clamp] = [form.need('l', 'r') === 'l', form.need('clamp', 'wrap') === 'clamp'];
  return computeAlike(form, form.type(['b32']), 3, (low: number, high: number, count: number) => {
    const by = clamp ? Math.min(count, 32) : count & 31;
    return asType('b32', ((BigInt(high) << 32n) | BigInt(low)) >> BigInt(left ? 32 - by : by));
  });
}

function extractField(form: Form): Run {
  const type = form.type(WORD_INTEGERS);
  const extend = isSigned(type) ? BigInt.asIntN : BigInt.asUintN;
  return compute(form, [type, type, 'u32', 'u32'], (a: Scalar, start: number, length: number) =>
    asType(type, extend(length & 255, BigInt(a) >> BigInt(start & 255))),
  );
}

function insertField(form: Form): Run {
  const type = form.type(WORDS);
  return compute(
    form,
    [type, type, type, 'u32', 'u32'],
    (a: Scalar, b: Scalar, start: number, length: number) => {
      const field = BigInt.asUintN(length & 255, -1n) << BigInt(start & 255);
      return asType(type, (BigInt(b) & ~field) | ((BigInt(a) << BigInt(start & 255)) & field));
    },
  );
}

function findTopBit(form: Form): Run {
  const asShift = form.take('shiftamt');
  const type = form.type(WORD_INTEGERS);
  return compute(form, ['u32', type], (a: Scalar) => {
    const length = bitLength(a < 0 ? ~a : a);
    return asShift && length ? TYPE_BITS[type] - length : length - 1;
  });
}

function permuteBytes(low: number, high: number, selectors: number): number {
  let result = 0;
  for (let n = 0; n < 4; n++) {
    const selector = selectors >> (4 * n);
    const byte = ((selector & 4 ? high : low) << (24 - 8 * (selector & 3))) >> (selector & 8 ? 31 : 24);
    result |= (byte & 255) << (8 * n);
  }
  return result;
}

function lookUpLogic(a: number, b: number, c: number, table: number): number {
  let result = 0;
  for (let row = 0; row < 8; row++) {
    if ((table >> row) & 1) result |= (row & 4 ? a : ~a) & (row & 2 ? b : ~b) & (row & 1 ? c : ~c);
  }
  return result;
}

export const BIT_DECODERS: Decoders = {
  and: logic(2, 'a & b'),
  or: logic(2, 'a | b'),
  xor: logic(2, 'a ^ b'),
  not: logic(1, '~a'),
  shl: shift,
  shr: shift,
  shf: funnelShift,
  bfe: extractField,
  bfi: insertField,
  bfind: findTopBit,
  prmt: (form) => computeAlike(form, form.type(['b32']), 3, permuteBytes),
  lop3: (form) => computeAlike(form, form.type(['b32']), 4, lookUpLogic),
  popc: (form) =>
    compute(form, ['u32', form.type(WORDS)], (a: Scalar) =>
      typeof a === 'number' ? countBits(a) : countBits(Number(a >> 32n)) + countBits(Number(a & 0xffffffffn)),
    ),
  clz: (form) => {
    const type = form.type(WORDS);
    return compute(form, ['u32', type], (a: Scalar) => TYPE_BITS[type] - bitLength(a));
  },
  brev: (form) => {
    const type = form.type(WORDS);
    return computeAlike(form, type, 1, (a: Scalar) =>
      asType(type, BigInt(`0b${[...a.toString(2).padStart(TYPE_BITS[type], '0')].reverse().join('')}`)),
    );
  },
};
