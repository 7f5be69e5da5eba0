import { bytesOf } from '../../../core/dtypes.js';
import type { Fragment, Program } from '../../ir/program.js';
import { walk } from '../../ir/walk.js';
import type { EffectOf } from '../../lower/access.js';
import { MATRIX_UNITS, type MatrixUnit, SIDE } from './matrix-units.js';
import type { Memories } from './memories.js';
import { noForm } from './operands.js';
import type { Source } from './source.js';
import { THREAD } from './wavefronts.js';

interface Variable {
  readonly name: string;
  readonly type: string;
  readonly unit: MatrixUnit;
}

const sumsInLane = ({ wavefront }: MatrixUnit): number => (SIDE * SIDE) / wavefront;

/**
 * The row of an operand that this lane loads. The IR's `sumRun` deals rows to the runs of lanes in turn.
 * Where the hardware does not, the rows of `a` go in shuffled, so that their sums come out in that order.
 */
function rowOf({ role }: Fragment, unit: MatrixUnit): string {
  const row = `${THREAD} % ${SIDE}u`;
  if (role === 'b' || !unit.holdsNeighbours) return row;
  const held = sumsInLane(unit);
  return `${row} / ${held}u + ${row} % ${held}u * ${unit.wavefront / SIDE}u`;
}

/** Prints the matrix instructions. Each fragment is one variable, declared before the kernel's statements. */
export class Fragments {
  private readonly out: Source;
  private readonly memories: Memories;
  private readonly variables = new Map<Fragment, Variable>();

  constructor(out: Source, memories: Memories, program: Program, wavefront: number) {
    this.out = out;
    this.memories = memories;
    walk(program.body, (step) => {
      if ('fragment' in step && !this.variables.has(step.fragment))
        this.variables.set(step.fragment, this.declare(step.fragment, wavefront));
    });
  }

  clear({ fragment }: EffectOf<'fragmentClear'>): void {
    const { name, type } = this.variableOf(fragment);
    this.out.line(`${name} = ${type}{};`);
  }

  load({ fragment, memory, stride, args: [start] }: EffectOf<'fragmentLoad'>): void {
    if (fragment.role === 'sum') throw noForm('loading a sum');
    const { name, type, unit } = this.variableOf(fragment);
    const column = `${THREAD} / ${SIDE}u * ${unit.operand.count * bytesOf(unit.operand.element)}u % ${unit.k}u`;
    const offset = this.out.compute(
      'u32',
      `(${rowOf(fragment, unit)}) * ${stride * bytesOf(memory.element)}u + ${column}`,
    );
    this.out.line(
      `${name} = *(const ${type} *)((const u8 *)&${this.memories.element(memory, start)} + ${offset});`,
    );
  }

  multiplyAdd(product: EffectOf<'fragmentMultiplyAdd'>): void {
    const [sum, a, b] = [product.sum, product.a, product.b].map((fragment) => this.variableOf(fragment));
    this.out.line(`${sum.name} = ${sum.unit.multiplyAdd(a.name, b.name, sum.name)};`);
  }

  element({ fragment, args: [slot] }: EffectOf<'fragmentElement'>): string {
    return this.out.compute('i32', `${this.variableOf(fragment).name}[${this.out.operand(slot)}]`);
  }

  private variableOf(fragment: Fragment): Variable {
    return this.variables.get(fragment) as Variable;
  }

  private declare({ shape, role }: Fragment, wavefront: number): Variable {
    const unit = MATRIX_UNITS.find(
      (candidate) => candidate.wavefront === wavefront && candidate.k === shape.k,
    );
    if (!unit || shape.input !== 'i8') throw noForm(`${shape.input} matrices of depth ${shape.k}`);
    const { element, count } =
      role === 'sum' ? { element: shape.sum, count: sumsInLane(unit) } : unit.operand;
    const type = count === 1 ? element : this.out.vectorType(element, count);
    return { name: this.out.variable(type), type, unit };
  }
}
