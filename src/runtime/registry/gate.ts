import { invalidArgument, LanewiseError } from '../../core/errors.js';
import { show } from '../../core/options.js';
import { isRegistered, type Kernel } from '../../lang/kernel.js';
import type { KernelIdentity } from './options.js';

export const notValidated = (message: string): LanewiseError =>
  new LanewiseError('KERNEL_NOT_VALIDATED', message);

/** Decides which kernels a device runs. */
export class Gate {
  refused = 0;
  /** The checksums that each id may have. */
  readonly #allowed: ReadonlyMap<string, readonly string[]> | undefined;
  readonly #admitted = new WeakSet<Kernel>();

  constructor(allowKernels: readonly KernelIdentity[] | undefined) {
    if (!allowKernels) return;
    const allowed = new Map<string, string[]>();
    for (const { id, sha256 } of allowKernels) allowed.set(id, [...(allowed.get(id) ?? []), sha256]);
    this.#allowed = allowed;
  }

  /** Every kernel that a user hands in passes here. The library's own arrive by another route, not by a name. */
  admit(kernel: Kernel, caller: string): void {
    if (this.#admitted.has(kernel)) return;
    this.requireRegistered(kernel, caller);
    const checksums = this.#allowed?.get(kernel.id);
    if (this.#allowed && !checksums?.includes(kernel.sha256)) {
      const why = checksums
        ? `That id is allowed only with ${checksums.join(' or ')}`
        : 'That id is not listed';
      throw this.#refusal(
        `Kernel "${kernel.id}" with SHA-256 ${kernel.sha256} is not in this device's allowKernels. ${why}. List it if you trust it.`,
      );
    }
    this.#admitted.add(kernel);
  }

  requireRegistered(value: unknown, caller: string): void {
    if (isRegistered(value)) return;
    if (typeof value !== 'object' || value === null || !('args' in value && 'threads' in value))
      throw invalidArgument(`${caller} takes what kernel() returns, not ${show(value)}.`);
    throw this.#refusal(
      `Kernel ${show((value as Kernel).id)} is not registered: it is a copy, or comes from another copy of Lanewise. Pass the very object that kernel() or loadKernel() gave.`,
    );
  }

  #refusal(message: string): LanewiseError {
    this.refused++;
    return notValidated(message);
  }
}
