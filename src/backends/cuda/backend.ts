import { BUFFER_ALIGNMENT, type DeviceInfo } from '../../core/backend.js';
import type { Target } from '../../core/capabilities.js';
import { formatBytes, roundUp } from '../../core/sizes.js';
import { NativeBackend } from '../native/backend.js';
import type { Kernels } from '../native/kernels.js';
import { Queue, RING_SIZE } from '../native/queue.js';
import type { CudaApi } from './api/functions.js';
import { check, newSlot } from './api/results.js';
import { CudaBatch } from './batch.js';
import { Context } from './context.js';
import type { Gpu } from './gpus.js';
import { type CudaProgram, Modules } from './modules.js';
import { type DeviceMemory, Recorder } from './recorder.js';
import { Streams } from './streams.js';

/** A card may be opened more than once, and then the backends share its context. */
const openBackends = new Set<CudaBackend>();

export class CudaBackend extends NativeBackend<DeviceMemory> {
  readonly info: DeviceInfo;
  readonly target: Target;
  protected readonly kernels: Kernels<CudaProgram>;
  protected readonly queue: Queue<CudaBatch>;
  private readonly context: Context;
  private readonly pair: Streams;
  private readonly modules: Modules;
  private freed: Promise<unknown> = Promise.resolve();

  static async open(api: CudaApi, gpu: Gpu): Promise<CudaBackend> {
    const context = await Context.retain(api, gpu);
    try {
      return await context.inBackground(async (thread) => {
        const streams = await Streams.create(context, thread);
        // Pinning memory can wait for running kernels, so the whole ring is made before there are any.
        const ring: CudaBatch[] = [];
        while (ring.length < RING_SIZE) ring.push(await CudaBatch.create(context, thread, streams));
        const free = newSlot();
        check(await thread.cuMemGetInfo(free, newSlot()), 'measure free memory', 'INIT_FAILED');
        return new CudaBackend(context, streams, ring, Number(free[0]));
      });
    } catch (error) {
      await context.release();
      throw error;
    }
  }

  private constructor(context: Context, streams: Streams, ring: CudaBatch[], freeMemoryBytes: number) {
    super();
    this.info = { ...context.gpu.info, freeMemoryBytes };
    this.target = context.gpu.target;
    this.context = context;
    this.pair = streams;
    this.modules = new Modules(context);
    this.kernels = this.modules.kernels;
    const recorder = new Recorder(context.api);
    this.queue = new Queue({
      newBatch: () => ring.pop() as CudaBatch,
      record: (batch, command, done) => context.run(() => recorder.record(batch, command, done)),
    });
    openBackends.add(this);
  }

  protected acquire(bytes: number): DeviceMemory {
    const slot = newSlot();
    const size = roundUp(Math.max(bytes, 1), BUFFER_ALIGNMENT);
    const result = this.context.run((cu) => cu.cuMemAlloc(slot, size));
    check(result, `allocate ${formatBytes(size)} on ${this.info.name}`);
    return { bytes, address: slot[0] };
  }

  /**
   * Freeing waits for all work in the context, so it goes to another thread unless there is none. Otherwise it
   * happens at once, and the next allocation can have the memory. A fault shows in the next submission.
   */
  protected release({ address }: DeviceMemory): void {
    const { context } = this;
    const isBusy = [...openBackends].some(
      (other) => other.context.handle === context.handle && !other.queue.idle,
    );
    if (isBusy) {
      const free = (): Promise<number> => context.inBackground((thread) => thread.cuMemFree(address));
      this.freed = this.freed.then(free).catch(() => undefined);
      return;
    }
    try {
      context.run((cu) => cu.cuMemFree(address));
    } catch {
      // The context is gone, and its memory with it.
    }
  }

  protected async shutDown(): Promise<void> {
    openBackends.delete(this);
    await this.modules.finish();
    await this.freed;
    for (const { address } of this.held) this.context.onRelease((thread) => thread.cuMemFree(address));
    this.held.clear();
    // Last in, first out: nothing is destroyed while a stream that was cut short by a failure is still running.
    for (const { handle } of this.pair.both)
      this.context.onRelease((thread) => thread.cuStreamSynchronize(handle));
    await this.context.release();
  }
}
