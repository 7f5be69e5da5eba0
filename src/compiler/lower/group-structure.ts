import {
  type Block,
  type Instruction,
  isPure,
  type Memory,
  type Program,
  type PureInstruction,
  type Value,
} from '../ir/program.js';
import { blocksOf, memoriesOf, walk } from '../ir/walk.js';

/** A value that takes more operations than this to make again is kept in memory instead. */
const MOST_RECOMPUTED = 8;
const SLOW_OPS: ReadonlySet<string> = new Set(['div', 'rem', 'sqrt']);

function breaksOut(instruction: Instruction): boolean {
  if (instruction.op !== 'if') return false;
  return blocksOf(instruction).some((arm) => arm.exit === 'break' || arm.instructions.some(breaksOut));
}

/** Calls `use` for each operand of the instructions, and of everything inside them. */
export function forEachUse(instructions: readonly Instruction[], use: (value: Value) => void): void {
  walk({ instructions, exit: 'yield', values: [] }, (instruction) => {
    instruction.args.forEach(use);
    for (const block of blocksOf(instruction)) block.values.forEach(use);
  });
}

export function countUses(instructions: readonly Instruction[]): Map<Value, number> {
  const counts = new Map<Value, number>();
  forEachUse(instructions, (value) => counts.set(value, (counts.get(value) ?? 0) + 1));
  return counts;
}

/** The instructions at which threads meet, the ifs and loops around them, and the ifs that leave those loops. */
export function findCollective(body: Block, meets: (instruction: Instruction) => boolean): Set<Instruction> {
  const collective = new Set<Instruction>();
  function markMeetings(block: Block): boolean {
    const before = collective.size;
    for (const instruction of block.instructions) {
      const inner = blocksOf(instruction).filter(markMeetings);
      if (meets(instruction) || inner.length > 0) collective.add(instruction);
    }
    return collective.size > before;
  }
  function markExits(block: Block): void {
    for (const instruction of block.instructions) {
      if (breaksOut(instruction)) collective.add(instruction);
      if (collective.has(instruction)) blocksOf(instruction).forEach(markExits);
    }
  }
  if (markMeetings(body)) markExits(body);
  return collective;
}

/**
 * Sorts a program into what a group does together and the runs between, which each thread does
 * alone. It describes the values of collective blocks only, and not those nested in a run.
 */
export class GroupStructure {
  /** Barriers and the control flow that they make collective. All of it is uniform. */
  readonly collective: ReadonlySet<Instruction>;
  /** Values that are not plainly the same in every thread. */
  readonly varying = new Set<Value>();
  /** Varying values that follow cheaply from the thread's index and uniform values. */
  readonly recomputed = new Map<Value, { instruction: PureInstruction; cost: number }>();
  /** Local arrays whose contents may outlive a run, so that threads cannot take turns with one copy. */
  readonly lastingArrays = new Set<Memory>();

  constructor({ body }: Program) {
    this.collective = findCollective(body, ({ op }) => op === 'barrier');
    if (this.collective.size === 0) {
      this.markVarying(body, [], []);
    } else {
      for (let known = -1; known < this.varying.size; ) {
        known = this.varying.size;
        this.markVarying(body, [], []);
      }
      this.markLastingArrays(body);
    }
    this.markRecomputed(body);
  }

  private markVarying(block: Block, yieldsTo: readonly Value[], breaksTo: readonly Value[]): void {
    const { varying } = this;
    const flow = (sources: readonly Value[], targets: readonly Value[]): void => {
      for (const [n, source] of sources.entries()) if (varying.has(source)) varying.add(targets[n]);
    };
    for (const instruction of block.instructions) {
      const { op, args, results } = instruction;
      if (!this.collective.has(instruction)) {
        const uniform = isPure(instruction) && op !== 'thread' && !args.some((arg) => varying.has(arg));
        if (!uniform) for (const result of results) varying.add(result);
      } else if (op === 'loop') {
        flow(args, instruction.params);
        this.markVarying(instruction.body, instruction.params, results);
      } else {
        for (const arm of blocksOf(instruction)) this.markVarying(arm, results, breaksTo);
      }
    }
    flow(block.values, block.exit === 'yield' ? yieldsTo : breaksTo);
  }

  private markRecomputed(block: Block): void {
    const costOf = (value: Value): number =>
      this.varying.has(value) ? (this.recomputed.get(value)?.cost ?? Infinity) : 0;
    for (const instruction of block.instructions) {
      if (this.collective.has(instruction))
        for (const inner of blocksOf(instruction)) this.markRecomputed(inner);
      if (!isPure(instruction) || !this.varying.has(instruction.results[0])) continue;
      const { op, args, results } = instruction;
      if (SLOW_OPS.has(op) && args[1]?.constant === undefined) continue;
      const cost = args.reduce((sum, arg) => sum + costOf(arg), op === 'thread' ? 0 : 1);
      if (cost <= MOST_RECOMPUTED) this.recomputed.set(results[0], { instruction, cost });
    }
  }

  private markLastingArrays(body: Block): void {
    const firstRun = new Map<Memory, number>();
    let run = 0;
    for (const outer of body.instructions) {
      const isCollective = this.collective.has(outer);
      if (isCollective) run++;
      walk({ ...body, instructions: [outer] }, (instruction) => {
        for (const memory of memoriesOf(instruction)) {
          if (memory.space !== 'local') continue;
          if (!firstRun.has(memory)) firstRun.set(memory, run);
          if (isCollective || firstRun.get(memory) !== run) this.lastingArrays.add(memory);
        }
      });
    }
  }
}
