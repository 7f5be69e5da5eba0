import type { Capabilities } from '../../../core/capabilities.js';
import { ceilDiv } from '../../../core/sizes.js';
import type { GlobalMemory, Memory, Program, ScratchMemory } from '../../ir/program.js';
import { bitsOf } from '../../ir/types.js';
import { contains } from '../../ir/walk.js';
import { Capability, Decoration, MemoryAccessMask, Op, StorageClass } from './enums.js';
import type { LaunchArguments } from './launch-arguments.js';
import type { Id, Module } from './module.js';
import { scratchLanes } from './scratch-layout.js';

/** An element's index, as a run-time part plus a constant that is never negative. */
export interface Index {
  readonly base: Id;
  readonly offset: number;
}

/** Forms pointers into buffers, which are device addresses, and into shared and local arrays. */
export class Pointers {
  private readonly module: Module;
  private readonly int64: boolean;
  private readonly addresses: readonly Id[];
  private readonly lanesOf: Map<Memory, number>;
  private readonly hasBarrier: boolean;

  constructor(module: Module, program: Program, capabilities: Capabilities, launch: LaunchArguments) {
    this.module = module;
    this.int64 = capabilities.i64;
    this.lanesOf = scratchLanes(program);
    this.hasBarrier = contains(program.body, ({ op }) => op === 'barrier');
    this.addresses = program.buffers.map(({ binding }) => {
      const pair = launch.address(binding);
      return this.int64 ? module.op(Op.Bitcast, module.scalar('u64'), pair) : pair;
    });
  }

  /** The elements in each entry of an array. */
  lanes(memory: ScratchMemory): number {
    return this.lanesOf.get(memory) as number;
  }

  /** The memory operands for a load or store of `count` elements. */
  accessOperands({ space, element }: Memory, count: number): number[] {
    // In the Vulkan model, a barrier orders only the accesses that are marked like this.
    const ordered = this.module.vulkanModel && this.hasBarrier && space !== 'local';
    const mask = ordered ? MemoryAccessMask.NonPrivatePointer : 0;
    if (space === 'global') return [mask | MemoryAccessMask.Aligned, (count * bitsOf(element)) / 8];
    return ordered ? [mask] : [];
  }

  /** Points at `count` elements of a buffer. Nothing is `Restrict`, so buffers may alias. */
  inBuffer(memory: GlobalMemory, index: Index, count: number): Id {
    const { module } = this;
    const { element } = memory;
    const bits = bitsOf(element);
    if (bits === 8) module.require(Capability.StorageBuffer8BitAccess);
    if (bits === 16) module.require(Capability.StorageBuffer16BitAccess);
    const decorations: number[] = memory.writable || memory.hostWrites ? [] : [Decoration.NonWritable];
    if (memory.hostWrites && !module.vulkanModel) decorations.push(Decoration.Volatile, Decoration.Coherent);
    // In the GLSL model, a barrier makes only the writes to coherent memory visible.
    if (memory.writable && this.hasBarrier && !module.vulkanModel) decorations.push(Decoration.Coherent);

    const storage = StorageClass.PhysicalStorageBuffer;
    const pointee = module.vector(module.scalar(element), count);
    const blockPointer = module.pointer(storage, module.blockType([pointee], 0, decorations));
    // Drivers may scale an array index in 32 bits, so we work out the whole address ourselves.
    const start = this.addresses[memory.binding];
    const shift = Math.log2(bits / 8);
    const block = this.int64
      ? module.op(Op.ConvertUToPtr, blockPointer, this.advance(start, index, shift))
      : module.op(Op.Bitcast, blockPointer, this.advanceWithCarry(start, index, shift));
    return module.op(Op.AccessChain, module.pointer(storage, pointee), block, module.u32(0));
  }

  /** Points at the entry of an array that holds an element: a vector, where it has several lanes. */
  entry(memory: ScratchMemory, index: Index): Id {
    const [element, lanes] = [memory.element, this.lanes(memory)];
    const type = this.module.vector(this.module.scalar(element), lanes);
    return this.inArray(memory, type, this.shiftRight(this.whole(index), Math.log2(lanes)));
  }

  element(memory: ScratchMemory, index: Index): Id {
    const { module } = this;
    const [element, lanes] = [memory.element, this.lanes(memory)];
    if (lanes === 1) return this.entry(memory, index);
    const position = this.whole(index);
    const lane = module.op(Op.BitwiseAnd, module.word, position, module.u32(lanes - 1));
    return this.inArray(memory, module.scalar(element), this.shiftRight(position, Math.log2(lanes)), lane);
  }

  private inArray(memory: ScratchMemory, pointee: Id, ...path: Id[]): Id {
    const { module } = this;
    const storage = memory.space === 'shared' ? StorageClass.Workgroup : StorageClass.Function;
    const variable = module.once(memory, () => {
      const [element, lanes] = [memory.element, this.lanes(memory)];
      if (bitsOf(element) === 8) module.require(Capability.Int8);
      if (bitsOf(element) === 16) module.require(Capability.Int16);
      const entries = module.u32(Math.max(1, ceilDiv(memory.length, lanes)));
      return module.variable(
        storage,
        module.type(Op.TypeArray, module.vector(module.scalar(element), lanes), entries),
      );
    });
    return module.op(Op.AccessChain, module.pointer(storage, pointee), variable, ...path);
  }

  private whole({ base, offset }: Index): Id {
    return offset === 0 ? base : this.module.op(Op.IAdd, this.module.word, base, this.module.u32(offset));
  }

  private shiftRight(value: Id, count: number): Id {
    const { module } = this;
    return count === 0 ? value : module.op(Op.ShiftRightLogical, module.word, value, module.u32(count));
  }

  /** The constant goes on last, where hardware takes it as part of the access. */
  private advance(address: Id, { base, offset }: Index, shift: number): Id {
    const { module } = this;
    const long = module.scalar('u64');
    const bytes = module.op(Op.ShiftLeftLogical, long, module.op(Op.SConvert, long, base), module.u32(shift));
    const moved = module.op(Op.IAdd, long, address, bytes);
    return offset === 0
      ? moved
      : module.op(Op.IAdd, long, moved, module.constant('u64', offset * 2 ** shift));
  }

  private advanceWithCarry(address: Id, index: Index, shift: number): Id {
    const { module } = this;
    const { word } = module;
    const part = (composite: Id, n: number): Id => module.op(Op.CompositeExtract, word, composite, n);
    const position = this.whole(index);
    const lowBytes = module.op(Op.ShiftLeftLogical, word, position, module.u32(shift));
    const sum = module.op(Op.IAddCarry, module.type(Op.TypeStruct, word, word), part(address, 0), lowBytes);
    let high = module.op(Op.IAdd, word, part(address, 1), part(sum, 1));
    if (shift > 0) high = module.op(Op.IAdd, word, high, this.shiftRight(position, 32 - shift));
    return module.op(Op.CompositeConstruct, module.vector(word, 2), part(sum, 0), high);
  }
}
