import { LanewiseError } from '../../../core/errors.js';
import type { Literal, Value } from '../../ir/program.js';
import { bitsOf, type ElementType, isFloat, isSigned, isVector, type ScalarType } from '../../ir/types.js';

export function noForm(what: string): LanewiseError {
  return new LanewiseError(
    'COMPILE_ERROR',
    `HIP has no form for ${what}, which lowering has to remove first.`,
  );
}

export function typeOf({ type }: Value): ScalarType {
  if (isVector(type)) throw noForm(`${type} values`);
  return type;
}

/** Variables hold every integer as unsigned, because only those wrap around in C++. */
export const heldAs = (type: ScalarType): ScalarType => type.replace('i', 'u') as ScalarType;

/** A variable or literal as its type in the IR, for the operations in which the sign matters. */
export const withSign = (type: ScalarType | ElementType, operand: string): string =>
  isSigned(type) ? `(${type})${operand}` : operand;

/** The name of a math builtin for a float type, such as `__builtin_sqrtf`. */
export const mathBuiltin = (name: string, type: ScalarType): string =>
  `__builtin_${name}${type === 'f32' ? 'f' : ''}`;

function magnitude(type: ScalarType, size: number): string {
  if (Number.isNaN(size)) return `${mathBuiltin('nan', type)}("")`;
  if (size === Infinity) return `${mathBuiltin('inf', type)}()`;
  // JavaScript prints enough digits to name the double, and so the float that it equals.
  const digits = String(size);
  return `${/[.e]/.test(digits) ? digits : `${digits}.0`}${type === 'f32' ? 'f' : ''}`;
}

/** A constant of the type `heldAs(type)`, which binds as tightly as a name. */
export function literal(type: ScalarType, value: Literal): string {
  if (type === 'bool') return String(value);
  const text = isFloat(type)
    ? `${Number(value) < 0 || Object.is(value, -0) ? '-' : ''}${magnitude(type, Math.abs(Number(value)))}`
    : `${value}${bitsOf(type) === 64 ? 'ull' : 'u'}`;
  return text.startsWith('-') ? `(${text})` : text;
}
