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

/** A device's kernels. It compiles a few at a time. */
export class Kernels<Program> {
  private readonly compile: (compiled: CompiledKernel) => Promise<Program>;
  private readonly loaded = new Set<NativeKernel<Program>>();
  private readonly compilers = new Array<Promise<void>>(COMPILER_THREADS).fill(Promise.resolve());

  constructor(compile: (compiled: CompiledKernel) => Promise<Program>) {
    this.compile = compile;
  }

  owns(kernel: LoadedKernel): boolean {
    return this.loaded.has(kernel as NativeKernel<Program>);
  }

  load(compiled: CompiledKernel): LoadedKernel {
    const turn = this.loaded.size % COMPILER_THREADS;
    const kernel: NativeKernel<Program> = {
      compiled,
      program: undefined,
      failure: undefined,
      settled: this.compilers[turn].then(async () => {
        try {
          kernel.program = await this.compile(compiled);
        } catch (error) {
          kernel.failure = error;
        }
      }),
    };
    this.compilers[turn] = kernel.settled;
    this.loaded.add(kernel);
    return kernel;
  }

  /** Waits for the compilers, and hands over every program to be destroyed. */
  async takeAll(): Promise<Program[]> {
    await Promise.all(this.compilers);
    const programs = [...this.loaded].flatMap(({ program }) => program ?? []);
    this.loaded.clear();
    return programs;
  }
}

/** The queue records a launch only once its kernel has compiled, and a replay once its graph is built. */
export const programOf = <Program>(prepared: LoadedKernel | NativeGraph): Program =>
  (prepared as Partial<Preparing<Program>>).program as Program;
