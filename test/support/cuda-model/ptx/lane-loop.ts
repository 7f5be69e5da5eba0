import type { Fit, Form } from './form.js';
import { isSigned, type PtxType, TYPE_BITS } from './types.js';
import type { LaneCode, Names, Run, Slot, View } from './warp.js';

/** 64-bit integers are bigint. Predicates come in as 0 or 1, and 16-bit floats as their bits. */
export type Scalar = number | bigint;

/**
 * What an instruction computes in one lane: a function, or an expression in `a`, `b` and `c`, which is
 * faster in a compiled thread. Its result is wrapped or rounded to the result's type.
 */
export type Operation = string | ((...operands: never[]) => Scalar | boolean);

export interface Typed {
  readonly slot: Slot;
  readonly type: PtxType;
}

/** The NaN that every f32 instruction gives. */
const CANONICAL_NAN = 0x7fffffff;

/** Generated source starts with this. */
export const OPEN_FILE = 'const { i32, f32, f64, i64, u64 } = w;';

/** Names that lead to the warp's file, given how to write a number or an object. */
export const namesInFile = (name: (value: number | object) => string): Names => ({
  word: ({ at, words }, half = 0) => `i32[${name(at + half)} + lane * ${words}]`,
  element: ({ at }, view) => `${view}[${name(view === 'f32' ? at : at / 2)} + lane]`,
  object: name,
});

function narrowed(word: string, type: PtxType): string {
  const spare = 32 - TYPE_BITS[type];
  return `${word} << ${spare} ${isSigned(type) ? '>>' : '>>>'} ${spare}`;
}

function viewOf(type: PtxType): View | undefined {
  if (type === 'f32' || type === 'f64') return type;
  if (TYPE_BITS[type] !== 64) return undefined;
  return isSigned(type) ? 'i64' : 'u64';
}

export function read({ slot, type }: Typed, names: Names): string {
  const view = viewOf(type);
  return view ? names.element(slot, view) : narrowed(names.word(slot), type);
}

function write({ slot, type }: Typed, { word, element }: Names): string {
  const view = viewOf(type);
  if (view === 'f32')
    return `if (value === value) ${element(slot, view)} = value; else ${word(slot)} = ${CANONICAL_NAN};`;
  if (view) return `${element(slot, view)} = value;`;
  const low = `${word(slot)} = ${narrowed('value', type)} | 0;`;
  return slot.words === 1 ? low : `${low} ${word(slot, 1)} = ${isSigned(type) ? `${word(slot)} >> 31` : 0};`;
}

type LoopMaker = (...bound: unknown[]) => Run;
const makers = new Map<string, LoopMaker>();

/**
 * A loop that runs some code in each lane. Each opcode gets a copy of the loop's source, so that
 * the engine sees one operation there and inlines it. The copy then serves every kernel.
 */
export function eachLane({ statement }: Form, code: LaneCode): Run {
  const bound: unknown[] = [];
  const key = `// ${statement.opcode}\n${code(namesInFile((value) => `bound${bound.push(value) - 1}`))}`;
  let maker = makers.get(key);
  if (!maker) {
    const body = `return (w, lanes) => {
      ${OPEN_FILE}
      for (let rest = lanes; rest; rest &= rest - 1) {
        const lane = 31 - Math.clz32(rest & -rest);
        ${key}
      }
    }`;
    maker = new Function(...bound.map((_, n) => `bound${n}`), body) as LoopMaker;
    makers.set(key, maker);
  }
  return Object.assign(maker(...bound), { code });
}

/** Applies an operation in each lane. */
export function laneLoop(form: Form, target: Typed, sources: readonly Typed[], operation: Operation): Run {
  return eachLane(form, (names) => {
    const operands = sources.map((source) => read(source, names));
    const result =
      typeof operation === 'string'
        ? `${operands.map((operand, n) => `${'abc'[n]} = ${operand}`)}, value = ${operation}`
        : `value = ${names.object(operation)}(${operands})`;
    return `const ${result}; ${write(target, names)}`;
  });
}

/** Decodes the usual `op d, a, b`, given the types of d, a and b. */
export function compute(form: Form, types: readonly PtxType[], operation: Operation, fit?: Fit): Run {
  const [target, ...sources] = form.operands(types.length).map((operand, n) => ({
    slot: n === 0 ? form.target(operand, types[n], fit) : form.source(operand, types[n], fit),
    type: types[n],
  }));
  return laneLoop(form, target, sources, operation);
}

/** The same where the result and all `count` operands have one type. */
export function computeAlike(form: Form, type: PtxType, count: number, operation: Operation): Run {
  return compute(form, Array(count + 1).fill(type), operation);
}
