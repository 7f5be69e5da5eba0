import { LanewiseError } from '../../../core/errors.js';
import { ceilDiv } from '../../../core/sizes.js';
import { type Access, accessor, entryFor, VECTOR_WORDS, WORD_BYTES } from './accessors.js';

export const ENTRY_POINT = 'main';
/** The bind groups of the buffers, and of the uniform block that holds a launch's arguments. */
export const GROUPS = { buffers: 0, arguments: 1 } as const;

/** What follows this line is all that depends on how the buffers are bound. It ends with their accesses. */
const MARKER = '\n// Bindings for ';

/**
 * The uniform block, in words: the scalars, a zero that the driver's compiler cannot see through, and
 * where each buffer starts in its binding.
 */
export interface ArgumentLayout {
  readonly zero: number;
  readonly starts: number;
  readonly vectors: number;
}

export function argumentLayout(bufferCount: number, paramBytes: number): ArgumentLayout {
  const zero = paramBytes / WORD_BYTES;
  return { zero, starts: zero + 1, vectors: ceilDiv(zero + 1 + bufferCount, VECTOR_WORDS) };
}

export const argumentWord = (word: number): string =>
  `launch[${Math.floor(word / VECTOR_WORDS)}].${'xyzw'[word % VECTOR_WORDS]}`;

export const bufferName = (binding: number): string => `buffer${binding}`;

/** Buffers that are reached through the same run of consecutive bindings. */
export interface Cluster {
  readonly members: readonly number[];
  readonly windows: number;
}

/** A kernel whose buffers can be bound in any way. */
export interface Shader {
  readonly body: string;
  /** For each buffer. One that has none is not bound. */
  readonly accesses: readonly (readonly Access[])[];
  readonly layout: ArgumentLayout;
}

/** A binding for each buffer that is used. */
export function separateClusters({ accesses }: Shader): Cluster[] {
  return accesses.flatMap((used, n) => (used.length > 0 ? [{ members: [n], windows: 1 }] : []));
}

/**
 * Completes a shader. Every binding is `read_write`, as WebGPU refuses a dispatch that has one GPUBuffer
 * both read-only and writable, and the pool's buffers share GPUBuffers.
 */
export function bindShader(shader: Shader, clusters: readonly Cluster[], windowBytes = 0): string {
  const { body, accesses, layout } = shader;
  const lines = [JSON.stringify({ accesses, layout })];
  let next = 0;
  for (const { members, windows } of clusters) {
    const entry = entryFor(members.flatMap((member) => accesses[member]));
    const arrays = Array.from({ length: windows }, () => {
      const array = `binding${next}`;
      lines.push(
        `@group(${GROUPS.buffers}) @binding(${next++}) var<storage, read_write> ${array}: array<${entry}>;`,
      );
      return array;
    });
    const storage = { arrays, entry, windowWords: windowBytes / WORD_BYTES };
    for (const member of members) {
      const start = argumentWord(layout.starts + member);
      for (const access of accesses[member]) lines.push(accessor(bufferName(member), access, storage, start));
    }
  }
  return `${body}${MARKER}${lines.join('\n')}\n`;
}

/** Takes apart what `bindShader` made. */
export function readShader(name: string, code: Uint8Array): Shader {
  const [body, bindings] = new TextDecoder().decode(code).split(MARKER);
  if (bindings === undefined)
    throw new LanewiseError('COMPILE_ERROR', `The code of kernel ${name} is not WGSL from Lanewise.`);
  return { body, ...JSON.parse(bindings.slice(0, bindings.indexOf('\n'))) };
}
