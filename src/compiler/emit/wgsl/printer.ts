import {
  type Block,
  type EffectInstruction,
  type IfInstruction,
  type Instruction,
  isPure,
  type LoopInstruction,
  type Memory,
  type Program,
  type PureInstruction,
  type Value,
} from '../../ir/program.js';
import { type Access, packWords, WORD_BYTES } from './accessors.js';
import { arithmetic, literal, ofBits, toBits, typeOf } from './arithmetic.js';
import { argumentWord } from './bindings.js';
import { chainFrom, type Link } from './chains.js';
import { Helpers } from './helpers.js';
import { atomicAccess, Memories } from './memories.js';
import { notLowered } from './not-lowered.js';
import { unprovenBranches } from './unproven-branches.js';

/** The variables that a `break` assigns, and whether there has been one. */
interface LoopExit {
  readonly variables: readonly string[];
  reached: boolean;
}

/** Prints the statements of a lowered program. They may use `thread`, `group` and, in a team, `lane`. */
export class Printer {
  readonly lines: string[] = [];
  readonly helpers = new Helpers();
  readonly memories = new Memories();
  private readonly unproven: ReadonlySet<Instruction>;
  private readonly names = new Map<Value, string>();
  private readonly loopExits: LoopExit[] = [];
  private nameCount = 0;
  private indent = '';

  constructor(program: Program) {
    this.unproven = unprovenBranches(program);
    this.block(program.body, []);
  }

  private name = (value: Value): string =>
    value.constant === undefined
      ? (this.names.get(value) as string)
      : literal(this.helpers, typeOf(value), value.constant);

  private bits = (value: Value): string => toBits(typeOf(value), this.name(value));

  private line(text: string): void {
    this.lines.push(this.indent + text);
  }

  private declare(keyword: 'let' | 'var', expression: string): string {
    const name = `v${this.nameCount++}`;
    this.line(`${keyword} ${name} = ${expression};`);
    return name;
  }

  private define(value: Value, expression: string): void {
    this.names.set(value, this.declare('let', expression));
  }

  private receive(results: readonly Value[], bits: readonly string[]): void {
    for (const [n, result] of results.entries()) this.define(result, ofBits(typeOf(result), bits[n]));
  }

  /** Variables for the results of an `if` or a loop, which nothing assigns after it. */
  private resultVariables(results: readonly Value[]): string[] {
    return results.map((result) => {
      const variable = this.declare('var', `${typeOf(result)}()`);
      this.names.set(result, variable);
      return variable;
    });
  }

  private block(block: Block, onYield: readonly string[], prologue?: () => void): void {
    const outer = this.indent;
    this.indent += '  ';
    prologue?.();
    for (const step of block.instructions) {
      if (isPure(step)) this.define(step.results[0], this.pure(step));
      else if (step.op === 'if') this.branch(step);
      else if (step.op === 'loop') this.loop(step);
      else if (step.op === 'tileVisit') throw notLowered(step.op);
      else this.receive(step.results, this.effect(step));
    }
    const exit = block.exit === 'break' ? this.loopExits.at(-1) : undefined;
    for (const [n, value] of block.values.entries())
      this.line(`${(exit?.variables ?? onYield)[n]} = ${this.name(value)};`);
    if (exit) {
      exit.reached = true;
      this.line('break;');
    }
    this.indent = outer;
  }

  private pure(step: PureInstruction): string {
    const { op, args, results, immediates } = step;
    if (op === 'thread') return 'thread';
    if (op === 'group') return `i32(group.${'xyz'[immediates[0]]})`;
    if (op === 'param') return ofBits(typeOf(results[0]), argumentWord(immediates[0] / WORD_BYTES));
    const operands = args.map(this.name);
    // WGSL evaluates an expression of constants itself, and refuses one that overflows. A `let` is no constant.
    if (args.every(({ constant }) => constant !== undefined)) operands[0] = this.declare('let', operands[0]);
    return arithmetic(this.helpers, step, operands);
  }

  /** Gives the bits of each result. */
  private effect(step: EffectInstruction): string[] {
    const { args, results } = step;
    const [first, ...rest] = args;
    const access = (memory: Memory, kind: string, ...values: string[]): string =>
      this.memories.call(memory, kind as Access, [this.name(first), ...values]);
    switch (step.op) {
      case 'load': {
        const loaded = access(step.memory, `load${results.length}`);
        if (results.length === 1) return [loaded];
        const words = this.declare('let', loaded);
        return results.map((_, n) => `${words}[${n}]`);
      }
      case 'store':
        this.line(`${access(step.memory, `store${rest.length}`, packWords(rest.map(this.bits)))};`);
        return [];
      case 'atomic':
        return [access(step.memory, atomicAccess(step.memory, step.kind), ...rest.map(this.bits))];
      case 'barrier':
        this.line('storageBarrier(); workgroupBarrier();');
        return [];
      case 'shuffle': {
        const source = `(lane & ~${step.width - 1}u) | (${this.bits(rest[0])} & ${step.width - 1}u)`;
        return [`subgroupShuffle(${this.bits(first)}, ${source})`];
      }
      case 'ballot': {
        const votes = `subgroupBallot(${this.name(first)})[lane / 32u]`;
        return [`(${votes} >> (lane & ${32 - step.width}u)) & ${2 ** step.width - 1}u`];
      }
      default:
        throw notLowered(step.op);
    }
  }

  private condition(step: IfInstruction): string {
    const condition = this.name(step.args[0]);
    return this.unproven.has(step) ? this.helpers.call('agreed', 'thread', condition) : condition;
  }

  private chain(links: readonly Link[], variables: readonly string[]): void {
    this.line('switch (0) { default {');
    for (const { branch, endsWhen, ending, onward } of links) {
      this.line(`if (${this.condition(branch)} == ${endsWhen}) {`);
      this.block(ending, variables);
      this.line('break; }');
      this.block(onward, variables);
    }
    this.line('} }');
  }

  private branch(step: IfInstruction): void {
    const { results, whenTrue, whenFalse } = step;
    const variables = this.resultVariables(results);
    const links = chainFrom(step);
    if (links) {
      this.chain(links, variables);
      return;
    }
    this.line(`if (${this.condition(step)}) {`);
    this.block(whenTrue, variables);
    if (whenFalse.instructions.length + results.length > 0 || whenFalse.exit === 'break') {
      this.line('} else {');
      this.block(whenFalse, variables);
    }
    this.line('}');
  }

  private loop({ args, params, body, results }: LoopInstruction): void {
    const exit = { variables: this.resultVariables(results), reached: false };
    const carried = args.map((arg) => this.declare('var', this.name(arg)));
    this.line('loop {');
    const start = this.lines.length;
    this.loopExits.push(exit);
    // Each step works on copies, so that the yield can assign the variables in any order.
    this.block(body, carried, () => {
      for (const [n, param] of params.entries()) this.define(param, carried[n]);
    });
    this.loopExits.pop();
    // WGSL refuses a loop that has no exit.
    if (!exit.reached) this.lines.splice(start, 0, `${this.indent}  if (false) { break; }`);
    this.line('}');
  }
}
