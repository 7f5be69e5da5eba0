import type { AtomicKind } from '../../ir/program.js';

/** What a kernel does to a memory. Each becomes a function that takes an index, and moves bits as u32. */
export type Access =
  `${'load' | 'store'}${1 | 2 | 4}` | Exclude<AtomicKind, 'load'> | 'atomicLoad' | 'signedMin' | 'signedMax';

/** A WGSL array has one type, so all that is done to it has to suit its entries. */
export type Entry = 'u32' | 'vec4<u32>' | 'atomic<u32>' | 'atomic<i32>';

export const WORD_BYTES = 4;
export const VECTOR_WORDS = 4;

/** An array of WGSL's, or several that follow each other and hold `windowWords` each. */
export interface Storage {
  readonly arrays: readonly string[];
  readonly entry: Entry;
  readonly windowWords?: number;
}

const BUILT_IN: Partial<Record<Access, string>> = {
  exchange: 'atomicExchange',
  add: 'atomicAdd',
  and: 'atomicAnd',
  or: 'atomicOr',
  xor: 'atomicXor',
  min: 'atomicMin',
  max: 'atomicMax',
  signedMin: 'atomicMin',
  signedMax: 'atomicMax',
};

const isLoad = (access: Access): boolean => access.startsWith('load');
const isStore = (access: Access): boolean => access.startsWith('store');
const isSigned = (access: Access): boolean => access.startsWith('signed');
const isExtreme = (access: Access): boolean => /min|max/i.test(access);
const wordsOf = (access: Access): number => Number(access.match(/\d/)?.[0] ?? 1);
const wordsType = (count: number): string => (count === 1 ? 'u32' : `vec${count}<u32>`);

export const packWords = (words: readonly string[]): string =>
  words.length === 1 ? words[0] : `${wordsType(words.length)}(${words.join(', ')})`;

export function entryFor(accesses: readonly Access[]): Entry {
  if (accesses.some(isSigned)) return 'atomic<i32>';
  if (accesses.some((access) => !isLoad(access) && !isStore(access))) return 'atomic<u32>';
  // Writing one component may write the whole vector, which would race with the neighbours.
  const patches = accesses.some((access) => isStore(access) && wordsOf(access) < VECTOR_WORDS);
  return !patches && accesses.some((access) => wordsOf(access) === VECTOR_WORDS) ? 'vec4<u32>' : 'u32';
}

/** The statements that carry out an access at word `at` of one array. Each ends by returning. */
class Statements {
  private readonly array: string;
  private readonly entry: Entry;

  constructor(array: string, entry: Entry) {
    this.array = array;
    this.entry = entry;
  }

  of(access: Access): string {
    const offsets = Array.from({ length: wordsOf(access) }, (_, n) => n);
    if (isLoad(access) || access === 'atomicLoad') return `return ${this.load(offsets)};`;
    if (isStore(access)) return `${this.store(offsets)} return;`;
    const pointer = `&${this.array}[at]`;
    const swap = (expected: string, wanted: string): string =>
      `let found = atomicCompareExchangeWeak(${pointer}, ${this.held(expected)}, ${this.held(wanted)});`;
    if (access === 'compareExchange') {
      // The weak form may fail although it found what was expected.
      return `loop { ${swap('expected', 'value')} let old = u32(found.old_value); if (found.exchanged || old != expected) { return old; } }`;
    }
    if (isExtreme(access) && isSigned(access) !== (this.entry === 'atomic<i32>')) {
      const wanted = `${access}(old, value)`;
      return `loop { let old = u32(atomicLoad(${pointer})); ${swap('old', wanted)} if (found.exchanged) { return old; } }`;
    }
    return `return u32(${BUILT_IN[access]}(${pointer}, ${this.held('value')}));`;
  }

  private held(bits: string): string {
    return this.entry === 'atomic<i32>' ? `i32(${bits})` : bits;
  }

  private word(offset: number): string {
    const at = offset === 0 ? 'at' : `(at + ${offset}u)`;
    return this.entry === 'vec4<u32>' ? `${this.array}[at / 4u][${at} % 4u]` : `${this.array}[${at}]`;
  }

  private load(offsets: readonly number[]): string {
    if (this.entry === 'vec4<u32>' && offsets.length === VECTOR_WORDS) return `${this.array}[at / 4u]`;
    const read = (word: string): string =>
      this.entry.startsWith('atomic') ? `u32(atomicLoad(&${word}))` : word;
    return packWords(offsets.map((n) => read(this.word(n))));
  }

  private store(offsets: readonly number[]): string {
    if (this.entry === 'vec4<u32>') return `${this.array}[at / 4u] = value;`;
    return offsets
      .map((n) => {
        const part = offsets.length === 1 ? 'value' : `value[${n}]`;
        return this.entry === 'u32'
          ? `${this.word(n)} = ${part};`
          : `atomicStore(&${this.word(n)}, ${this.held(part)});`;
      })
      .join(' ');
  }
}

export const accessorName = (memory: string, access: Access): string => `${memory}_${access}`;

/** Declares the function for one access to a memory, which begins at the word `start` of its storage. */
export function accessor(memory: string, access: Access, storage: Storage, start = '0u'): string {
  const { arrays, entry, windowWords } = storage;
  const type = wordsType(wordsOf(access));
  const parameters = [
    'index: i32',
    ...(access === 'compareExchange' ? ['expected: u32'] : []),
    ...(isLoad(access) || access === 'atomicLoad' ? [] : [`value: ${type}`]),
  ];
  const steps = arrays.map((array, n) => {
    const statements = new Statements(array, entry).of(access);
    if (n === arrays.length - 1) return `  ${statements}`;
    return `  if (at < ${windowWords}u) { ${statements} }\n  at -= ${windowWords}u;`;
  });
  return [
    `fn ${accessorName(memory, access)}(${parameters.join(', ')})${isStore(access) ? '' : ` -> ${type}`} {`,
    `  var at = ${start} + u32(index);`,
    ...steps,
    '}',
  ].join('\n');
}
