import type { Block, Instruction, Value } from '../ir/program.js';
import { Rewriter } from '../ir/rewrite.js';
import type { Type } from '../ir/types.js';

/**
 * Rewrites each value of some types as several smaller ones. A rewriter maps one value to one value, so
 * a value that is split maps to a stand-in that never reaches the program.
 */
export abstract class Splitter extends Rewriter {
  constructor() {
    super(() => undefined);
  }

  /** Undefined for a type that stays whole. */
  protected abstract partTypes(type: Type): readonly Type[] | undefined;
  protected abstract partsOf(value: Value): readonly Value[] | undefined;
  /** Makes a stand-in. */
  protected abstract join(type: Type, parts: readonly Value[]): Value;

  override inline(block: Block): readonly Value[] {
    const yielded = super.inline(block);
    if (!this.b.reachable) this.b.current.values = this.flatten(this.b.current.values);
    return this.flatten(yielded);
  }

  /** Copies an `if` or a loop, which then carries parts. */
  protected copyControlFlow(instruction: Instruction, args: readonly Value[]): readonly Value[] {
    const parts =
      instruction.op === 'loop'
        ? this.b.loop(this.flatten(args), this.flatTypes(instruction.results), (params) => {
            this.bind(instruction.params, this.regroup(instruction.params, params));
            return this.inline(instruction.body);
          })
        : super.copy(instruction, args);
    return this.b.reachable ? this.regroup(instruction.results, parts) : [];
  }

  protected flatTypes(values: readonly Value[]): Type[] {
    return values.flatMap(({ type }) => this.partTypes(type) ?? type);
  }

  protected flatten(values: readonly Value[]): Value[] {
    return values.flatMap((value) => this.partsOf(value) ?? value);
  }

  protected regroup(like: readonly Value[], parts: readonly Value[]): Value[] {
    const rest = [...parts];
    return like.map(({ type }) => {
      const count = this.partTypes(type)?.length;
      return count ? this.join(type, rest.splice(0, count)) : (rest.shift() as Value);
    });
  }
}
