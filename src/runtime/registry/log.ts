import type { CompiledKernel } from '../../core/backend.js';
import { formatCount } from '../../core/sizes.js';
import type { KernelLogEntry } from './options.js';

/** `lowered` gives the program that Lanewise's own binary code was written from. */
export function textOf({ format, code, foreign }: CompiledKernel, lowered: () => string): string {
  if (foreign && format !== 'ptx') return `${formatCount(code.length)} bytes, entered at ${foreign.entry}`;
  return format === 'wasm' || format === 'spirv' ? lowered() : new TextDecoder().decode(code);
}

export function logToStandardError({ id, sha256, format, debug, cancellable, text }: KernelLogEntry): void {
  const variant = `${debug ? ', debug' : ''}${cancellable ? ', cancellable' : ''}`;
  process.stderr.write(`// Kernel ${id} (${format}${variant}), SHA-256 ${sha256}\n${text.trimEnd()}\n`);
}
