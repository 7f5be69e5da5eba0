import { isAnyArrayBuffer } from 'node:util/types';
import * as z from 'zod/mini';
import { byteView } from '../../core/dtypes.js';
import { invalidArgument, throwIfCancelled } from '../../core/errors.js';
import { extentField, flagField, longOperationFields, oneOf, parseOptions } from '../../core/options.js';
import { formatBytes, formatCount, MIB } from '../../core/sizes.js';
import type { ArgSpecs } from '../../lang/args.js';
import { declarationFields, idField, type Kernel, register } from '../../lang/kernel.js';
import { FOREIGN_FORMATS, type ForeignFormat, foreignCodes, foreignSignature } from './foreign.js';
import { notValidated } from './gate.js';
import { checksumField } from './options.js';

const MAX_CODE_BYTES = 64 * MIB;

type Code = ArrayBufferView | ArrayBufferLike | string;

export interface LoadKernelOptions<A extends ArgSpecs = ArgSpecs> {
  readonly id: string;
  /** Shown in errors: the id by default. */
  readonly name?: string;
  /** A SPIR-V module for `vulkan`, PTX for `cuda`, or a code object for `hip`. */
  readonly format: ForeignFormat;
  /** It is copied at once. PTX may be a string. */
  readonly code: Code;
  /** The SHA-256 of `code`, as `sha256sum` prints it. */
  readonly sha256: string;
  /** The function to run: `main` by default. */
  readonly entry?: string;
  /** The entry's parameters in order. For SPIR-V, buffers are bindings 0 up of set 0, and scalars are push constants. */
  readonly args: A;
  /** Threads in a group, on up to three axes. */
  readonly threads: number | readonly number[];
  /** Accepts SPIR-V where `spirv-val` is not installed. An invalid module can then crash the process. */
  readonly allowUnvalidated?: boolean;
  readonly signal?: AbortSignal;
}

const loadOptions = z.strictObject({
  id: idField,
  ...declarationFields,
  format: oneOf(FOREIGN_FORMATS),
  code: z.custom<Code>(
    (code) => typeof code === 'string' || ArrayBuffer.isView(code) || isAnyArrayBuffer(code),
    'must be bytes, or a string of PTX',
  ),
  sha256: checksumField,
  entry: z._default(idField, 'main'),
  threads: extentField(1),
  allowUnvalidated: flagField,
  signal: longOperationFields.signal,
});

function ownCopy(code: Code, format: ForeignFormat): Uint8Array {
  if (typeof code === 'string' && format !== 'ptx')
    throw invalidArgument(`loadKernel: ${format} code is binary. Read its file without an encoding.`);
  const view = isAnyArrayBuffer(code) ? new Uint8Array(code) : code;
  const given = typeof view === 'string' ? Buffer.from(view) : byteView(view);
  if (given.length === 0 || given.length > MAX_CODE_BYTES) {
    throw invalidArgument(
      `loadKernel: code must hold from 1 byte to ${formatBytes(MAX_CODE_BYTES)}, but it has ${formatCount(given.length)} bytes.`,
    );
  }
  // A driver stops reading PTX at a NUL, and would not see the text that was checked.
  if (format === 'ptx' && given.subarray(0, -1).includes(0))
    throw invalidArgument('loadKernel: PTX is ASCII text, but code has NUL bytes. Make it with `nvcc -ptx`.');
  return new Uint8Array(given);
}

/** Registers code that another compiler made, as a kernel that launches like any other on that code's backend. */
export async function loadKernel<const A extends ArgSpecs>(
  options: LoadKernelOptions<A>,
): Promise<Kernel<A>> {
  const parsed = parseOptions(loadOptions, options, 'loadKernel');
  const { id, name = id, format, sha256, entry, signal } = parsed;
  const code = ownCopy(parsed.code, format);
  // Nobody sees the kernel unless all the checks below pass.
  const kernel = register({ ...parsed, name, checked: false, cancellable: false }, { format, sha256, entry });
  const signature = foreignSignature(kernel);
  const actual = Buffer.from(await crypto.subtle.digest('SHA-256', code)).toString('hex');
  if (actual !== sha256) {
    throw notValidated(
      `The code of kernel "${id}" has SHA-256 ${actual}, not ${sha256}. It is damaged, or is not the code that was meant.`,
    );
  }
  throwIfCancelled(signal);
  const spirv = format === 'spirv' ? await import('./spirv/index.js') : undefined;
  const demands = await spirv?.checkSpirv(code, { kernel, entry, signature }, parsed);
  foreignCodes.set(kernel, { format, code, entry, signature, ...demands });
  return kernel as Kernel<A>;
}
