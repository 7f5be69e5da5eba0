import {
  BuiltIn,
  Decoration,
  ExecutionMode,
  ExecutionModel,
  Op,
  StorageClass,
} from '../../../compiler/emit/spirv/enums.js';
import type { ScalarSlot, Signature } from '../../../compiler/frontend/signature.js';
import { bytesOf } from '../../../core/dtypes.js';
import { invalidArgument, type LanewiseError } from '../../../core/errors.js';
import type { Kernel } from '../../../lang/kernel.js';
import type { ForeignCode } from '../foreign.js';
import { notValidated } from '../gate.js';
import { fieldsOf, leastBytesOf } from './layout.js';
import { readString, SpirvModule } from './module.js';
import { type ValidationOptions, validate } from './validate.js';

/** From SPIR-V 1.4 on, an entry point lists every global variable that it uses. */
const LISTS_ALL_VARIABLES = 0x1_04_00;
const DESCRIPTORS: readonly number[] = [
  StorageClass.UniformConstant,
  StorageClass.Uniform,
  StorageClass.StorageBuffer,
];

/** What the user says of the module. */
interface Claim {
  readonly kernel: Kernel;
  readonly entry: string;
  readonly signature: Signature;
}

interface Variable {
  readonly id: number;
  readonly storage: number;
  /** The type that it points to. */
  readonly type: number;
}

const mismatch = ({ kernel }: Claim, problem: string): LanewiseError =>
  invalidArgument(`The SPIR-V of kernel "${kernel.id}" ${problem}`);

const variablesOf = (module: SpirvModule): Variable[] =>
  module
    .all(Op.Variable)
    .map(([pointer, id, storage]) => ({ id, storage, type: module.declared(pointer)?.operands[1] ?? 0 }));

function findEntry(module: SpirvModule, claim: Claim): { id: number; variables: Variable[] } {
  const entries = module.all(Op.EntryPoint).map((operands) => {
    const [name, listed] = readString(operands.subarray(2));
    return { isCompute: operands[0] === ExecutionModel.GLCompute, id: operands[1], name, listed };
  });
  const computing = entries.filter(({ isCompute }) => isCompute);
  const found = computing.find(({ name }) => name === claim.entry);
  if (!found) {
    const names = computing.map(({ name }) => name).join(', ') || 'none';
    throw mismatch(claim, `has no compute entry point named "${claim.entry}". It has ${names}.`);
  }
  const listed = new Set(found.listed);
  const variables = variablesOf(module).filter(
    ({ id }) => module.version < LISTS_ALL_VARIABLES || listed.has(id),
  );
  return { id: found.id, variables };
}

/** A constant that is marked as the WorkgroupSize overrides the execution mode. */
function checkThreads(module: SpirvModule, entryId: number, claim: Claim): void {
  const marked = module
    .all(Op.Decorate)
    .find(([, decoration, which]) => decoration === Decoration.BuiltIn && which === BuiltIn.WorkgroupSize);
  const mode = module
    .all(Op.ExecutionMode)
    .find(([id, which]) => id === entryId && which === ExecutionMode.LocalSize);
  const size = marked
    ? Array.from(module.declared(marked[0])?.operands ?? [], (id) => module.constant(id))
    : Array.from(mode?.subarray(2) ?? []);
  if (size.length === 0 || size.includes(undefined))
    throw mismatch(claim, 'does not give its local size as three constants. Use LocalSize.');
  const [actual, declared] = [size.join(' x '), claim.kernel.threads.join(' x ')];
  if (actual !== declared)
    throw mismatch(claim, `has a local size of ${actual}, but threads is ${declared}.`);
}

function checkDescriptor(module: SpirvModule, { id, storage, type }: Variable, claim: Claim): void {
  const set = module.decoration(id, Decoration.DescriptorSet);
  const binding = module.decoration(id, Decoration.Binding);
  const place = `binding ${binding} of set ${set}`;
  // Before SPIR-V 1.3, a storage buffer is a Uniform whose type is a BufferBlock.
  const isStorage =
    storage === StorageClass.StorageBuffer || module.decoration(type, Decoration.BufferBlock) !== undefined;
  if (!isStorage || module.declared(type)?.op !== Op.TypeStruct) {
    throw mismatch(
      claim,
      `has a uniform block, an image or an array of descriptors at ${place}. Use single storage buffers and push constants.`,
    );
  }
  const { length } = claim.signature.buffers;
  if (set !== 0 || binding === undefined || binding >= length) {
    const bound = length > 0 ? `only bindings 0 to ${length - 1} of set 0` : 'no buffer';
    throw mismatch(claim, `uses ${place}, but args gives it ${bound}.`);
  }
}

function checkPushConstants(module: SpirvModule, { type }: Variable, claim: Claim): void {
  const { scalars } = claim.signature;
  const unfilled = new Map(scalars.map((slot): [number, ScalarSlot] => [slot.offset, slot]));
  for (const { offset, bits, isFloat } of fieldsOf(module, type)) {
    if (!bits)
      throw mismatch(claim, `has a push constant at byte ${offset} that is not made of plain numbers.`);
    const slot = unfilled.get(offset);
    unfilled.delete(offset);
    if (slot && 8 * bytesOf(slot.dtype) === bits && slot.dtype.startsWith('f') === isFloat) continue;
    const given = scalars.map(({ name, dtype, offset: at }) => `${name} (${dtype}) at ${at}`).join(', ');
    throw mismatch(
      claim,
      `has a ${bits}-bit ${isFloat ? 'float' : 'integer'} at byte ${offset} of its push constants, but args gives it ${given || 'no scalars'}.`,
    );
  }
}

/**
 * Validates a module and holds it to its declaration, from which the pipeline's layout is made: a driver checks
 * neither. Gives what is left for each device to check.
 */
export async function checkSpirv(
  code: Uint8Array,
  claim: Claim,
  options: ValidationOptions,
): Promise<Pick<ForeignCode, 'needs' | 'sharedBytes'>> {
  const { id } = claim.kernel;
  const module = SpirvModule.read(code);
  if (!module) {
    throw notValidated(
      `The code of kernel "${id}" is not a whole SPIR-V module. Pass the little-endian binary that glslang or spirv-as writes.`,
    );
  }
  await validate(id, code, options);
  if (module.all(Op.DecorationGroup).length > 0)
    throw mismatch(claim, 'has decoration groups. Remove them with `spirv-opt --flatten-decorations`.');
  const entry = findEntry(module, claim);
  checkThreads(module, entry.id, claim);
  for (const variable of entry.variables) {
    if (DESCRIPTORS.includes(variable.storage)) checkDescriptor(module, variable, claim);
    if (variable.storage === StorageClass.PushConstant) checkPushConstants(module, variable, claim);
  }
  // The validation layer counts the whole module's, used or not.
  const sharedBytes = variablesOf(module)
    .filter(({ storage }) => storage === StorageClass.Workgroup)
    .reduce((sum, { type }) => sum + leastBytesOf(module, type), 0);
  const capabilities = module.all(Op.Capability).map(([capability]) => capability);
  const extensions = module.all(Op.Extension).map((operands) => readString(operands)[0]);
  return { needs: { capabilities, extensions }, sharedBytes };
}
