import { Op } from '../../../compiler/emit/spirv/enums.js';
import { HEADER_WORDS } from '../../../compiler/emit/spirv/module.js';

const MAGIC = 0x07230203;
const WORD_BYTES = 4;
const TYPES: readonly number[] = [
  Op.TypeBool,
  Op.TypeInt,
  Op.TypeFloat,
  Op.TypeVector,
  Op.TypeMatrix,
  Op.TypeArray,
  Op.TypeStruct,
  Op.TypePointer,
];
const CONSTANTS: readonly number[] = [
  Op.Constant,
  Op.ConstantComposite,
  Op.SpecConstant,
  Op.SpecConstantComposite,
];

/** A type or a constant, with the operands that follow its id. */
export interface Declared {
  readonly op: number;
  readonly operands: Uint32Array;
}

/** A string literal, and the words after it. */
export function readString(words: Uint32Array): [text: string, rest: Uint32Array] {
  const bytes = Buffer.from(words.buffer, words.byteOffset, words.byteLength);
  const length = Math.max(bytes.indexOf(0), 0);
  return [bytes.toString('utf8', 0, length), words.subarray(Math.floor(length / WORD_BYTES) + 1)];
}

/** All that a SPIR-V module declares before its first function. */
export class SpirvModule {
  readonly version: number;
  private readonly byOpcode = new Map<number, Uint32Array[]>();
  private readonly byId = new Map<number, Declared>();
  private readonly decorations = new Map<string, number>();

  /** Undefined unless the bytes are little-endian SPIR-V, as far as their first function. */
  static read(code: Uint8Array): SpirvModule | undefined {
    if (code.length % WORD_BYTES !== 0) return undefined;
    const words = new Uint32Array(code.buffer, code.byteOffset, code.length / WORD_BYTES);
    if (words[0] !== MAGIC) return undefined;
    const module = new SpirvModule(words[1]);
    for (let at = HEADER_WORDS; words[at] >>> 16 > 0; at += words[at] >>> 16) {
      const op = words[at] & 0xffff;
      if (op === Op.Function) return module;
      module.add(op, words.subarray(at + 1, at + (words[at] >>> 16)));
    }
    return undefined;
  }

  private constructor(version: number) {
    this.version = version;
  }

  /** The operands of each instruction with this opcode. */
  all(op: number): readonly Uint32Array[] {
    return this.byOpcode.get(op) ?? [];
  }

  declared(id: number): Declared | undefined {
    return this.byId.get(id);
  }

  /** A scalar constant's value, which for a specialisation constant is its default. */
  constant(id: number): number | undefined {
    const found = this.byId.get(id);
    return found?.op === Op.Constant || found?.op === Op.SpecConstant ? found.operands[0] : undefined;
  }

  /** The decoration's number, or 0 for one that takes none. */
  decoration(id: number, decoration: number, member?: number): number | undefined {
    return this.decorations.get([id, member, decoration].join());
  }

  private add(op: number, operands: Uint32Array): void {
    const [first, second, third = 0, fourth = 0] = operands;
    const alike = this.byOpcode.get(op) ?? [];
    alike.push(operands);
    this.byOpcode.set(op, alike);
    if (TYPES.includes(op)) this.byId.set(first, { op, operands: operands.subarray(1) });
    if (CONSTANTS.includes(op)) this.byId.set(second, { op, operands: operands.subarray(2) });
    if (op === Op.Decorate) this.decorations.set([first, undefined, second].join(), third);
    if (op === Op.MemberDecorate) this.decorations.set([first, second, third].join(), fourth);
  }
}
