import type { Capabilities } from '../../../core/capabilities.js';
import { type Instruction, isPure, type Memory, type Program, type Value } from '../../ir/program.js';
import { isLong, type Type } from '../../ir/types.js';
import { newValue } from '../../ir/values.js';
import { contains, memoriesOf, scratchMemories } from '../../ir/walk.js';
import { isTransfer } from '../access.js';
import { replaceBuffers, retype } from '../retype.js';
import { Splitter } from '../splitter.js';
import { expandLongOp } from './operations.js';
import { type Pair, pairOf } from './pairs.js';

const PAIR_TYPES = ['u32', 'u32'] as const;

const holdsLong = ({ type }: Value): boolean => isLong(type);

function touchesLongs(instruction: Instruction): boolean {
  const { args, results } = instruction;
  return (
    args.some(holdsLong) ||
    results.some(holdsLong) ||
    memoriesOf(instruction).some(({ element }) => isLong(element))
  );
}

class LongSplitter extends Splitter {
  private readonly standIns = new Map<Value, Pair>();
  private readonly words: ReadonlyMap<Memory, Memory>;

  constructor(words: ReadonlyMap<Memory, Memory>) {
    super();
    this.words = words;
  }

  override copy(instruction: Instruction, args: readonly Value[]): readonly Value[] {
    if (!touchesLongs(instruction)) return super.copy(instruction, args);
    const { op, results } = instruction;
    if (op === 'if' || op === 'loop') return this.copyControlFlow(instruction, args);
    if (!isPure(instruction)) return this.regroup(results, this.effect(instruction, args));
    const pairs = args.filter(holdsLong).map((arg) => this.partsOf(arg) as Pair);
    const result = expandLongOp(
      this.b,
      instruction,
      pairs,
      args.filter((arg) => !holdsLong(arg)),
    );
    return ['id' in result ? result : this.join(results[0].type, result)];
  }

  protected partTypes(type: Type): readonly Type[] | undefined {
    return isLong(type) ? PAIR_TYPES : undefined;
  }

  protected partsOf(value: Value): Pair | undefined {
    return typeof value.constant === 'bigint' ? pairOf(value.constant) : this.standIns.get(value);
  }

  protected join(type: Type, [low, high]: readonly Value[]): Value {
    const value = newValue(type);
    this.standIns.set(value, [low, high]);
    return value;
  }

  /** A transfer, a copy or a shuffle: atomics have been refused. */
  private effect(instruction: Instruction, args: readonly Value[]): readonly Value[] {
    const { b } = this;
    const [memory, from] = memoriesOf(instruction).map((old) => this.words.get(old) as Memory);
    if (isTransfer(instruction)) {
      const operands = [b.shl(args[0], 1), ...this.flatten(args.slice(1))];
      return b.effect({ op: instruction.op, memory }, operands, this.flatTypes(instruction.results));
    }
    if (instruction.op === 'shuffle')
      return this.flatten([args[0]]).flatMap((part) => b.effect(instruction, [part, args[1]], [part.type]));
    return b.effect(
      { op: 'copyAsync', to: memory, from },
      args.map((index) => b.shl(index, 1)),
    );
  }
}

/** Turns 64-bit integers into pairs of u32s, the low word first. Vectors are scalars by now. */
export function lowerLongs(program: Program, { i64 }: Capabilities): Program {
  if (i64) return program;
  const memories = [...program.buffers, ...scratchMemories(program)].filter(({ element }) => isLong(element));
  if (memories.length === 0 && !contains(program.body, touchesLongs)) return program;
  const words = new Map(memories.map((memory) => [memory, retype(memory, 'u32')]));
  const splitter = new LongSplitter(words);
  splitter.inline(program.body);
  return replaceBuffers({ ...program, body: splitter.b.current }, words);
}
