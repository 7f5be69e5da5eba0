import type { AtomicKind, Memory } from '../../ir/program.js';
import { bitsOf, isFloat, isNarrow, isSigned, registerOf } from '../../ir/types.js';

import { Capability, MemorySemanticsMask, Op, Scope } from './enums.js';
import { type Id, type Module, NONE } from './module.js';
import { notLowered } from './not-lowered.js';
import type { Index, Pointers } from './pointers.js';

const ATOMICS: Record<AtomicKind, { readonly unsigned: number; readonly signed?: number }> = {
  load: { unsigned: Op.AtomicLoad },
  exchange: { unsigned: Op.AtomicExchange },
  compareExchange: { unsigned: Op.AtomicCompareExchange },
  add: { unsigned: Op.AtomicIAdd },
  min: { unsigned: Op.AtomicUMin, signed: Op.AtomicSMin },
  max: { unsigned: Op.AtomicUMax, signed: Op.AtomicSMax },
  and: { unsigned: Op.AtomicAnd },
  or: { unsigned: Op.AtomicOr },
  xor: { unsigned: Op.AtomicXor },
};

/** Prints loads, stores, atomics and barriers.  */
export class MemoryAccess {
  private readonly module: Module;
  private readonly pointers: Pointers;

  constructor(module: Module, pointers: Pointers) {
    this.module = module;
    this.pointers = pointers;
  }

  load(memory: Memory, index: Index, count: number): Id[] {
    const { module } = this;
    const { element } = memory;
    const register = module.scalar(registerOf(element));
    const extend = isSigned(element) ? Op.SConvert : Op.UConvert;
    return this.pieces(memory, index, count).flatMap(({ pointer, width }) => {
      const stored = module.vector(module.scalar(element), width);
      let value = module.op(Op.Load, stored, pointer, ...this.pointers.accessOperands(memory, width));
      if (isNarrow(element)) value = module.op(extend, module.vector(register, width), value);
      if (width === 1) return [value];
      return Array.from({ length: width }, (_, n) => module.op(Op.CompositeExtract, register, value, n));
    });
  }

  store(memory: Memory, index: Index, values: readonly Id[]): void {
    const { module } = this;
    const { element } = memory;
    for (const [n, { pointer, width }] of this.pieces(memory, index, values.length).entries()) {
      const registers = module.vector(module.scalar(registerOf(element)), width);
      let value = width === 1 ? values[n] : module.op(Op.CompositeConstruct, registers, ...values);
      if (isNarrow(element))
        value = module.op(Op.UConvert, module.vector(module.scalar(element), width), value);
      module.emit(Op.Store, pointer, value, ...this.pointers.accessOperands(memory, width));
    }
  }

  atomic(memory: Memory, index: Index, kind: AtomicKind, values: readonly Id[]): Id {
    const { module } = this;
    const [{ pointer }] = this.pieces(memory, index, 1);
    // All our work is on one queue, and the GLSL model's device scope means no more than that.
    const everyGroup = module.vulkanModel ? Scope.QueueFamily : Scope.Device;
    const scope = module.u32(memory.space === 'global' ? everyGroup : Scope.Workgroup);
    // In the GLSL model it is the pointer that is volatile.
    const isVolatile = module.vulkanModel && memory.space === 'global' && memory.hostWrites;
    const semantics = module.u32(isVolatile ? MemorySemanticsMask.Volatile : NONE);
    const relaxed = new Array<Id>(kind === 'compareExchange' ? 2 : 1).fill(semantics);
    // OpAtomicCompareExchange takes the new value before the expected one.
    const operands = [pointer, scope, ...relaxed, ...values.toReversed()];
    return module.op(this.atomicOpcode(memory, kind), module.scalar(memory.element), ...operands);
  }

  barrier(): void {
    const { module } = this;
    const { AcquireRelease, UniformMemory, WorkgroupMemory, MakeAvailable, MakeVisible } =
      MemorySemanticsMask;
    const visibility = module.vulkanModel ? MakeAvailable | MakeVisible : NONE;
    const group = module.u32(Scope.Workgroup);
    module.emit(
      Op.ControlBarrier,
      group,
      group,
      module.u32(AcquireRelease | UniformMemory | WorkgroupMemory | visibility),
    );
  }

  private atomicOpcode({ element }: Memory, kind: AtomicKind): number {
    const wide = bitsOf(element) === 64;
    if (isFloat(element)) {
      if (kind !== 'add') throw notLowered(`atomic ${kind} on ${element}`);
      const capability = wide ? Capability.AtomicFloat64AddEXT : Capability.AtomicFloat32AddEXT;
      this.module.require(capability, 'SPV_EXT_shader_atomic_float_add');
      return Op.AtomicFAddEXT;
    }
    if (wide) this.module.require(Capability.Int64Atomics);
    const { unsigned, signed = unsigned } = ATOMICS[kind];
    return isSigned(element) ? signed : unsigned;
  }

  /** Reaches `count` elements as one vector where the memory allows it, and else one by one. */
  private pieces(memory: Memory, index: Index, count: number): { pointer: Id; width: number }[] {
    const { pointers } = this;
    if (memory.space === 'global')
      return [{ pointer: pointers.inBuffer(memory, index, count), width: count }];
    if (count === pointers.lanes(memory)) return [{ pointer: pointers.entry(memory, index), width: count }];
    return Array.from({ length: count }, (_, n) => ({
      pointer: pointers.element(memory, { base: index.base, offset: index.offset + n }),
      width: 1,
    }));
  }
}
