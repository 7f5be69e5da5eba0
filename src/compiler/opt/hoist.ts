import { ComputedValues } from '../ir/computed.js';
import type { PureOp } from '../ir/ops.js';
import {
  type Block,
  type Instruction,
  isPure,
  type Program,
  type PureInstruction,
  type Value,
} from '../ir/program.js';
import { rewrite } from '../ir/rewrite.js';
import { isVector } from '../ir/types.js';
import { blocksOf, walk } from '../ir/walk.js';

/** A hoisted value may hold a register through the whole loop, so each loop sheds only this many. */
const MAX_HOISTED = 64;
/** Fewer still for values that some iterations would never have computed. */
const MAX_SPECULATED = 16;

const SLOW = new Set<PureOp>(['div', 'rem', 'sqrt']);

/** Whether it is better to run an instruction needlessly than to branch around it. */
export function isCheap({ op }: PureInstruction): boolean {
  return !SLOW.has(op);
}

/** A loop that is being rebuilt. */
interface Frame {
  readonly hoisted: Instruction[];
  readonly computed: ComputedValues;
  speculated: number;
  /** How many `if`s lie between the loop's body and the place that the pass has reached. */
  conditions: number;
}

/** The values that something other than the index of a load or store uses. */
function valuesUsedAsData(body: Block): Set<Value> {
  const used = new Set<Value>();
  walk(body, (instruction) => {
    const { op, args } = instruction;
    for (let n = op === 'load' || op === 'store' ? 1 : 0; n < args.length; n++) used.add(args[n]);
    for (const block of blocksOf(instruction)) for (const value of block.values) used.add(value);
  });
  return used;
}

class Hoister {
  madeDuplicates = false;
  private readonly frames: Frame[] = [];
  /** How many loops surround each value's definition; 0 where it is missing. */
  private readonly depths = new Map<Value, number>();
  private readonly data: Set<Value>;

  constructor(body: Block) {
    this.data = valuesUsedAsData(body);
  }

  block(block: Block): Block {
    const instructions: Instruction[] = [];
    for (const instruction of block.instructions) {
      if (isPure(instruction) && this.hoist(instruction)) continue;
      this.define(instruction.results, this.frames.length);
      if (instruction.op === 'if') {
        const frame = this.frames.at(-1);
        if (frame) frame.conditions++;
        const [whenTrue, whenFalse] = blocksOf(instruction).map((arm) => this.block(arm));
        if (frame) frame.conditions--;
        instructions.push({ ...instruction, whenTrue, whenFalse });
      } else if (instruction.op === 'loop' && instruction.body.exit === 'break') {
        // It never repeats, so what left it would only hold a register for longer.
        this.define(instruction.params, this.frames.length);
        instructions.push({ ...instruction, body: this.block(instruction.body) });
      } else if (instruction.op === 'loop' || instruction.op === 'tileVisit') {
        const frame: Frame = { hoisted: [], computed: new ComputedValues(), speculated: 0, conditions: 0 };
        this.define(instruction.params, this.frames.push(frame));
        const body = this.block(instruction.body);
        this.frames.pop();
        instructions.push(...frame.hoisted, { ...instruction, body });
      } else {
        instructions.push(instruction);
      }
    }
    return { instructions, exit: block.exit, values: block.values };
  }

  private define(values: readonly Value[], depth: number): void {
    if (depth > 0) for (const value of values) this.depths.set(value, depth);
  }

  /** Moves the instruction out of as many loops as pays, and tells whether that was any. */
  private hoist(instruction: PureInstruction): boolean {
    const { frames } = this;
    const { op, args, results } = instruction;
    let floor = 0;
    for (const arg of args) floor = Math.max(floor, this.depths.get(arg) ?? 0);
    if (floor === frames.length) return false;
    // An address's constant offset is free where it is, and would cost a register outside.
    if (op === 'add' && args[1].constant !== undefined && !this.data.has(results[0])) return false;

    const speculable = isCheap(instruction) && !isVector(results[0].type);
    let depth = frames.length;
    for (; depth > floor; depth--) {
      const frame = frames[depth - 1];
      if (frame.hoisted.length >= MAX_HOISTED) break;
      if (frame.conditions > 0 && (!speculable || frame.speculated++ >= MAX_SPECULATED)) break;
    }
    if (depth === frames.length) return false;
    const { hoisted, computed } = frames[depth];
    this.madeDuplicates ||= computed.find(instruction) !== undefined;
    computed.add(instruction);
    hoisted.push(instruction);
    this.define(results, depth);
    return true;
  }
}

/** Computes pure values that a loop does not change before the loop. */
export function hoistInvariants(program: Program): Program {
  const hoister = new Hoister(program.body);
  const hoisted = { ...program, body: hoister.block(program.body) };
  // Separate arms may each have given up the same value. Rebuilding merges them.
  return hoister.madeDuplicates ? rewrite(hoisted, () => undefined) : hoisted;
}
