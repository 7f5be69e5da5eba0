import type { Block, Instruction, LoopInstruction, Program } from '../../ir/program.js';
import { blocksOf } from '../../ir/walk.js';
import { countTrips } from '../../opt/unroll.js';

/** About how many instructions a thread runs between two looks at the flag. */
export const POLL_INTERVAL = 2 ** 16;
/** A barrier waits for all the other threads. */
const BARRIER_COST = 32;
/** Counting a loop's iterations takes time for each, so no more are counted than a large group has threads. */
const SHORT_LOOP = { trips: 1024, instructions: POLL_INTERVAL, earlyExits: true };

/** Finds the loops that may outlast `POLL_INTERVAL`. */
export class Workload {
  /** Those loops, and the ifs and loops around them. */
  readonly long = new Set<Instruction>();
  /** For each such loop, the instructions of one iteration, with those of a long loop inside counted once. */
  readonly iterationCosts = new Map<LoopInstruction, number>();
  private readonly threads: number;

  constructor({ body, threads }: Program) {
    this.threads = threads;
    this.blockCost(body);
  }

  /** Whether there is another long loop inside. */
  nests({ body }: LoopInstruction): boolean {
    return body.instructions.some((instruction) => this.long.has(instruction));
  }

  private blockCost({ instructions }: Block): number {
    return instructions.reduce((sum, instruction) => sum + this.cost(instruction), 0);
  }

  private cost(instruction: Instruction): number {
    const before = this.long.size;
    const own = instruction.op === 'barrier' ? BARRIER_COST : 1;
    const once = blocksOf(instruction).reduce((sum, block) => sum + this.blockCost(block), own);
    if (this.long.size > before) this.long.add(instruction);
    if (instruction.op !== 'loop') return once;
    if (!this.long.has(instruction)) {
      const trips = countTrips(instruction, (value) => value, this.threads, SHORT_LOOP) ?? Infinity;
      if (trips * once <= POLL_INTERVAL) return Math.max(trips, 1) * once;
    }
    this.long.add(instruction);
    this.iterationCosts.set(instruction, once);
    return once;
  }
}
