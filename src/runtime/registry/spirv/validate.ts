import { execFile } from 'node:child_process';
import { cancelled } from '../../../core/errors.js';
import { notValidated } from '../gate.js';

const VALIDATOR = 'spirv-val';
const TIME_LIMIT_MS = 60_000;
const MAX_COMPLAINT_LENGTH = 2000;

export interface ValidationOptions {
  readonly allowUnvalidated?: boolean;
  readonly signal?: AbortSignal;
}

/** Holds a module to the rules of Vulkan 1.2. Drivers assume them, and may crash on a module that breaks one. */
export function validate(id: string, code: Uint8Array, options: ValidationOptions): Promise<void> {
  const { allowUnvalidated, signal } = options;
  return new Promise((resolve, reject) => {
    const settings = { signal, timeout: TIME_LIMIT_MS, windowsHide: true };
    const child = execFile(VALIDATOR, ['--target-env', 'vulkan1.2', '-'], settings, (error, _, stderr) => {
      const isMissing = error?.code === 'ENOENT';
      if (signal?.aborted) return reject(cancelled(signal));
      if (!error || (isMissing && allowUnvalidated)) return resolve();
      const complaint = (stderr.trim() || error.message).slice(0, MAX_COMPLAINT_LENGTH);
      const problem = isMissing
        ? `cannot be validated, because ${VALIDATOR} is not on the PATH. Install SPIRV-Tools, or pass allowUnvalidated: true for a module that you have validated elsewhere.`
        : `did not pass ${VALIDATOR} for Vulkan 1.2${error.killed ? ' in time' : ''}:\n${complaint}`;
      reject(notValidated(`The SPIR-V of kernel "${id}" ${problem}`));
    });
    // A validator that ends early breaks the pipe, and its own outcome says why.
    child.stdin?.on('error', () => undefined).end(code);
  });
}
