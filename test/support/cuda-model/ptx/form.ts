import { PtxError } from './errors.js';
import type { Operand, PtxModule, Scope, Statement } from './parse.js';
import type { PlacedVariable, Register, Symbols } from './symbols.js';
import { isFloat, isInteger, isType, isUntyped, type PtxType, TYPE_BITS } from './types.js';
import type { Action, Slot } from './warp.js';

export type Decoders = Record<string, (form: Form) => Action>;

/** `ld`, `st` and `cvt` take registers wider than their type. Every other instruction needs the same size. */
export type Fit = 'exact' | 'or wider';

/** One statement being decoded. A modifier that no decoder takes makes the instruction unknown. */
export class Form {
  readonly name: string;
  readonly reads: Slot[] = [];
  readonly writes: Slot[] = [];
  private readonly modifiers: string[];

  constructor(
    readonly statement: Statement,
    private readonly symbols: Symbols,
    private readonly module: PtxModule,
  ) {
    [this.name, ...this.modifiers] = statement.opcode.split('.');
  }

  has(...choices: readonly string[]): boolean {
    return this.modifiers.some((modifier) => choices.includes(modifier));
  }

  take<const T extends string>(...choices: readonly T[]): T | undefined {
    const at = this.modifiers.findIndex((modifier) => choices.includes(modifier as T));
    if (at < 0) return undefined;
    // The caller's own string, which the engine compares by identity.
    return choices[choices.indexOf(this.modifiers.splice(at, 1)[0] as T)];
  }

  need<const T extends string>(...choices: readonly T[]): T {
    return this.take(...choices) ?? this.fail(`One of .${choices.join(', .')} is required`);
  }

  /** Takes the next of the instruction's types. */
  type(allowed: readonly PtxType[]): PtxType {
    const type = this.modifiers.find(isType);
    return type && allowed.includes(type) ? this.need(type) : this.fail('Unexpected instruction types');
  }

  requires(target: number, version: number): void {
    if (this.module.target < target) this.fail(`.target sm_${target} or higher is required`);
    if (this.module.version < version)
      this.fail(`PTX ISA .version ${(version / 10).toFixed(1)} or later is required`);
  }

  operands(least: number, most = least): readonly Operand[] {
    const { operands } = this.statement;
    return operands.length >= least && operands.length <= most ? operands : this.fail('Arguments mismatch');
  }

  /** The items of `{a, b}`. One item needs no braces. */
  items(operand: Operand, count: number): readonly Operand[] {
    const items = operand.kind === 'vector' ? operand.items : [operand];
    return items.length === count ? items : this.fail('Argument vector size mismatch');
  }

  source(operand: Operand, type: PtxType, fit: Fit = 'exact'): Slot {
    const words = TYPE_BITS[type] === 64 ? 2 : 1;
    if (operand.kind === 'integer' && !isFloat(type)) {
      return this.symbols.constant(type === 'pred' ? BigInt(operand.value !== 0n) : operand.value, words);
    }
    if (operand.kind === 'float' && suits(operand.type, type, 'exact')) {
      return this.symbols.constant(operand.bits, words);
    }
    const register = this.register(operand, type, fit);
    this.reads.push(register);
    return register;
  }

  /** A predicate that may be written `!p`. */
  condition(operand: Operand): { slot: Slot; negated: boolean } {
    if (operand.kind !== 'name') return { slot: this.source(operand, 'pred'), negated: false };
    return { slot: this.source({ ...operand, negated: false }, 'pred'), negated: operand.negated };
  }

  target(operand: Operand, type: PtxType, fit: Fit = 'exact'): Slot {
    if (operand.kind === 'name' && operand.name === '_') {
      return this.symbols.reserve('_', type);
    }
    const register = this.register(operand, type, fit);
    if (this.symbols.specials.has(register.name)) this.fail(`'${register.name}' is read-only`);
    this.writes.push(register);
    return register;
  }

  literal(operand: Operand): number {
    return operand.kind === 'integer' ? Number(operand.value) : this.fail('An integer constant is required');
  }

  variable(operand: Operand): PlacedVariable | undefined {
    return operand.kind === 'name' ? this.symbols.variables.get(operand.name) : undefined;
  }

  /** Whether an operand is a register of 32 bits, which can hold a shared or local address. */
  isShort(operand: Operand): boolean {
    return operand.kind === 'name' && this.symbols.register(operand.name, this.statement.scope)?.words === 1;
  }

  label(operand: Operand): number {
    const name = operand.kind === 'name' ? operand.name : '';
    for (let scope: Scope | undefined = this.statement.scope; scope; scope = scope.parent) {
      const place = scope.labels.get(name);
      if (place !== undefined) return place;
    }
    return this.fail(`Unknown label '${name}'`);
  }

  finish(): void {
    if (this.modifiers.length > 0) this.fail(`Unknown modifier '.${this.modifiers[0]}'`);
  }

  fail(reason: string): never {
    throw new PtxError(this.statement.line, `${reason} for instruction '${this.statement.opcode}'`);
  }

  private register(operand: Operand, type: PtxType, fit: Fit): Register {
    if (operand.kind !== 'name' || operand.negated) return this.fail('Arguments mismatch');
    const readsSpecials = this.name === 'mov' || this.name === 'cvt';
    const register =
      this.symbols.register(operand.name, this.statement.scope) ??
      (readsSpecials ? this.symbols.special(operand.name) : undefined) ??
      this.fail(`Unknown symbol '${operand.name}'`);
    if (!suits(register.type, type, fit))
      this.fail(`Arguments mismatch: '${operand.name}' is .${register.type}`);
    return register;
  }
}

/** The ISA's rules for operand types: untyped goes with anything, and integers go with each other. */
function suits(declared: PtxType, wanted: PtxType, fit: Fit): boolean {
  if (declared === wanted) return true;
  if (declared === 'pred' || wanted === 'pred') return false;
  const spare = TYPE_BITS[declared] - TYPE_BITS[wanted];
  if (spare < 0 || (spare > 0 && (fit === 'exact' || wanted.startsWith('bf')))) return false;
  return isUntyped(declared) || isUntyped(wanted) || (isInteger(declared) && isInteger(wanted));
}
