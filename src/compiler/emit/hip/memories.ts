import { bytesOf } from '../../../core/dtypes.js';
import { roundUp } from '../../../core/sizes.js';
import type { GlobalMemory, Memory, Program, ScratchMemory, Value } from '../../ir/program.js';
import { VECTOR_BYTES } from '../../ir/types.js';
import { contains, scratchMemories } from '../../ir/walk.js';
import type { EffectOf } from '../../lower/access.js';
import { ARGUMENTS_NAME, SHARED_NAME } from '../ptx/abi.js';
import { splitIndex } from '../ptx/addresses.js';
import { typeOf, withSign } from './operands.js';
import type { Source } from './source.js';

/** AMD's constant address space. Where all lanes want one address, loads from it use the scalar cache. */
const UNCHANGING = 'const __attribute__((address_space(4))) ';
const RELAXED = '__ATOMIC_RELAXED';

/** An array as C++ sees it: its name, and what precedes the type in a pointer into it. */
interface Named {
  readonly name: string;
  readonly qualifier: string;
}

function scopeOf(memory: Memory): string {
  if (memory.space !== 'global') return '__HIP_MEMORY_SCOPE_WORKGROUP';
  return memory.hostWrites ? '__HIP_MEMORY_SCOPE_SYSTEM' : '__HIP_MEMORY_SCOPE_AGENT';
}

function isUnchanging({ unchanging, body }: Program, { binding }: GlobalMemory): boolean {
  if (!unchanging?.includes(binding)) return false;
  return !contains(
    body,
    (step) => step.op === 'atomic' && step.memory.space === 'global' && step.memory.binding === binding,
  );
}

/** Declares the buffers and arrays, and prints loads, stores and atomics. */
export class Memories {
  /** The bytes that all arrays of each space take. */
  readonly sizes = { shared: 0, local: 0 };
  private readonly out: Source;
  private readonly buffers: readonly Named[];
  private readonly arrays = new Map<Memory, Named>();

  constructor(out: Source, program: Program) {
    this.out = out;
    this.buffers = program.buffers.map((buffer) =>
      this.declareBuffer(buffer, isUnchanging(program, buffer) ? UNCHANGING : ''),
    );
    for (const memory of scratchMemories(program)) this.arrays.set(memory, this.declareArray(memory));
  }

  load({ memory, args: [index], results }: EffectOf<'load'>): string[] {
    const { out } = this;
    const type = typeOf(results[0]);
    if (results.length === 1) return [out.compute(type, this.element(memory, index))];
    const run = out.keep(
      out.vectorType(memory.element, results.length),
      this.run(memory, index, results.length),
    );
    return results.map((_, n) => out.compute(type, `${run}[${n}]`));
  }

  store({ memory, args: [index, ...values] }: EffectOf<'store'>): void {
    const { out } = this;
    const { length } = values;
    if (length === 1) {
      out.line(`${this.element(memory, index)} = ${out.operand(values[0])};`);
    } else {
      const elements = values.map((value) => `(${memory.element})${out.operand(value)}`).join(', ');
      out.line(
        `${this.run(memory, index, length)} = ${out.vectorType(memory.element, length)}{${elements}};`,
      );
    }
  }

  atomic({ memory, kind, args: [index, ...values], results }: EffectOf<'atomic'>): string {
    const { out } = this;
    const type = typeOf(results[0]);
    const operands = values.map((value) => withSign(type, out.operand(value)));
    const call = (name: string, ...middle: string[]): string =>
      `__hip_atomic_${name}(${[`&${this.element(memory, index)}`, ...middle, RELAXED, scopeOf(memory)].join(', ')})`;
    if (kind !== 'compareExchange') {
      return out.compute(
        type,
        call(kind === 'load' || kind === 'exchange' ? kind : `fetch_${kind}`, ...operands),
      );
    }
    // A failed exchange overwrites this with what it found. After a successful one the two were equal.
    const old = out.variable(type, operands[0]);
    out.line(`${call('compare_exchange_strong', `&${old}`, operands[1], RELAXED)};`);
    return out.compute(type, old);
  }

  /** A constant is added after widening, where the compiler can make it the instruction's offset. */
  element(memory: Memory, index: Value): string {
    const { base, skip } = splitIndex(memory, index);
    const position =
      base && skip > 0 ? `(i64)(i32)${this.out.operand(base)} + ${skip}` : this.out.operand(index);
    return `${this.named(memory).name}[${position}]`;
  }

  private declareBuffer({ element, binding }: GlobalMemory, qualifier: string): Named {
    const name = `buffer${binding}`;
    const pointer = `${qualifier}${element} *`;
    this.out.line(`${pointer}const ${name} = (${pointer})${ARGUMENTS_NAME}.buffers[${binding}];`);
    return { name, qualifier };
  }

  private declareArray({ space, element, length }: ScratchMemory): Named {
    const { out, sizes } = this;
    const name = `${space}${this.arrays.size}`;
    const bytes = roundUp(length * bytesOf(element), VECTOR_BYTES);
    const aligned = `aligned(${VECTOR_BYTES})`;
    if (space === 'shared') {
      out.declarations.add(`extern "C" __attribute__((shared, ${aligned})) u8 ${SHARED_NAME}[];`);
      out.line(`${element} *const ${name} = (${element} *)(${SHARED_NAME} + ${sizes.shared});`);
    } else {
      out.line(`__attribute__((${aligned})) ${element} ${name}[${bytes / bytesOf(element)}];`);
    }
    sizes[space] += bytes;
    return { name, qualifier: '' };
  }

  private named(memory: Memory): Named {
    return memory.space === 'global' ? this.buffers[memory.binding] : (this.arrays.get(memory) as Named);
  }

  /** Consecutive elements as one vector, which the IR has aligned to its size. */
  private run(memory: Memory, index: Value, count: number): string {
    return `*(${this.named(memory).qualifier}${this.out.vectorType(memory.element, count)} *)&${this.element(memory, index)}`;
  }
}
