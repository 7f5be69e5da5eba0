import type { PureOp } from '../../ir/ops.js';
import { bitsOf, isFloat, isSigned, type ScalarType } from '../../ir/types.js';
import { Capability, Decoration, GLSLstd450, Op, PackedVectorFormat } from './enums.js';
import type { Id, Module } from './module.js';
import { notLowered } from './not-lowered.js';

type Family = 'signed' | 'unsigned' | 'float' | 'bool';
type Table = Partial<Record<PureOp, Partial<Record<Family, number>>>>;

const integer = (code: number): Partial<Record<Family, number>> => ({ signed: code, unsigned: code });

const CORE: Table = {
  add: { ...integer(Op.IAdd), float: Op.FAdd },
  sub: { ...integer(Op.ISub), float: Op.FSub },
  mul: { ...integer(Op.IMul), float: Op.FMul },
  neg: { ...integer(Op.SNegate), float: Op.FNegate },
  div: { signed: Op.SDiv, unsigned: Op.UDiv, float: Op.FDiv },
  rem: { unsigned: Op.UMod },
  and: { ...integer(Op.BitwiseAnd), bool: Op.LogicalAnd },
  or: { ...integer(Op.BitwiseOr), bool: Op.LogicalOr },
  xor: { ...integer(Op.BitwiseXor), bool: Op.LogicalNotEqual },
  not: { ...integer(Op.Not), bool: Op.LogicalNot },
  shl: integer(Op.ShiftLeftLogical),
  shr: { signed: Op.ShiftRightArithmetic, unsigned: Op.ShiftRightLogical },
  popcount: integer(Op.BitCount),
  eq: { ...integer(Op.IEqual), float: Op.FOrdEqual, bool: Op.LogicalEqual },
  ne: { ...integer(Op.INotEqual), float: Op.FUnordNotEqual, bool: Op.LogicalNotEqual },
  lt: { signed: Op.SLessThan, unsigned: Op.ULessThan, float: Op.FOrdLessThan },
  le: { signed: Op.SLessThanEqual, unsigned: Op.ULessThanEqual, float: Op.FOrdLessThanEqual },
  select: { bool: Op.Select },
};

const EXTENDED: Table = {
  abs: { signed: GLSLstd450.SAbs, float: GLSLstd450.FAbs },
  min: { signed: GLSLstd450.SMin, unsigned: GLSLstd450.UMin, float: GLSLstd450.FMin },
  max: { signed: GLSLstd450.SMax, unsigned: GLSLstd450.UMax, float: GLSLstd450.FMax },
  sqrt: { float: GLSLstd450.Sqrt },
  floor: { float: GLSLstd450.Floor },
  ceil: { float: GLSLstd450.Ceil },
  trunc: { float: GLSLstd450.Trunc },
  roundEven: { float: GLSLstd450.RoundEven },
  mulAdd: { float: GLSLstd450.Fma },
};

const HALF_NAN = 0x7e00;

function familyOf(type: ScalarType): Family {
  if (type === 'bool') return 'bool';
  if (isFloat(type)) return 'float';
  return isSigned(type) ? 'signed' : 'unsigned';
}

/** Forbids the driver to fuse or reorder the operation that gives `result`. */
function exact(module: Module, result: Id): Id {
  module.decorate(result, Decoration.NoContraction);
  return result;
}

export function reinterpret(module: Module, value: Id, from: Id, to: Id): Id {
  return from === to ? value : module.op(Op.Bitcast, to, value);
}

function convert(module: Module, value: Id, from: ScalarType, to: ScalarType): Id {
  const type = module.scalar(to);
  if (isFloat(from) && isFloat(to)) return exact(module, module.op(Op.FConvert, type, value));
  if (isFloat(from))
    return exact(module, module.op(isSigned(to) ? Op.ConvertFToS : Op.ConvertFToU, type, value));
  if (isFloat(to))
    return exact(module, module.op(isSigned(from) ? Op.ConvertSToF : Op.ConvertUToF, type, value));
  if (bitsOf(from) === bitsOf(to)) return value;
  return module.op(isSigned(from) ? Op.SConvert : Op.UConvert, type, value);
}

// Both conversions go through a pair of halves, which fills a word and so needs no 16-bit integers.
function halfToFloat(module: Module, bits: Id): Id {
  const half = module.scalar('f16');
  const low = module.op(Op.CompositeExtract, half, module.op(Op.Bitcast, module.vector(half, 2), bits), 0);
  return exact(module, module.op(Op.FConvert, module.scalar('f32'), low));
}

function floatToHalf(module: Module, value: Id): Id {
  const half = module.scalar('f16');
  const low = exact(module, module.op(Op.FConvert, half, value));
  const pair = module.op(
    Op.CompositeConstruct,
    module.vector(half, 2),
    low,
    module.declareConstant(Op.Constant, half, 0),
  );
  const isNan = module.op(Op.IsNan, module.scalar('bool'), value);
  return module.op(
    Op.Select,
    module.word,
    isNan,
    module.u32(HALF_NAN),
    module.op(Op.Bitcast, module.word, pair),
  );
}

function dot4(module: Module, signed: boolean, [a, b, sum]: readonly Id[]): Id {
  module.require(Capability.DotProduct, 'SPV_KHR_integer_dot_product');
  module.require(Capability.DotProductInput4x8BitPacked);
  const format = PackedVectorFormat.PackedVectorFormat4x8Bit;
  return module.op(
    Op.IAdd,
    module.word,
    module.op(signed ? Op.SDot : Op.UDot, module.word, a, b, format),
    sum,
  );
}

/** Prints a scalar operation. `from` is the type of its first operand and `to` that of its result. */
export function emitArithmetic(
  module: Module,
  op: PureOp,
  from: ScalarType,
  to: ScalarType,
  args: readonly Id[],
): Id {
  const type = module.scalar(to);
  const family = familyOf(from);
  const core = CORE[op]?.[family];
  const extended = EXTENDED[op]?.[family];
  if (core !== undefined) {
    const result = module.op(core, type, ...args);
    return family === 'float' && isFloat(to) ? exact(module, result) : result;
  }
  if (extended !== undefined) return module.extended(extended, type, ...args);

  const [a, b] = args;
  switch (op) {
    case 'abs':
      return a;
    case 'rem':
      // Vulkan leaves OpSRem undefined for negative operands.
      return module.op(Op.ISub, type, a, module.op(Op.IMul, type, module.op(Op.SDiv, type, a, b), b));
    case 'clz':
      return module.op(Op.ISub, type, module.u32(31), module.extended(GLSLstd450.FindUMsb, type, a));
    case 'convert':
      return convert(module, a, from, to);
    case 'bitcast':
      return reinterpret(module, a, module.scalar(from), type);
    case 'lowWord':
    case 'highWord': {
      const words = module.op(Op.Bitcast, module.vector(type, 2), a);
      return module.op(Op.CompositeExtract, type, words, op === 'lowWord' ? 0 : 1);
    }
    case 'joinWords':
      return module.op(
        Op.Bitcast,
        type,
        module.op(Op.CompositeConstruct, module.vector(module.word, 2), a, b),
      );
    case 'halfToFloat':
      return halfToFloat(module, a);
    case 'floatToHalf':
      return floatToHalf(module, a);
    case 'dot4':
      return dot4(module, isSigned(from), args);
    default:
      throw notLowered(`${op} on ${from}`);
  }
}
