import type { CompiledKernel } from '../../core/backend.js';
import { LanewiseError } from '../../core/errors.js';
import type { Span } from './bank.js';
import { Flags } from './flags.js';
import { Heap } from './heap.js';
import { newResourceId, PROTOCOL } from './protocol.js';
import { compileModule } from './relaxed-simd.js';
import type { CpuKernel, StepBatch } from './steps.js';
import { WorkerPool } from './worker-pool.js';

/** The workers and memory that all open CPU backends share, so that two devices never fight over cores. */
export class Machine {
  readonly heap: Heap;
  readonly flags = new Flags();
  readonly threads: number;
  /** How many streams use each ring but the first. */
  private readonly streamCounts = new Array<number>(PROTOCOL.rings - 1).fill(0);
  private readonly unloader = new FinalizationRegistry<number>((id) => this.pool?.forget(id));
  private pool: WorkerPool | undefined;
  private users = 0;

  constructor(threads: number) {
    this.threads = threads;
    this.heap = new Heap(threads, ({ id }) => this.pool?.forget(id));
  }

  get inUse(): boolean {
    return this.users > 0;
  }

  /** Starts the workers now, so that they boot while the first kernel compiles. */
  join(): void {
    this.livePool();
    this.users++;
  }

  async leave(): Promise<void> {
    if (--this.users > 0) return;
    const { pool } = this;
    this.pool = undefined;
    this.heap.trim();
    await pool?.end();
  }

  /** A view can outlive its device, so this may come after the last has closed. */
  release(span: Span): void {
    this.heap.release(span);
    if (!this.inUse) this.heap.trim();
  }

  load(compiled: CompiledKernel): CpuKernel {
    const id = newResourceId();
    try {
      const kernel = { compiled, id, module: compileModule(compiled.code) };
      this.unloader.register(kernel, id);
      return kernel;
    } catch (cause) {
      const message = `V8 refused the code of kernel ${compiled.name}: ${cause}.`;
      const error = new LanewiseError('COMPILE_ERROR', message, { cause });
      return { compiled, id, module: error, ready: () => Promise.reject(error) };
    }
  }

  /** The least used ring, for a stream besides a main one. */
  takeRing(): number {
    const n = this.streamCounts.indexOf(Math.min(...this.streamCounts));
    this.streamCounts[n]++;
    return n + 1;
  }

  returnRing(ring: number): void {
    this.streamCounts[ring - 1]--;
  }

  /** Runs the batch after all earlier ones on that ring. */
  run(ring: number, batch: StepBatch): void {
    this.livePool().run(ring, batch);
  }

  /** The banks outlive a pool that lost a worker, so a new pool can carry on with them. */
  private livePool(): WorkerPool {
    try {
      if (!this.pool || this.pool.ended) this.pool = new WorkerPool(this.threads);
      return this.pool;
    } catch (cause) {
      throw new LanewiseError('INIT_FAILED', `The CPU backend could not start its threads: ${cause}.`, {
        cause,
      });
    }
  }
}
