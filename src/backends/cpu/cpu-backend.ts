import type { Allocation, Backend, CompiledKernel, DeviceInfo, LoadedKernel } from '../../core/backend.js';
import type {
  GraphSupport,
  HostAllocation,
  NativeGraph,
  NativeStream,
  StopFlag,
  StreamSupport,
  SubmitOptions,
  UnifiedSupport,
  Work,
} from '../../core/backend-extensions.js';
import type { Target } from '../../core/capabilities.js';
import { LanewiseError } from '../../core/errors.js';
import { closedStream, freedGraph, freedMemory } from '../native/command-checks.js';
import { HostViews } from '../native/host-views.js';
import { whenAllSettled } from '../native/settling.js';
import type { Span } from './bank.js';
import { CommandQueue } from './command-queue.js';
import { FlagWord } from './flags.js';
import { CpuGraph } from './graph.js';
import type { Machine } from './machine.js';

const MAIN_RING = 0;

export class CpuBackend implements Backend {
  readonly info: DeviceInfo;
  readonly target: Target;
  readonly timestamps = true;
  readonly streams: StreamSupport = {
    open: () => this.openStream(),
    close: (stream) => this.closeStream(stream),
  };
  readonly graphs: GraphSupport = {
    record: (commands) => {
      this.checkOpen();
      const graph = new CpuGraph(commands);
      this.liveGraphs.add(graph);
      return graph;
    },
    free: (graph) => void this.liveGraphs.delete(graph),
  };
  readonly unified: UnifiedSupport = { kind: 'shared', allocate: (bytes) => this.allocateUnified(bytes) };
  readonly stopFlags = { take: (): StopFlag => this.takeFlag() };
  readonly freeBytes = (): number => process.availableMemory();
  private readonly machine: Machine;
  private readonly queue: CommandQueue;
  /** All that may have unsettled work, and the streams among them that take more. */
  private readonly queues = new Set<CommandQueue>();
  private readonly liveStreams = new Set<NativeStream>();
  private readonly liveGraphs = new WeakSet<NativeGraph>();
  private readonly live = new Map<Allocation, HostViews | undefined>();
  private closing: Promise<void> | undefined;

  constructor(machine: Machine, info: DeviceInfo, target: Target) {
    machine.join();
    this.machine = machine;
    this.queue = new CommandQueue(machine, MAIN_RING);
    this.queues.add(this.queue);
    this.info = info;
    this.target = target;
  }

  allocate(bytes: number): Span {
    this.checkOpen();
    const span = this.machine.heap.allocate(bytes);
    this.live.set(span, undefined);
    return span;
  }

  free(allocation: Allocation): void {
    const views = this.live.get(allocation);
    if (!this.live.delete(allocation)) return;
    const release = (): void => this.machine.release(allocation as Span);
    whenAllSettled(this.queues, views ? () => views.end(release) : release);
  }

  load(compiled: CompiledKernel): LoadedKernel {
    this.checkOpen();
    return this.machine.load(compiled);
  }

  submit(commands: readonly Work[], options?: SubmitOptions): Promise<void> {
    if (this.closing) return Promise.reject(closedDevice());
    const stream = options?.stream;
    if (stream && !this.liveStreams.has(stream)) return Promise.reject(closedStream());
    const queue = (stream as CommandQueue | undefined) ?? this.queue;
    return queue.submit(commands.slice(), options, this.whyNotReplayable(commands));
  }

  close(): Promise<void> {
    this.closing ??= this.release();
    return this.closing;
  }

  private whyNotReplayable(commands: readonly Work[]): LanewiseError | undefined {
    for (const work of commands) {
      if (work.kind !== 'replay') continue;
      if (!this.liveGraphs.has(work.graph)) return freedGraph();
      if (!(work.graph as CpuGraph).allocations.every((allocation) => this.live.has(allocation)))
        return freedMemory();
    }
    return undefined;
  }

  private openStream(): NativeStream {
    this.checkOpen();
    const queue = new CommandQueue(this.machine, this.machine.takeRing());
    this.queues.add(queue);
    this.liveStreams.add(queue);
    return queue;
  }

  private closeStream(stream: NativeStream): void {
    if (!this.liveStreams.delete(stream)) return;
    const queue = stream as CommandQueue;
    queue.whenSettled(() => {
      this.queues.delete(queue);
      this.machine.returnRing(queue.ring);
    });
  }

  private allocateUnified(bytes: number): HostAllocation {
    const span = this.allocate(bytes);
    // The clone is the same memory under another object, whose collection tells that the view is gone.
    const views = new HostViews(
      bytes,
      (offset, length) =>
        new Uint8Array(structuredClone(span.bank.memory.buffer), span.address + offset, length),
    );
    this.live.set(span, views);
    return Object.assign(span, { view: views.open.bind(views) });
  }

  private takeFlag(): StopFlag {
    this.checkOpen();
    const word = this.machine.flags.take();
    this.live.set(word, undefined);
    return {
      region: { allocation: word, offset: 0, bytes: word.bytes },
      raise: (): void => {
        if (this.live.has(word)) word.raise();
      },
      dispose: (): void => this.releaseFlag(word),
    };
  }

  private releaseFlag(word: FlagWord): void {
    if (this.live.delete(word)) this.machine.flags.release(word);
  }

  private async release(): Promise<void> {
    for (const stream of this.liveStreams) this.closeStream(stream);
    await new Promise<void>((resolve) => whenAllSettled(this.queues, resolve));
    for (const allocation of this.live.keys()) {
      if (allocation instanceof FlagWord) this.releaseFlag(allocation);
      else this.free(allocation);
    }
    await this.machine.leave();
  }

  private checkOpen(): void {
    if (this.closing) throw closedDevice();
  }
}

function closedDevice(): LanewiseError {
  return new LanewiseError('USE_AFTER_CLOSE', 'The CPU device is closed.');
}
