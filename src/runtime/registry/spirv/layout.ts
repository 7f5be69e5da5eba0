import { Decoration, Op } from '../../../compiler/emit/spirv/enums.js';
import type { SpirvModule } from './module.js';

/** Far more than real code nests. A module that nobody validated may have a type that holds itself. */
const MAX_DEPTH = 64;
const ADDRESS_BITS = 64;

/** One number in a block. It has no `bits` if it is of a kind that no scalar argument can fill. */
export interface Field {
  readonly offset: number;
  readonly bits?: number;
  readonly isFloat?: boolean;
}

/** The numbers in a type with an explicit layout, one at a time, since an array may hold billions. */
export function* fieldsOf(module: SpirvModule, type: number, offset = 0, depth = 0): Generator<Field> {
  const { op, operands = [] } = (depth < MAX_DEPTH && module.declared(type)) || {};
  const [first, second] = operands;
  const length = op === Op.TypeVector ? second : op === Op.TypeArray && module.constant(second);
  if (op === Op.TypeInt || op === Op.TypeFloat) yield { offset, bits: first, isFloat: op === Op.TypeFloat };
  else if (op === Op.TypePointer) yield { offset, bits: ADDRESS_BITS, isFloat: false };
  else if (op === Op.TypeStruct && operands.length > 0) {
    for (const [n, member] of operands.entries())
      yield* fieldsOf(
        module,
        member,
        offset + (module.decoration(type, Decoration.Offset, n) ?? 0),
        depth + 1,
      );
  } else if (length) {
    const stride = module.decoration(type, Decoration.ArrayStride) ?? leastBytesOf(module, first);
    for (let n = 0; n < length; n++) yield* fieldsOf(module, first, offset + n * stride, depth + 1);
  } else yield { offset };
}

/** The size of a type without padding. An array whose length is an expression counts as one element. */
export function leastBytesOf(module: SpirvModule, root: number): number {
  const sizes = new Map<number, number>();
  function sizeOf(type: number, depth: number): number {
    const known = depth < MAX_DEPTH ? sizes.get(type) : 0;
    if (known !== undefined) return known;
    const { op, operands = [] } = module.declared(type) ?? {};
    const [first, second] = operands;
    let bytes = op === Op.TypeBool ? 4 : 0;
    if (op === Op.TypeInt || op === Op.TypeFloat) bytes = first / 8;
    if (op === Op.TypeVector || op === Op.TypeMatrix) bytes = second * sizeOf(first, depth + 1);
    if (op === Op.TypeArray) bytes = (module.constant(second) ?? 1) * sizeOf(first, depth + 1);
    if (op === Op.TypeStruct) for (const member of operands) bytes += sizeOf(member, depth + 1);
    sizes.set(type, bytes);
    return bytes;
  }
  return sizeOf(root, 0);
}
