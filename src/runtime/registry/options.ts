import * as z from 'zod/mini';
import type { CodeFormat } from '../../core/capabilities.js';
import { idField } from '../../lang/kernel.js';

/** A `Kernel` is one of these. */
export interface KernelIdentity {
  readonly id: string;
  readonly sha256: string;
}

/** One compilation of a kernel for a device. */
export interface KernelLogEntry extends KernelIdentity {
  readonly name: string;
  readonly format: CodeFormat;
  readonly debug: boolean;
  readonly cancellable: boolean;
  /** PTX, WGSL or HIP C++. For WebAssembly and SPIR-V, the lowered program that they were written from. */
  readonly text: string;
  /** A copy of what the backend is given. */
  readonly code: Uint8Array;
}

export interface RegistryOptions {
  /** The only kernels of yours that the device will run. Others are refused with `KERNEL_NOT_VALIDATED`. */
  allowKernels?: readonly KernelIdentity[];
  /** Shows the code of each kernel as it is compiled: on standard error, or to a function. */
  logKernels?: boolean | ((entry: KernelLogEntry) => void);
}

const notChecksum = { error: 'must be a SHA-256, as 64 hexadecimal digits' };
export const checksumField = z
  .string(notChecksum)
  .check(z.regex(/^[\da-f]{64}$/i, notChecksum), z.toLowerCase());

export const registryFields = {
  allowKernels: z.optional(
    z.array(
      z.object({ id: idField, sha256: checksumField }, { error: 'must be a kernel or { id, sha256 }' }),
      { error: 'must be an array' },
    ),
  ),
  logKernels: z.optional(
    z.custom<RegistryOptions['logKernels']>(
      (value) => typeof value === 'boolean' || typeof value === 'function',
      'must be true, false or a function',
    ),
  ),
};
