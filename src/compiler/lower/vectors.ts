import type { Capabilities } from '../../core/capabilities.js';
import { type Instruction, isPure, type Program, type Value } from '../ir/program.js';
import { isVector, registerOf, type Type, type VectorType } from '../ir/types.js';
import { newValue } from '../ir/values.js';
import { contains } from '../ir/walk.js';
import { elementCount, isTransfer, type Transfer, times } from './access.js';
import { partTypes, type SplitVector } from './split-vector.js';
import { Splitter } from './splitter.js';
import { expandVectorOp } from './vector-ops.js';

const holdsVector = ({ type }: Value): boolean => isVector(type);

function touchesVectors({ args, results }: Instruction): boolean {
  return args.some(holdsVector) || results.some(holdsVector);
}

class VectorSplitter extends Splitter {
  private readonly standIns = new Map<Value, SplitVector>();

  override copy(instruction: Instruction, args: readonly Value[]): readonly Value[] {
    if (!touchesVectors(instruction)) return super.copy(instruction, args);
    if (isPure(instruction)) {
      const vectors = args.flatMap((arg) => this.standIns.get(arg) ?? []);
      const result = expandVectorOp(
        this.b,
        instruction,
        vectors,
        args.filter((arg) => !holdsVector(arg)),
      );
      return ['parts' in result ? this.standIn(result) : result];
    }
    if (!isTransfer(instruction)) return this.copyControlFlow(instruction, args);
    return this.regroup(instruction.results, this.transfer(instruction, this.flatten(args)));
  }

  protected partTypes(type: Type): readonly Type[] | undefined {
    return isVector(type) ? partTypes(type) : undefined;
  }

  protected partsOf(value: Value): readonly Value[] | undefined {
    return this.standIns.get(value)?.parts;
  }

  protected join(type: Type, parts: readonly Value[]): Value {
    return this.standIn({ type: type as VectorType, parts });
  }

  /** Narrow memories are words by now, so each part of a vector is one element. */
  private transfer(transfer: Transfer, [index, ...stored]: readonly Value[]): readonly Value[] {
    const { b } = this;
    const { memory } = transfer;
    const register = registerOf(memory.element);
    if (transfer.op === 'store') {
      b.store(memory, index, ...stored.map((value) => b.convert(value, register)));
      return [];
    }
    const types = this.flatTypes(transfer.results);
    const elements = b.effect(
      transfer,
      [index],
      times(elementCount(transfer), () => register),
    );
    return elements.map((element, n) => b.convert(element, types[n]));
  }

  private standIn(vector: SplitVector): Value {
    const value = newValue(vector.type);
    this.standIns.set(value, vector);
    return value;
  }
}

/** Turns vectors into scalars, and each vector access into one access of two or four scalars. */
export function lowerVectors(program: Program, { vectors }: Capabilities): Program {
  if (vectors || !contains(program.body, touchesVectors)) return program;
  const splitter = new VectorSplitter();
  splitter.inline(program.body);
  return { ...program, body: splitter.b.current };
}
