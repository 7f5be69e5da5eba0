import { bytesOf } from '../../../core/dtypes.js';
import type { Value } from '../../ir/program.js';
import type { ElementType, ScalarType } from '../../ir/types.js';
import { heldAs, literal, typeOf } from './operands.js';

const INDENT = '  ';

/** The kernel's statements, and the declarations that they need. Every name is made here, never by a user. */
export class Source {
  /** What goes before the kernel, each once. */
  readonly declarations = new Set<string>();
  readonly lines: string[] = [];
  private readonly names = new Map<Value, string>();
  private depth = 1;
  private nextName = 0;

  readonly operand = (value: Value): string =>
    value.constant === undefined ? (this.names.get(value) as string) : literal(typeOf(value), value.constant);

  bind(values: readonly Value[], names: readonly string[]): void {
    for (const [n, value] of values.entries()) this.names.set(value, names[n]);
  }

  line(text: string): void {
    this.lines.push(INDENT.repeat(this.depth) + text);
  }

  indented(write: () => void): void {
    this.depth++;
    write();
    this.depth--;
  }

  /** Names the value that an expression has now, as a type that C++ knows by this name. */
  keep(typeName: string, expression: string): string {
    const name = `v${this.nextName++}`;
    this.line(`const ${typeName} ${name} = ${expression};`);
    return name;
  }

  compute(type: ScalarType, expression: string): string {
    return this.keep(heldAs(type), expression);
  }

  vectorType(element: ElementType, count: number): string {
    const name = `${element}x${count}`;
    const attributes = `vector_size(${count * bytesOf(element)}), may_alias`;
    this.declarations.add(`typedef ${element} __attribute__((${attributes})) ${name};`);
    return name;
  }

  variable(typeName: string, initial?: string): string {
    const name = `v${this.nextName++}`;
    this.line(`${typeName} ${name}${initial === undefined ? '' : ` = ${initial}`};`);
    return name;
  }
}
