import type { CompiledKernel, LoadedKernel } from '../../core/backend.js';
import type { NativeGraph } from '../../core/backend-extensions.js';

/** Half of Node's thread pool, which waiting and files also need. */
const COMPILER_THREADS = 2;

/** Something that a driver prepares in the background. */
export interface Preparing<Program = unknown> {
  /** Undefined until `settled`, and after a failure. */
  program: Program | undefined;
  failure: unknown;
  /** Never rejects. */
  readonly settled: Promise<void>;
}

/** A kernel that a driver compiles into the `Program` that launches name. */
export type NativeKernel<Program = unknown> = LoadedKernel & Preparing<Program>;

/** Calls back once the work that the device has been given is over. */
type AfterSubmitted = (callback: () => void) => void;

/**
 * A device's kernels. It compiles a few at a time. Every job and graph that names a kernel keeps it alive, so the
 * program of one that has been collected can be destroyed.
 */
export class Kernels<Program> {
  private readonly compile: (compiled: CompiledKernel) => Promise<Program>;
  private readonly destroy: ((program: Program) => void) | undefined;
  private readonly loaded = new WeakSet<LoadedKernel>();
  private readonly programs = new Set<Program>();
  private readonly unloader = new FinalizationRegistry<[Program, AfterSubmitted]>(([program, after]) =>
    after(() => this.programs.delete(program) && this.destroy?.(program)),
  );
  private readonly compilers = new Array<Promise<void>>(COMPILER_THREADS).fill(Promise.resolve());
  private loads = 0;

  constructor(compile: (compiled: CompiledKernel) => Promise<Program>, destroy?: (program: Program) => void) {
    this.compile = compile;
    this.destroy = destroy;
  }

  owns(kernel: LoadedKernel): boolean {
    return this.loaded.has(kernel);
  }

  load(compiled: CompiledKernel, after: AfterSubmitted = (callback) => callback()): LoadedKernel {
    const turn = this.loads++ % COMPILER_THREADS;
    const kernel: NativeKernel<Program> = {
      compiled,
      program: undefined,
      failure: undefined,
      settled: this.compilers[turn].then(async () => {
        try {
          kernel.program = await this.compile(compiled);
          this.programs.add(kernel.program);
          this.unloader.register(kernel, [kernel.program, after]);
        } catch (error) {
          kernel.failure = error;
        }
      }),
      async ready(): Promise<void> {
        await kernel.settled;
        if (kernel.program === undefined) throw kernel.failure;
      },
    };
    this.compilers[turn] = kernel.settled;
    this.loaded.add(kernel);
    return kernel;
  }

  /** Waits for the compilers, and hands over every program to be destroyed. */
  async takeAll(): Promise<Program[]> {
    await Promise.all(this.compilers);
    const programs = [...this.programs];
    this.programs.clear();
    return programs;
  }
}

/** The queue records a launch only once its kernel has compiled, and a replay once its graph is built. */
export const programOf = <Program>(prepared: LoadedKernel | NativeGraph): Program =>
  (prepared as Partial<Preparing<Program>>).program as Program;
