import {
  type Block,
  type IfInstruction,
  type Instruction,
  isPure,
  type LoopInstruction,
  type Program,
  type Value,
} from '../../ir/program.js';
import { Rewriter } from '../../ir/rewrite.js';
import type { Type } from '../../ir/types.js';
import { FALSE, i32, TRUE } from '../../ir/values.js';
import { blocksOf, contains } from '../../ir/walk.js';
import { countUses, findCollective } from '../group-structure.js';
import { asCounted, type CountedLoop, sureTrips } from './counted-loop.js';
import { StopSignal } from './signal.js';
import { POLL_INTERVAL, Workload } from './workload.js';

/** What some threads cannot do without the others. */
const MEETINGS: ReadonlySet<Instruction['op']> = new Set([
  'barrier',
  'shuffle',
  'ballot',
  'fragmentClear',
  'fragmentLoad',
  'fragmentMultiplyAdd',
]);

/**
 * The instructions left until the next poll. They pass from loop to loop, so nested ones add up. The
 * group's count is the same in all its threads, and so can decide when they meet.
 */
type Fuel = readonly [thread: Value, group: Value];
const FULL = i32(POLL_INTERVAL);

const typesOf = (values: readonly Value[]): Type[] => values.map(({ type }) => type);

/**
 * A thread that sees the flag leaves every loop around it and does nothing more, so no access ever depends
 * on a half-made value. Where threads meet, it first waits for a vote, and the whole group leaves with it.
 */
class Stopper extends Rewriter {
  readonly signal: StopSignal;
  private readonly body: Block;
  private readonly workload: Workload;
  private readonly collective: ReadonlySet<Instruction>;
  private readonly groupBlocks: ReadonlySet<Block>;
  private readonly uses: ReadonlyMap<Value, number>;
  private fuel: Fuel = [FULL, FULL];
  /** The own results of the innermost loop, if its breaks also pass the fuel and whether they are a stop. */
  private exit: readonly Type[] | undefined;

  constructor(program: Program) {
    super(() => undefined);
    this.signal = new StopSignal(this.b, program);
    this.body = program.body;
    this.workload = new Workload(program);
    this.collective = findCollective(program.body, ({ op }) => MEETINGS.has(op));
    this.groupBlocks = new Set([program.body, ...[...this.collective].flatMap(blocksOf)]);
    this.uses = countUses(program.body.instructions);
  }

  build(): Block {
    const { b, body, signal } = this;
    b.if(b.not(this.collective.size > 0 ? signal.openVoting() : signal.poll()), () => {
      if (this.workload.long.size === 0) return this.inline(body);
      this.once([], () => this.inline(body));
      // A copy must not land in shared memory that the next group has been given.
      if (contains(body, ({ op }) => op === 'copyAsync')) {
        b.effect({ op: 'commitCopies' });
        b.effect({ op: 'awaitCopies', pending: 0 });
      }
      return [];
    });
    return b.current;
  }

  override inline(block: Block): readonly Value[] {
    const { instructions } = block;
    for (let n = 0; n < instructions.length && this.b.reachable; ) {
      const end = this.endOfRun(block, n);
      if (end > n) this.runAndVote(instructions.slice(n, end));
      else this.visit(instructions[n]);
      n = Math.max(end, n + 1);
    }
    if (!this.b.reachable) return [];
    const values = block.values.map(this.get);
    return block.exit === 'yield' ? values : this.leave(values, FALSE);
  }

  override copy(instruction: Instruction, args: readonly Value[]): readonly Value[] {
    if (this.workload.long.has(instruction)) {
      if (instruction.op === 'if') return this.longIf(instruction, args[0]);
      return this.longLoop(instruction as LoopInstruction, args);
    }
    if (instruction.op !== 'loop') return super.copy(instruction, args);
    return this.withExit(undefined, () => super.copy(instruction, args));
  }

  /** Where threads that may stop alone from `start` on have to vote; `start` if there is no such place. */
  private endOfRun(block: Block, start: number): number {
    const { instructions } = block;
    const first = instructions[start];
    if (!this.groupBlocks.has(block) || !this.workload.long.has(first) || this.collective.has(first))
      return start;
    const meeting = instructions.findIndex((next, n) => n > start && this.collective.has(next));
    if (meeting >= 0) return meeting;
    return block === this.body ? start : instructions.length;
  }

  private runAndVote(instructions: readonly Instruction[]): void {
    // What does not depend on the run stays outside it, and so stays plainly uniform if it was.
    const made = new Set<Value>();
    const run: Instruction[] = [];
    for (const instruction of instructions) {
      if (isPure(instruction) && !instruction.args.some((arg) => made.has(arg))) {
        this.visit(instruction);
      } else {
        run.push(instruction);
        for (const result of instruction.results) made.add(result);
      }
    }
    const usesHere = countUses(run);
    const outliving = [...made].filter((value) => (this.uses.get(value) ?? 0) > (usesHere.get(value) ?? 0));
    const [, groupFuel] = this.fuel;
    const { results, stopped } = this.once(typesOf(outliving), () =>
      this.inline({ instructions: run, exit: 'yield', values: outliving }),
    );
    this.fuel = [this.fuel[0], groupFuel];
    this.bind(outliving, results);
    this.stopIf(this.signal.vote(stopped));
  }

  private longIf({ whenTrue, whenFalse }: IfInstruction, condition: Value): readonly Value[] {
    const before = this.fuel;
    const arm = (block: Block) => (): readonly Value[] => {
      this.fuel = before;
      return [...this.inline(block), ...this.fuel];
    };
    return this.takeFuel(this.b.if(condition, arm(whenTrue), arm(whenFalse)));
  }

  private longLoop(loop: LoopInstruction, args: readonly Value[]): readonly Value[] {
    const together = this.collective.has(loop);
    const { results, stopped } = this.loop(args, typesOf(loop.results), (params) => {
      this.bind(loop.params, params);
      const cost = this.workload.iterationCosts.get(loop) as number;
      const counted = together || this.workload.nests(loop) ? undefined : asCounted(loop);
      if (counted) return this.stretch(loop, counted, params, cost);
      const next = this.inline(loop.body);
      // At the bottom, the poll leaves the loop's own test where emitters look for it.
      if (this.b.reachable) this.spendFuel(i32(cost), together);
      return next;
    });
    this.stopIf(stopped);
    return results;
  }

  /** Runs as many iterations as lie between two polls in a loop of their own, which then pays nothing for them. */
  private stretch(
    loop: LoopInstruction,
    counted: CountedLoop,
    from: readonly Value[],
    cost: number,
  ): Value[] {
    const { b } = this;
    const { test, position, step } = counted;
    const { instructions } = loop.body;
    for (const instruction of instructions.slice(0, instructions.indexOf(test) + 1)) this.visit(instruction);
    const trips = sureTrips(b, counted, this.get, Math.ceil(POLL_INTERVAL / cost));
    const end = b.add(from[position], b.mul(b.bitcast(trips, from[position].type), step));
    const reached = this.withExit(undefined, () =>
      b.loop(from, typesOf(from), (params) => {
        this.bind(loop.params, params);
        b.if(b.eq(params[position], end), () => b.break(params));
        return this.inline({ ...loop.body, instructions: instructions.filter((other) => other !== test) });
      }),
    );
    this.spendFuel(b.mul(b.bitcast(trips, 'i32'), cost), false);
    return reached;
  }

  private spendFuel(cost: Value, together: boolean): void {
    const { b, signal, fuel } = this;
    const left = b.sub(fuel[together ? 1 : 0], cost);
    const [next] = b.if(
      b.lt(left, 0),
      () => {
        this.fuel = together ? [fuel[0], FULL] : [FULL, fuel[1]];
        this.stopIf(together ? signal.pollTogether() : signal.poll());
        return [FULL];
      },
      () => [left],
    );
    this.fuel = together ? [fuel[0], next] : [next, fuel[1]];
  }

  private stopIf(stopped: Value): void {
    const { b } = this;
    const zeros = (): Value[] => (this.exit as readonly Type[]).map((type) => b.literal(type, 0));
    b.if(stopped, () => this.leave(zeros(), TRUE));
  }

  private leave(values: readonly Value[], stopped: Value): Value[] {
    this.b.break(this.exit ? [...values, ...this.fuel, stopped] : values);
    return [];
  }

  /** A loop that never repeats gives a stop somewhere to go. */
  private once(types: readonly Type[], body: () => readonly Value[]): { results: Value[]; stopped: Value } {
    return this.loop([], types, () => this.leave(body(), FALSE));
  }

  private loop(
    initial: readonly Value[],
    types: readonly Type[],
    body: (params: readonly Value[]) => readonly Value[],
  ): { results: Value[]; stopped: Value } {
    const all = this.withExit(types, () =>
      this.b.loop([...initial, ...this.fuel], [...types, 'i32', 'i32', 'bool'], (params) => [
        ...body(this.takeFuel(params)),
        ...this.fuel,
      ]),
    );
    return { results: this.takeFuel(all.slice(0, -1)), stopped: all[all.length - 1] };
  }

  /** Keeps the fuel from the end of a list, and gives the rest. */
  private takeFuel(values: readonly Value[]): Value[] {
    this.fuel = [values[values.length - 2], values[values.length - 1]];
    return values.slice(0, -2);
  }

  private withExit<T>(exit: readonly Type[] | undefined, build: () => T): T {
    const outer = this.exit;
    this.exit = exit;
    const built = build();
    this.exit = outer;
    return built;
  }
}

/** Adds a last buffer, the stop flag, and makes a fully lowered program end soon after that is raised. */
export function makeStoppable(program: Program): Program {
  const stopper = new Stopper(program);
  return { ...program, buffers: [...program.buffers, stopper.signal.buffer], body: stopper.build() };
}
