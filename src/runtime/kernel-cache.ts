import { compileKernel } from '../compiler/compile-kernel.js';
import type { CompiledProgram } from '../compiler/compile-program.js';
import { type Signature, signatureOf } from '../compiler/frontend/signature.js';
import type { Backend, LoadedKernel } from '../core/backend.js';
import type { Kernel } from '../lang/kernel.js';

export interface ReadyKernel {
  readonly kernel: Kernel;
  readonly signature: Signature;
  readonly compiled: CompiledProgram;
  readonly loaded: LoadedKernel;
  /** Its last buffer is a stop flag. */
  readonly stoppable: boolean;
}

/** The kernels that one device has loaded. Each is kept for as long as its Kernel is. */
export class KernelCache {
  private readonly backend: Backend;
  private readonly compile: typeof compileKernel;
  private readonly variants = new WeakMap<Kernel, ReadyKernel[]>();

  constructor(backend: Backend, compile = compileKernel) {
    this.backend = backend;
    this.compile = compile;
  }

  /** `wantsStop` is granted where the backend has stop flags. */
  get(kernel: Kernel, debug = false, wantsStop = false): ReadyKernel {
    const stoppable = wantsStop && this.backend.stopFlags !== undefined;
    const variant = Number(debug) + 2 * Number(stoppable);
    const known = this.variants.get(kernel) ?? [];
    if (!known[variant]) {
      const compiled = this.compile(kernel, this.backend.target, { debug, stoppable });
      const loaded = this.backend.load(compiled);
      known[variant] = { kernel, signature: signatureOf(kernel.args), compiled, loaded, stoppable };
      this.variants.set(kernel, known);
    }
    return known[variant];
  }
}
