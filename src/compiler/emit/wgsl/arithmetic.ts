import type { PureOp } from '../../ir/ops.js';
import type { Literal, PureInstruction, Value } from '../../ir/program.js';
import type { Helpers } from './helpers.js';
import { notLowered } from './not-lowered.js';

export type WgslType = 'bool' | 'i32' | 'u32' | 'f32';

const OPERATORS: Partial<Record<PureOp, string>> = {
  add: '+',
  sub: '-',
  mul: '*',
  div: '/',
  rem: '%',
  and: '&',
  or: '|',
  xor: '^',
  shl: '<<',
  shr: '>>',
  eq: '==',
  ne: '!=',
  lt: '<',
  le: '<=',
};

const FUNCTIONS: Partial<Record<PureOp, string>> = {
  abs: 'abs',
  min: 'min',
  max: 'max',
  sqrt: 'sqrt',
  floor: 'floor',
  ceil: 'ceil',
  trunc: 'trunc',
  roundEven: 'round',
  mulAdd: 'fma',
  popcount: 'countOneBits',
  clz: 'countLeadingZeros',
};

const SMALLEST_NORMAL = 2 ** -126;

export function typeOf({ type }: Value): WgslType {
  if (type === 'bool' || type === 'i32' || type === 'u32' || type === 'f32') return type;
  throw notLowered(`${type} values`);
}

export function toBits(type: WgslType, value: string): string {
  if (type === 'u32') return value;
  return type === 'f32' ? `bitcast<u32>(${value})` : `u32(${value})`;
}

export function ofBits(type: WgslType, bits: string): string {
  if (type === 'u32') return bits;
  return type === 'f32' ? `bitcast<f32>(${bits})` : `${type}(${bits})`;
}

/** WGSL has no literal for NaN or infinity, and a driver may simplify away a zero that it can see. */
export function literal(helpers: Helpers, type: WgslType, value: Literal): string {
  if (type === 'bool') return String(value);
  if (type === 'u32') return `${value}u`;
  const number = value as number;
  if (type === 'i32') return number < 0 ? `i32(${number})` : `${number}i`;
  if (Number.isFinite(number) && Math.abs(number) >= SMALLEST_NORMAL) return `f32(${number.toExponential()})`;
  const [bits] = new Uint32Array(Float32Array.of(number).buffer);
  return helpers.call('fromBits', `0x${bits.toString(16)}u`);
}

function compareFloats(helpers: Helpers, { op, args }: PureInstruction, operands: readonly string[]): string {
  const ordered = operands
    .filter((_, n) => args[n].constant === undefined || Number.isNaN(args[n].constant))
    .map((operand) => helpers.call('isNumber', operand));
  const test = `(${operands.join(` ${OPERATORS[op === 'ne' ? 'eq' : op]} `)})`;
  const holds = [...new Set(ordered), test].join(' & ');
  return op === 'ne' ? `!(${holds})` : holds;
}

/** The float operations that need more than their WGSL name. */
function floatOperation(
  helpers: Helpers,
  step: PureInstruction,
  [a, b]: readonly string[],
): string | undefined {
  const { op, args } = step;
  const opaque = (value: string): string => helpers.call('opaque', value);
  switch (op) {
    case 'add':
    case 'mul':
    case 'sub':
    case 'div': {
      // A driver would take x - x for 0, and multiply by a constant divisor's rounded reciprocal.
      const hidden = (op === 'div' && args[1].constant !== undefined) || (op !== 'mul' && a === b);
      return opaque(`${a} ${OPERATORS[op]} ${hidden ? opaque(b) : b}`);
    }
    case 'sqrt':
      return opaque(`sqrt(${a})`);
    case 'neg':
      return ofBits('f32', `${toBits('f32', a)} ^ 0x80000000u`);
    case 'eq':
    case 'ne':
    case 'lt':
    case 'le':
      return compareFloats(helpers, step, [a, b]);
    default:
      return undefined;
  }
}

/** Prints a scalar operation, of whose operands at least one is not a constant expression of WGSL's. */
export function arithmetic(helpers: Helpers, step: PureInstruction, operands: readonly string[]): string {
  const { op, args, results } = step;
  const [from, to] = [typeOf(args[0]), typeOf(results[0])];
  const [a, b, c] = operands;
  const special = from === 'f32' ? floatOperation(helpers, step, operands) : undefined;
  if (special) return special;
  switch (op) {
    case 'neg':
      return `${to}(0) - ${a}`;
    case 'not':
      return `${from === 'bool' ? '!' : '~'}${a}`;
    case 'xor':
      return `${a} ${from === 'bool' ? '!=' : '^'} ${b}`;
    case 'shl':
    case 'shr':
      // Only a count that is not constant is taken modulo 32.
      return `${a} ${OPERATORS[op]} ${args[1].constant === undefined ? `u32(${b})` : `${Number(args[1].constant) & 31}u`}`;
    case 'select':
      return `select(${c}, ${b}, ${a})`;
    case 'convert':
      return to === 'f32' ? helpers.call('opaque', `f32(${a})`) : `${to}(${a})`;
    case 'bitcast':
      return `bitcast<${to}>(${a})`;
    case 'halfToFloat':
      return helpers.call('opaque', helpers.call(op, toBits(from, a)));
    case 'floatToHalf':
      return helpers.call(op, a);
    case 'dot4':
      return `dot4${from === 'i32' ? 'I' : 'U'}8Packed(${toBits(from, a)}, ${toBits(from, b)}) + ${c}`;
    default: {
      if (OPERATORS[op]) return `${a} ${OPERATORS[op]} ${b}`;
      if (!FUNCTIONS[op]) throw notLowered(`${op} on ${from}`);
      const call = `${FUNCTIONS[op]}(${operands.join(', ')})`;
      return from === to ? call : `${to}(${call})`;
    }
  }
}
