import type { Builder } from '../../ir/builder.js';
import { type IfInstruction, isPure, type LoopInstruction, type Value } from '../../ir/program.js';
import { blocksOf } from '../../ir/walk.js';
import { breaksIn } from '../../opt/loops.js';

/** A stretch of at most 2^16 such steps cannot wrap all the way round. */
const LARGEST_STEP = 2 ** 15;

/** A loop whose only exit is a test at its head, of a 32-bit counter that steps towards a fixed bound. */
export interface CountedLoop {
  readonly test: IfInstruction;
  /** The counter's place among the loop's parameters. */
  readonly position: number;
  readonly step: number;
  /** The loop goes on while `lower + gap <= upper`. One of the two is the counter. */
  readonly lower: Value;
  readonly upper: Value;
  readonly gap: 0 | 1;
}

function stepOf(counter: Value, { source }: Value): number {
  const steps = source?.op === 'add' && source.args[0] === counter;
  return steps && typeof source.args[1].constant === 'number' ? source.args[1].constant | 0 : 0;
}

export function asCounted({ params, body }: LoopInstruction): CountedLoop | undefined {
  const test = body.instructions.find((instruction) => !isPure(instruction));
  if (test?.op !== 'if' || test.results.length > 0) return undefined;
  const [exit, ...otherExits] = breaksIn(body);
  const arms = blocksOf(test);
  if (otherExits.length > 0 || !arms.includes(exit) || arms.some((arm) => arm.instructions.length > 0))
    return undefined;
  const negated = test.args[0].source?.op === 'not';
  const comparison = (negated ? test.args[0].source?.args[0] : test.args[0])?.source;
  if (comparison?.op !== 'lt' && comparison?.op !== 'le') return undefined;

  const goesOnIfTrue = exit === (negated ? test.whenTrue : test.whenFalse);
  const [lower, upper] = goesOnIfTrue ? comparison.args : comparison.args.toReversed();
  if (lower.type !== 'i32' && lower.type !== 'u32') return undefined;
  const changing = new Set(params);
  for (const { args, results } of body.instructions.slice(0, body.instructions.indexOf(test)))
    if (args.some((arg) => changing.has(arg))) changing.add(results[0]);
  const rises = changing.has(lower);
  const [counter, bound] = rises ? [lower, upper] : [upper, lower];
  const position = params.indexOf(counter);
  if (position < 0 || changing.has(bound)) return undefined;
  const step = stepOf(counter, body.values[position]);
  if (Math.sign(step) !== (rises ? 1 : -1) || Math.abs(step) > LARGEST_STEP) return undefined;
  return { test, position, step, lower, upper, gap: (comparison.op === 'lt') === goesOnIfTrue ? 1 : 0 };
}

/** How many of the next `most` iterations are sure to pass the test, given that the first has. */
export function sureTrips(
  b: Builder,
  { lower, upper, gap, step }: CountedLoop,
  get: (old: Value) => Value,
  most: number,
): Value {
  const room = b.bitcast(b.sub(b.sub(get(upper), get(lower)), gap), 'u32');
  return b.add(b.binary('min', b.div(room, Math.abs(step)), most - 1), 1);
}
