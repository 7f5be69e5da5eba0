import {
  type Block,
  type IfInstruction,
  type Instruction,
  isPure,
  type LoopInstruction,
  type Program,
  type PureInstruction,
  type Value,
} from '../../ir/program.js';
import { ARGUMENTS_NAME } from '../ptx/abi.js';
import { emitArithmetic } from './arithmetic.js';
import { Fragments } from './fragments.js';
import type { Memories } from './memories.js';
import { heldAs, noForm, typeOf } from './operands.js';
import type { Source } from './source.js';
import { THREAD, Wavefronts } from './wavefronts.js';

/** Walks a lowered program. A block hands on its values by assigning to variables declared before it. */
export class Printer {
  private readonly out: Source;
  private readonly memories: Memories;
  private readonly wavefronts: Wavefronts;
  private readonly fragments: Fragments;
  private readonly loopResults: (readonly string[])[] = [];

  constructor(out: Source, memories: Memories, program: Program, wavefront: number) {
    this.out = out;
    this.memories = memories;
    this.wavefronts = new Wavefronts(out, wavefront);
    this.fragments = new Fragments(out, memories, program, wavefront);
  }

  print(block: Block): void {
    for (const step of block.instructions) this.out.bind(step.results, this.instruction(step));
  }

  private instruction(step: Instruction): readonly string[] {
    if (isPure(step)) return [this.pure(step)];
    switch (step.op) {
      case 'if':
        return this.selection(step);
      case 'loop':
        return this.loop(step);
      case 'load':
        return this.memories.load(step);
      case 'store':
        this.memories.store(step);
        return [];
      case 'atomic':
        return [this.memories.atomic(step)];
      case 'barrier':
        this.wavefronts.barrier();
        return [];
      case 'shuffle':
      case 'ballot':
        return [this.wavefronts[step.op](step)];
      case 'fragmentClear':
        this.fragments.clear(step);
        return [];
      case 'fragmentLoad':
        this.fragments.load(step);
        return [];
      case 'fragmentMultiplyAdd':
        this.fragments.multiplyAdd(step);
        return [];
      case 'fragmentElement':
        return [this.fragments.element(step)];
      default:
        throw noForm(step.op);
    }
  }

  private pure(step: PureInstruction): string {
    const { out } = this;
    const [immediate] = step.immediates;
    const type = heldAs(typeOf(step.results[0]));
    switch (step.op) {
      case 'thread':
        return out.compute(type, THREAD);
      case 'group':
        return out.compute(type, `__builtin_amdgcn_workgroup_id_${'xyz'[immediate]}()`);
      case 'param':
        return out.compute(type, `*(const ${type} *)&${ARGUMENTS_NAME}.scalars[${immediate}]`);
      default:
        return emitArithmetic(out, step);
    }
  }

  private selection({ args, results, whenTrue, whenFalse }: IfInstruction): readonly string[] {
    const { out } = this;
    const merged = this.variablesFor(results);
    const arms = [whenTrue, whenFalse].filter(
      (arm) => arm.instructions.length > 0 || arm.exit === 'break' || merged.length > 0,
    );
    out.line(`if (${arms[0] === whenTrue ? '' : '!'}${out.operand(args[0])}) {`);
    for (const [n, arm] of arms.entries()) {
      if (n > 0) out.line('} else {');
      out.indented(() => this.region(arm, merged));
    }
    out.line('}');
    return merged;
  }

  private loop({ args, params, body, results }: LoopInstruction): readonly string[] {
    const { out } = this;
    const left = this.variablesFor(results);
    const carried = this.variablesFor(params, args);
    out.line('for (;;) {');
    this.loopResults.push(left);
    out.indented(() => {
      // The body sees copies, so that it may yield its parameters in another order.
      out.bind(
        params,
        params.map((param, n) => out.compute(typeOf(param), carried[n])),
      );
      this.region(body, carried);
    });
    this.loopResults.pop();
    out.line('}');
    return left;
  }

  private region(block: Block, onYield: readonly string[]): void {
    const { out } = this;
    this.print(block);
    const targets = block.exit === 'yield' ? onYield : (this.loopResults.at(-1) as readonly string[]);
    for (const [n, value] of block.values.entries()) out.line(`${targets[n]} = ${out.operand(value)};`);
    if (block.exit === 'break') out.line('break;');
  }

  private variablesFor(values: readonly Value[], initial?: readonly Value[]): string[] {
    const { out } = this;
    return values.map((value, n) => out.variable(heldAs(typeOf(value)), initial && out.operand(initial[n])));
  }
}
