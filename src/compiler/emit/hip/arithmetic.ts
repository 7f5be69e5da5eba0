import type { PureOp } from '../../ir/ops.js';
import type { PureInstruction } from '../../ir/program.js';
import { isFloat, isSigned, type ScalarType } from '../../ir/types.js';
import { heldAs, mathBuiltin, noForm, typeOf, withSign } from './operands.js';
import type { Source } from './source.js';

type Spellings = Partial<Record<PureOp, string>>;

const SIGNLESS_OPERATORS: Spellings = {
  add: '+',
  sub: '-',
  mul: '*',
  and: '&',
  or: '|',
  xor: '^',
  shl: '<<',
  eq: '==',
  ne: '!=',
};
/** Lowering has kept divisors and shift counts away from what C++ leaves undefined. */
const SIGNED_OPERATORS: Spellings = { div: '/', rem: '%', shr: '>>', lt: '<', le: '<=' };
const MATH_BUILTINS: Spellings = {
  abs: 'fabs',
  sqrt: 'sqrt',
  floor: 'floor',
  ceil: 'ceil',
  trunc: 'trunc',
  roundEven: 'rint',
  mulAdd: 'fma',
};

/** RDNA 3 replaced the signed instruction with one that is told the sign of each operand. */
const SIGNED_DOT = `__attribute__((device, always_inline)) static inline i32 signed_dot(i32 a, i32 b, i32 sum) {
#if __has_builtin(__builtin_amdgcn_sudot4)
  return __builtin_amdgcn_sudot4(true, a, true, b, sum, false);
#else
  return __builtin_amdgcn_sdot4(a, b, sum, false);
#endif
}`;

/** The last argument of each builtin turns saturation off. */
function dot(out: Source, type: ScalarType, operands: readonly string[]): string {
  if (!isSigned(type)) return `__builtin_amdgcn_udot4(${operands.join(', ')}, false)`;
  out.declarations.add(SIGNED_DOT);
  return `signed_dot(${operands.join(', ')})`;
}

/**
 * The empty `asm` hides where the float came from. LLVM would otherwise do that operation in f16, where a
 * product loses the sign of its zero and a quotient is approximate.
 */
function toHalf(out: Source, operand: string): string {
  const opaque = out.variable('f32', operand);
  out.line(`asm("" : "+v"(${opaque}));`);
  return `__builtin_bit_cast(u16, (_Float16)${opaque})`;
}

function expressionOf(out: Source, { op, args, results }: PureInstruction): string {
  const [type, result] = [typeOf(args[0]), typeOf(results[0])];
  const operands = args.map(out.operand);
  const [a, b, c] = operands;
  const [signedA, signedB] = operands.map((operand) => withSign(type, operand));
  const builtin = isFloat(type) && MATH_BUILTINS[op];
  if (builtin) return `${mathBuiltin(builtin, type)}(${operands.join(', ')})`;
  if (op in SIGNLESS_OPERATORS) return `${a} ${SIGNLESS_OPERATORS[op]} ${b}`;
  if (op in SIGNED_OPERATORS) return `${signedA} ${SIGNED_OPERATORS[op]} ${op === 'shr' ? b : signedB}`;
  switch (op) {
    case 'neg':
      return `-${a}`;
    case 'not':
      return `${type === 'bool' ? '!' : '~'}${a}`;
    case 'abs':
      return isSigned(type) ? `${signedA} < 0 ? -${a} : ${a}` : a;
    case 'min':
    case 'max':
      if (isFloat(type)) throw noForm(`${op} on ${type}`);
      return `${signedA} ${op === 'min' ? '<' : '>'} ${signedB} ? ${a} : ${b}`;
    case 'popcount':
      return `__builtin_popcount(${a})`;
    case 'clz':
      return `${a} == 0u ? 32 : __builtin_clz(${a})`;
    case 'select':
      return `${a} ? ${b} : ${c}`;
    case 'convert':
      return `(${result})${signedA}`;
    case 'bitcast':
      return isFloat(type) || isFloat(result) ? `__builtin_bit_cast(${heldAs(result)}, ${a})` : a;
    case 'halfToFloat':
      return `__builtin_bit_cast(_Float16, (u16)${a})`;
    case 'floatToHalf':
      return toHalf(out, a);
    case 'dot4':
      return dot(out, type, operands);
    default:
      throw noForm(op);
  }
}

/** Prints a pure operation that has operands, and gives its variable. */
export function emitArithmetic(out: Source, instruction: PureInstruction): string {
  return out.compute(typeOf(instruction.results[0]), expressionOf(out, instruction));
}
