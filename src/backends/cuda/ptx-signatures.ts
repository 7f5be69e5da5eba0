import type { Signature } from '../cuda-family/foreign.js';

const COMMENTS_AND_STRINGS = /\/\/.*|\/\*[\s\S]*?\*\/|"[^"\n]*"/g;
/** An entry's name, its parameters, which are optional, and the directives before its body. */
const ENTRY = /\.entry\s+([\w$%]+)\s*(?:\(([^)]*)\))?([^{]*)/g;
const BITS = /\.[bsuf](\d+)(x2)?\b/;
/** Textures, samplers and surfaces are passed as handles. */
const HANDLE_BITS = 64;
const LENGTH = /\[\s*(\w+)\s*\]/;
const REQUIRED_BLOCK = /\.reqntid\s+(\w+(?:\s*,\s*\w+)*)/;

function bytesOf(parameter: string): number {
  const [, bits = HANDLE_BITS, paired] = parameter.match(BITS) ?? [];
  return (Number(bits) / 8) * (paired ? 2 : 1) * Number(parameter.match(LENGTH)?.[1] ?? 1);
}

/** Reads the entries from the text, since only drivers for CUDA 12.4 and later describe a function's parameters. */
export function ptxSignatures(ptx: string): Map<string, Signature> {
  const signatures = new Map<string, Signature>();
  for (const [, name, list = '', directives] of ptx.replace(COMMENTS_AND_STRINGS, ' ').matchAll(ENTRY)) {
    signatures.set(name, {
      parameterBytes: list.trim() ? list.split(',').map(bytesOf) : [],
      requiredBlock: directives.match(REQUIRED_BLOCK)?.[1].split(',').map(Number),
    });
  }
  return signatures;
}
