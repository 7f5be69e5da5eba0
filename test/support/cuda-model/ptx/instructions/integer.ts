import type { Decoders, Form } from '../form.js';
import { compute, computeAlike, eachLane, type Operation, read, type Scalar } from '../lane-loop.js';
import { JUNK } from '../memory.js';
import { INTEGERS, isSigned, type PtxType, SIGNED, TYPE_BITS } from '../types.js';
import type { Run } from '../warp.js';

const isLong = (type: PtxType): boolean => TYPE_BITS[type] === 64;

/** An instruction whose operands and result have one type. Numbers and bigints may get separate code. */
function alike(count: number, short: Operation, long = short, types = INTEGERS) {
  return (form: Form): Run => {
    const type = form.type(types);
    return computeAlike(form, type, count, isLong(type) ? long : short);
  };
}

/** A 64-bit product and sum, word by word, as every address takes one and bigints are slow. */
function multiplyWide(form: Form, type: PtxType, result: PtxType, addends: 0 | 1): Run {
  const [to, a, b, c = { kind: 'integer', value: 0n } as const] = form.operands(3 + addends);
  const target = form.target(to, result);
  const factors = [a, b].map((operand) => ({ slot: form.source(operand, type), type }));
  const addend = form.source(c, result);
  // A double holds the product to within 2 ** 11, so the rounded high word is exact.
  return eachLane(
    form,
    (names) => `const a = ${read(factors[0], names)}, b = ${read(factors[1], names)};
      const low = Math.imul(a, b) >>> 0, sum = low + (${names.word(addend)} >>> 0);
      const high = Math.round((a * b - low) / 2 ** 32) + Number(sum >= 2 ** 32);
      ${names.word(target, 1)} = high + ${names.word(addend, 1)} | 0;
      ${names.word(target)} = sum | 0;`,
  );
}

/** `mul`, and with a third operand `mad`. */
function multiply(form: Form, addends: 0 | 1): Run {
  const part = form.need('lo', 'hi', 'wide');
  const type = form.type(part === 'wide' ? INTEGERS.filter((type) => !isLong(type)) : INTEGERS);
  const bits = TYPE_BITS[type];
  const result = part === 'wide' ? (`${type[0]}${2 * bits}` as PtxType) : type;
  const types = [result, type, type, result].slice(0, 3 + addends);
  if (!isLong(result) && part !== 'hi') return compute(form, types, `Math.imul(a, b) + ${addends ? 'c' : 0}`);
  if (part === 'wide') return multiplyWide(form, type, result, addends);
  const shift = BigInt(part === 'hi' ? bits : 0);
  return compute(form, types, (a: Scalar, b: Scalar, c: Scalar = 0) => {
    const sum = ((BigInt(a) * BigInt(b)) >> shift) + BigInt(c);
    return isLong(result) ? sum : Number(sum);
  });
}

function dotBytes(form: Form): Run {
  form.requires(61, 50);
  const [left, right] = [form.type(['s32', 'u32']), form.type(['s32', 'u32'])];
  const sum = left === 'u32' && right === 'u32' ? 'u32' : 's32';
  const [leftMask, rightMask] = [left, right].map((type) => (isSigned(type) ? -1 : 255));
  return compute(form, [sum, left, right, sum], (a: number, b: number, c: number) => {
    let total = c;
    for (let shift = 0; shift < 32; shift += 8) {
      total += (((a << shift) >> 24) & leftMask) * (((b << shift) >> 24) & rightMask);
    }
    return total;
  });
}

export const INTEGER_DECODERS: Decoders = {
  add: alike(2, 'a + b'),
  sub: alike(2, 'a - b'),
  mul: (form) => multiply(form, 0),
  mad: (form) => multiply(form, 1),
  // The ISA leaves the result of dividing by zero to the machine.
  div: alike(
    2,
    (a: number, b: number) => (b ? a / b : JUNK),
    (a: bigint, b: bigint) => (b ? a / b : BigInt(JUNK)),
  ),
  rem: alike(
    2,
    (a: number, b: number) => (b ? a % b : JUNK),
    (a: bigint, b: bigint) => (b ? a % b : BigInt(JUNK)),
  ),
  neg: alike(1, '0 - a', '-a', SIGNED),
  abs: alike(1, 'Math.abs(a)', 'a < 0n ? -a : a', SIGNED),
  min: alike(2, 'a < b ? a : b'),
  max: alike(2, 'a > b ? a : b'),
  dp4a: dotBytes,
};
