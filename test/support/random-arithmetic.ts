import type { PureOp } from '../../src/compiler/ir/ops.js';
import type { Value } from '../../src/compiler/ir/program.js';
import { bitsOf, isFloat, isVector, lanesOf, type Type } from '../../src/compiler/ir/types.js';
import { acceptsTypes, SIGNATURES } from '../../src/compiler/ir/verify-pure.js';
import type { Context, Scope } from './random-context.js';

export interface Overload {
  readonly op: PureOp;
  readonly operands: readonly Type[];
  readonly result: Type;
}

const INEXACT: readonly PureOp[] = ['div', 'sqrt', 'mulAdd'];
/** The operations of index arithmetic, which simplification has most rules for. */
const INDEXING: readonly PureOp[] = [
  'add',
  'add',
  'sub',
  'mul',
  'shl',
  'shr',
  'div',
  'rem',
  'and',
  'or',
  'xor',
];
const MADE_BY_LOWERING: readonly PureOp[] = ['lowWord', 'highWord', 'joinWords'];
const COMPARISONS: readonly PureOp[] = ['eq', 'ne', 'lt', 'le'];

/** Every way to call an operation that has operands, on the given types. */
export function overloadsOn(types: readonly Type[]): Overload[] {
  const overloads: Overload[] = [];
  for (const op of Object.keys(SIGNATURES) as PureOp[]) {
    if (MADE_BY_LOWERING.includes(op)) continue;
    for (const first of types) {
      for (const result of types) {
        const operands = SIGNATURES[op](first, result) || [];
        if (operands[0] === first && acceptsTypes(op, operands, result))
          overloads.push({ op, operands, result });
      }
    }
  }
  return overloads;
}

const overloadCache = new Map<string, Overload[]>();

/** Draws pure operations. */
export class Arithmetic {
  private readonly context: Context;
  /** Grouped by operation, so that those with many overloads do not crowd out the rest. */
  private readonly families: Overload[][];

  constructor(context: Context) {
    const { types, features } = context;
    const overloads = overloadCache.get(String(types)) ?? overloadsOn(types);
    overloadCache.set(String(types), overloads);
    const families = new Map<string, Overload[]>();
    for (const overload of overloads) {
      const { op, operands, result } = overload;
      if (!features.inexactFloats && isFloat(result) && INEXACT.includes(op)) continue;
      const family = `${op} ${isVector(operands[0])}`;
      families.set(family, [...(families.get(family) ?? []), overload]);
    }
    this.context = context;
    this.families = [...families.values()];
  }

  any(scope: Scope): Value {
    const { random } = this.context;
    return this.apply(scope, random.pick(random.pick(this.families)));
  }

  /** A fresh value of one type. */
  of(scope: Scope, type: Type): Value {
    const { random } = this.context;
    const fitting = this.families.map((family) => family.filter(({ result }) => result === type));
    return this.apply(scope, random.pick(random.pick(fitting.filter(({ length }) => length > 0))));
  }

  /** A chain of integer operations with small constants, as indexes are made. */
  indexChain(scope: Scope): Value {
    const { context } = this;
    const { b, random } = context;
    const type = random.pick(context.types.filter((candidate) => /^[iu]\d+$/.test(candidate)));
    const small = (of: Type): Value => b.literal(of, random.pick([-1, 0, 1, 2, 3, 4, 8, 15, 31, 32, 64]));
    let value = context.chance(0.4) ? b.thread() : context.value(scope, type);
    const links = [value];
    for (let step = random.int(5); step >= 0; step--) {
      const op = random.pick(INDEXING);
      if (op === 'shl' || op === 'shr') value = b.pure(op, [value, small('i32')]);
      else value = b.pure(op, [value, context.chance(0.7) ? small(value.type) : random.pick(links)]);
      links.push(value);
    }
    if (context.chance(0.7)) return value;
    const sides = [value, small(value.type)];
    return b.pure(random.pick(COMPARISONS), context.chance(0.7) ? sides : sides.reverse());
  }

  private apply(scope: Scope, { op, operands, result }: Overload): Value {
    const { context } = this;
    const { b, random } = context;
    const args = operands.map((type, n) =>
      n > 0 && context.chance(0.2) ? context.literal(type) : context.value(scope, type),
    );
    if (op === 'bitcast' || op === 'floatToHalf') args[0] = context.withoutNaN(args[0]);
    // A mask that cuts through a float's bits would show which NaN it is.
    if (op === 'select' && isVector(operands[0]) && isFloat(result)) args[0] = b.lt(args[0], 0);
    if (op === 'lookup' && context.chance(0.7)) args[1] = b.and(args[1], 31);

    const lanes = lanesOf(operands[0]);
    let immediates: number[] = [];
    if (op === 'lane' || op === 'withLane') immediates = [random.int(lanes)];
    if (op === 'permute') immediates = Array.from({ length: lanes }, () => random.int(2 * lanes));
    if (op === 'convert' && operands[0] === result) return args[0];
    const value = b.pure(op, args, result, immediates);
    const mayShrink = op === 'mul' || op === 'bitcast' || (op === 'convert' && bitsOf(operands[0]) === 64);
    return mayShrink ? context.withoutSubnormals(value) : value;
  }
}
