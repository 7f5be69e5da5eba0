import {
  type Block,
  type IfInstruction,
  type Instruction,
  isPure,
  type LoopInstruction,
  type Program,
  type Value,
} from '../../ir/program.js';
import { contains } from '../../ir/walk.js';

interface Loop {
  readonly instruction: LoopInstruction;
  readonly hasBarrier: boolean;
}

const holdsBarrier = (block: Block): boolean => contains(block, ({ op }) => op === 'barrier');

export function leavesLoop({ exit, instructions }: Block): boolean {
  return (
    exit === 'break' ||
    instructions.some((step) => step.op === 'if' && (leavesLoop(step.whenTrue) || leavesLoop(step.whenFalse)))
  );
}

/** Follows WGSL's rules, by which anything read from memory or from another thread may differ between threads. */
class Analysis {
  readonly unproven = new Set<Instruction>();
  readonly varying = new Set<Value>();

  block(block: Block, receivers: readonly Value[], loop: Loop | undefined): void {
    for (const step of block.instructions) {
      if (step.op === 'if') {
        this.branch(step, loop);
      } else if (step.op === 'loop') {
        this.pass(step.args, step.params);
        this.block(step.body, step.params, { instruction: step, hasBarrier: holdsBarrier(step.body) });
      } else if (!isPure(step) || step.op === 'thread' || step.args.some((arg) => this.varying.has(arg))) {
        this.taint(step.results);
      }
    }
    this.pass(block.values, block.exit === 'break' && loop ? loop.instruction.results : receivers);
  }

  private branch(step: IfInstruction, loop: Loop | undefined): void {
    const arms = [step.whenTrue, step.whenFalse];
    if (this.varying.has(step.args[0])) {
      const left = arms.some(leavesLoop) ? loop : undefined;
      if (left?.hasBarrier || arms.some(holdsBarrier)) {
        this.unproven.add(step);
      } else {
        this.taint(step.results);
        if (left) this.taint([...left.instruction.params, ...left.instruction.results]);
      }
    }
    for (const arm of arms) this.block(arm, step.results, loop);
  }

  private pass(from: readonly Value[], to: readonly Value[]): void {
    this.taint(to.filter((_, n) => this.varying.has(from[n])));
  }

  private taint(values: readonly Value[]): void {
    for (const value of values) this.varying.add(value);
  }
}

/**
 * The branches that decide whether a barrier is reached, and on which WGSL cannot see that a group agrees.
 * The compiler's own, finer analysis has shown that it does.
 */
export function unprovenBranches({ body }: Program): ReadonlySet<Instruction> {
  const analysis = new Analysis();
  if (!holdsBarrier(body)) return analysis.unproven;
  for (let known = -1; known < analysis.varying.size; ) {
    known = analysis.varying.size;
    analysis.block(body, [], undefined);
  }
  return analysis.unproven;
}
