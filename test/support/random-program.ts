import assert from 'node:assert/strict';
import { interpret, type Launch } from '../../src/compiler/interpreter/index.js';
import { normalise } from '../../src/compiler/ir/evaluate.js';
import type { Literal, Program } from '../../src/compiler/ir/program.js';
import { rewrite } from '../../src/compiler/ir/rewrite.js';
import { type ElementType, isFloat, registerOf } from '../../src/compiler/ir/types.js';
import { PARAMS } from '../../src/core/backend.js';
import type { Triple } from '../../src/core/capabilities.js';
import { HOST_ARRAYS } from '../../src/core/dtypes.js';
import { roundUp } from '../../src/core/sizes.js';
import { createRandom } from './random.js';
import { Context, type Features, PARAM_BYTES, SCALAR_OFFSETS } from './random-context.js';
import { elementBytes, randomLiteral } from './random-literals.js';
import { Statements } from './random-statements.js';

export type { Features } from './random-context.js';

/** A program with one defined outcome, and a launch for it. */
export interface RandomCase {
  readonly seed: number;
  readonly program: Program;
  readonly groups: Triple;
  readonly params: Uint8Array;
  /** The contents before the launch, in binding order. Each is a multiple of 16 bytes. Do not change them. */
  readonly buffers: readonly Uint8Array[];
}

// biome-ignore lint/suspicious/noConfusingVoidType: a runner that works in place returns nothing
type Outcome = readonly Uint8Array[] | void;

/** Runs the case on the given copies of its buffers, and changes them or returns what became of them. */
export type Runner = (buffers: Uint8Array[]) => Outcome | Promise<Outcome>;

/** Only scalar arithmetic and plain buffers. Spread it, and switch on what a test is about. */
export const NO_FEATURES = {
  vectors: false,
  i64: false,
  f64: false,
  narrow: false,
  controlFlow: false,
  locals: false,
  shared: false,
  teams: false,
  atomics: false,
  floatAtomics: false,
  atomics64: false,
  tiles: false,
  asyncCopies: false,
  checked: false,
} as const satisfies Partial<Features>;

const ALL_FEATURES = Object.fromEntries(Object.keys(NO_FEATURES).map((name) => [name, true])) as Record<
  keyof typeof NO_FEATURES,
  boolean
>;

/** Enough elements of any type to fill a vector. */
const PADDING = 16;

/**
 * Draws a program that ends and has no races. Every feature is on unless `options` says otherwise,
 * and half of all seeds are `checked`. For Vulkan, pass `inexactFloats: false`.
 */
export function randomProgram(seed: number, options: Partial<Features> = {}): RandomCase {
  const random = createRandom(seed);
  const features: Features = {
    ...ALL_FEATURES,
    checked: random.int(2) === 0,
    inexactFloats: true,
    unsimplified: false,
    threads: random.pick([1, 6, 8, 16, 32, 32, 64]),
    groups: random.pick<Triple>([
      [1, 1, 1],
      [2, 1, 1],
      [3, 1, 1],
      [1, 2, 1],
      [2, 1, 2],
    ]),
    statements: 50,
    ...options,
  };
  const context = new Context(random, features);
  new Statements(context).body();

  const draw = (element: ElementType): Literal => randomLiteral(random, element, features.inexactFloats);
  const params = new Uint8Array(PARAM_BYTES);
  params.set(new Uint8Array(Int32Array.from(features.groups).buffer), PARAMS.groupCount);
  for (const [type, offset] of Object.entries(SCALAR_OFFSETS) as [ElementType, number][]) {
    params.set(
      elementBytes(type, 1, () => draw(type)),
      offset,
    );
  }
  const buffers = context.buffers.map(({ memory: { name, element, lengthParam }, length }) => {
    params.set(
      elementBytes('i32', 1, () => length),
      lengthParam,
    );
    const marker = normalise(registerOf(element), 5);
    const blank = name === 'counters' || name.endsWith('Results');
    return elementBytes(element, roundUp(length, PADDING), () => (blank ? marker : draw(element)));
  });
  const program: Program = {
    name: `random${seed}`,
    threads: features.threads,
    buffers: context.buffers.map(({ memory }) => memory),
    paramBytes: PARAM_BYTES,
    checked: features.checked,
    body: context.b.current,
  };
  return { seed, program, groups: features.groups, params, buffers };
}

/** The interpreter rounds `mulAdd` twice and GPUs once. Both are allowed, and all else has to agree exactly. */
export function unfused(program: Program): Program {
  return rewrite(program, ({ op }, [x, y, z], { b }) =>
    op === 'mulAdd' ? [b.add(b.mul(x, y), z)] : undefined,
  );
}

export function copyBuffers({ buffers }: RandomCase): Uint8Array[] {
  return buffers.map((buffer) => buffer.slice());
}

/** The buffers after the interpreter has run the case's program, or another form of it. */
export function interpretCase(
  randomCase: RandomCase,
  program: Program = randomCase.program,
  options: Partial<Launch> = {},
): Uint8Array[] {
  const buffers = copyBuffers(randomCase);
  interpret(program, { buffers, params: randomCase.params, groups: randomCase.groups, ...options });
  return buffers;
}

/** Compares element by element. All NaNs are equal, and the two zeros are not. */
export function assertSameBuffers(
  randomCase: RandomCase,
  actual: readonly Uint8Array[],
  expected: readonly Uint8Array[] = interpretCase(randomCase),
): void {
  for (const { name, element, binding } of randomCase.program.buffers) {
    const { byteLength } = expected[binding];
    const [found, wanted] = [actual, expected].map((side) =>
      Uint8Array.from(side[binding].subarray(0, byteLength)),
    );
    if (Buffer.compare(found, wanted) === 0) continue;
    const [got, want] = [found, wanted].map(({ buffer }) => new HOST_ARRAYS[element](buffer));
    for (let index = 0; index < want.length; index++) {
      if (Object.is(got[index], want[index])) continue;
      const show = (value: Literal): string =>
        isFloat(element) && Object.is(value, -0) ? '-0' : String(value);
      assert.fail(
        `Seed ${randomCase.seed}: ${name}[${index}] is ${show(got[index])}, not ${show(want[index])}.`,
      );
    }
  }
}

export async function assertMatchesInterpreter(randomCase: RandomCase, run: Runner): Promise<void> {
  const buffers = copyBuffers(randomCase);
  assertSameBuffers(randomCase, (await run(buffers)) ?? buffers);
}
