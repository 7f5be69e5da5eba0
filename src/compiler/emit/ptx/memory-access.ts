import type { AtomicKind, Memory, Program, Value } from '../../ir/program.js';
import { type ElementType, isFloat, VECTOR_BYTES } from '../../ir/types.js';
import type { EffectOf } from '../../lower/access.js';
import { type Addresses, bracket } from './addresses.js';
import type { Assembly } from './assembly.js';
import { bitsSuffixOf, braces, noForm, suffixOf, typeOf } from './operands.js';

const BITWISE_ATOMICS = { exchange: 'exch', compareExchange: 'cas', and: 'and', or: 'or', xor: 'xor' };

function atomicOperation(kind: Exclude<AtomicKind, 'load'>, element: ElementType): string {
  // There is no signed 64-bit form, and the sums are the same.
  if (kind === 'add') return `add.${element.replace('i', 'u')}`;
  if (isFloat(element)) throw noForm(`atomic ${kind} on ${element}`);
  if (kind === 'min' || kind === 'max') return `${kind}.${suffixOf(element)}`;
  return `${BITWISE_ATOMICS[kind]}.${bitsSuffixOf(element)}`;
}

function scopeOf(memory: Memory): string {
  if (memory.space !== 'global') return 'cta';
  return memory.hostWrites ? 'sys' : 'gpu';
}

const shapeOf = (count: number, element: string): string => (count === 1 ? element : `v${count}.${element}`);
const listOf = (registers: readonly string[]): string =>
  registers.length === 1 ? registers[0] : braces(registers);

/** Prints loads, stores, atomics and asynchronous copies. */
export class MemoryAccess {
  private readonly out: Assembly;
  private readonly addresses: Addresses;
  private readonly unchanging: readonly number[];

  constructor(out: Assembly, addresses: Addresses, program: Program) {
    this.out = out;
    this.addresses = addresses;
    this.unchanging = program.unchanging ?? [];
  }

  load({ memory, args, results }: EffectOf<'load'>): string[] {
    const { out } = this;
    const readOnly = memory.space === 'global' && this.unchanging.includes(memory.binding);
    const registers = results.map((result) => out.newRegister(typeOf(result)));
    const shape = shapeOf(registers.length, suffixOf(memory.element));
    out.emit(
      `ld.${memory.space}${readOnly ? '.nc' : ''}.${shape}`,
      listOf(registers),
      this.at(memory, args[0]),
    );
    return registers;
  }

  store({ memory, args: [index, ...values] }: EffectOf<'store'>): void {
    const { out } = this;
    const shape = shapeOf(values.length, memory.element.replace('i', 'u'));
    out.emit(`st.${memory.space}.${shape}`, this.at(memory, index), listOf(values.map(out.register)));
  }

  /** `atom` is relaxed and reaches the whole device by default. */
  atomic({ memory, kind, args: [index, ...values], results }: EffectOf<'atomic'>): string {
    const { out } = this;
    const { space, element } = memory;
    const opcode =
      kind === 'load'
        ? `ld.relaxed.${scopeOf(memory)}.${space}.${suffixOf(element)}`
        : `atom.${space}.${atomicOperation(kind, element)}`;
    return out.compute(typeOf(results[0]), opcode, this.at(memory, index), ...values.map(out.register));
  }

  /** `cg` passes the L1 cache by, since shared memory is where the bytes will be read again. */
  copyAsync({ to, from, args }: EffectOf<'copyAsync'>): void {
    this.out.emit('cp.async.cg.shared.global', this.at(to, args[0]), this.at(from, args[1]), VECTOR_BYTES);
  }

  private at(memory: Memory, index: Value): string {
    return bracket(this.addresses.of(memory, index));
  }
}
