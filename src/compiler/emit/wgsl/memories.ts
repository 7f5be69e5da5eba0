import { ceilDiv } from '../../../core/sizes.js';
import type { AtomicKind, Memory, Program } from '../../ir/program.js';
import { bitsOf } from '../../ir/types.js';
import { type Access, accessor, accessorName, entryFor, VECTOR_WORDS } from './accessors.js';
import { bufferName } from './bindings.js';
import { notLowered } from './not-lowered.js';

export function atomicAccess({ element }: Memory, kind: AtomicKind): Access {
  if (element === 'f32') throw notLowered(`atomic ${kind} on f32`);
  if (kind === 'load') return 'atomicLoad';
  if (element === 'i32' && kind === 'min') return 'signedMin';
  return element === 'i32' && kind === 'max' ? 'signedMax' : kind;
}

/** Notes what a program does to each memory, so that its type and its functions can be declared to suit. */
export class Memories {
  private readonly uses = new Map<string, { memory: Memory; accesses: Set<Access> }>();
  private readonly scratchNames = new Map<Memory, string>();

  call(memory: Memory, access: Access, args: readonly string[]): string {
    if (bitsOf(memory.element) !== 32) throw notLowered(`memory of ${memory.element}`);
    const name = this.nameOf(memory);
    const use = this.uses.get(name) ?? { memory, accesses: new Set() };
    this.uses.set(name, use);
    use.accesses.add(access);
    return `${accessorName(name, access)}(${args.join(', ')})`;
  }

  bufferAccesses({ buffers }: Program): Access[][] {
    return buffers.map(({ binding }) => [...(this.uses.get(bufferName(binding))?.accesses ?? [])]);
  }

  declareScratch(): string[] {
    return [...this.uses].flatMap(([name, { memory, accesses }]) => {
      if (memory.space === 'global') return [];
      const entry = entryFor([...accesses]);
      const length = Math.max(1, ceilDiv(memory.length, entry === 'vec4<u32>' ? VECTOR_WORDS : 1));
      return [
        `var<${memory.space === 'shared' ? 'workgroup' : 'private'}> ${name}: array<${entry}, ${length}>;`,
        ...[...accesses].map((access) => accessor(name, access, { arrays: [name], entry })),
      ];
    });
  }

  private nameOf(memory: Memory): string {
    if (memory.space === 'global') return bufferName(memory.binding);
    const name = this.scratchNames.get(memory) ?? `${memory.space}${this.scratchNames.size}`;
    this.scratchNames.set(memory, name);
    return name;
  }
}
