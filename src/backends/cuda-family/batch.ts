import type { Work } from '../../core/backend-extensions.js';
import { Batch, STAGING_BYTES } from '../native/batch.js';
import type { Handle } from './c-types.js';
import type { Clock } from './clock.js';
import { CU_EVENT_BLOCKING_SYNC, CUDA_ERROR_NOT_READY } from './constants.js';
import type { Context } from './context.js';
import type { DriverThread } from './functions.js';
import { newEvent } from './handles.js';
import { type Lane, type Lanes, ORDER } from './lanes.js';

/** Waking from a wait on another thread takes in the order of 0.1 ms, which matters little after this long. */
const POLL_MS = 2;
/**
 * A launch blocks its thread once about a thousand operations are queued, and then no stop flag could be raised.
 * A ring of full batches stays below that, with room for the events between them.
 */
const MAX_OPERATIONS = 192;
const FINISH = 'finish its work';

/** The events that mark a batch's end on one lane. They are one and the same unless waiting locks an event. */
interface End {
  readonly lane: Lane;
  readonly forHost: Handle;
  readonly forStreams: Handle;
}

/** Pinned staging memory, and events to mark the batch's end. Commands start as they are recorded. */
export class GpuBatch extends Batch {
  readonly stagingAddress: Handle;
  /** Set when the batch should go to the device, though it has room. */
  isSpent = false;

  protected readonly stagingBytes: Uint8Array;
  protected readonly pollMs = POLL_MS;
  private readonly context: Context;
  private readonly lanes: Lanes;
  private readonly clock: Clock;
  private readonly ends: readonly End[];
  private readonly used = new Set<Lane>();
  private readonly stampEvents: Handle[] = [];
  private operations = 0;
  private awaited: readonly End[] = [];
  private endStoppable: (() => void) | undefined;

  static async create(
    context: Context,
    thread: DriverThread,
    lanes: Lanes,
    clock: Clock,
    staging: Handle,
  ): Promise<GpuBatch> {
    const ends: End[] = [];
    for (const lane of lanes.both) {
      // Without this flag a waiting thread would spin.
      const forHost = await newEvent(context, thread, CU_EVENT_BLOCKING_SYNC);
      const forStreams = context.gpu.waitLocksEvent ? await newEvent(context, thread) : forHost;
      ends.push({ lane, forHost, forStreams });
    }
    return new GpuBatch(context, lanes, clock, staging, ends);
  }

  private constructor(context: Context, lanes: Lanes, clock: Clock, staging: Handle, ends: End[]) {
    super();
    this.context = context;
    this.lanes = lanes;
    this.clock = clock;
    this.ends = ends;
    this.stagingAddress = staging;
    this.stagingBytes = context.api.view(staging, STAGING_BYTES);
  }

  override get full(): boolean {
    return this.isSpent || this.operations >= MAX_OPERATIONS || super.full;
  }

  /** The lane on which the command is to be issued next. The device has to be current for this and the next two. */
  laneFor(command: Work): Lane {
    const lane = this.lanes.place(command, this);
    this.used.add(lane);
    this.operations++;
    return lane;
  }

  stamp(number: number, stream: Handle): void {
    this.stampEvents[number] ??= this.clock.newEvent();
    this.context.results.check(
      this.context.api.cu.cuEventRecord(this.stampEvents[number], stream),
      'time its work',
    );
  }

  waitFor(earlier: GpuBatch): void {
    const { api, results } = this.context;
    for (const { forStreams } of earlier.awaited)
      for (const { handle } of this.lanes.both)
        results.check(api.cu.cuStreamWaitEvent(handle, forStreams, 0), ORDER);
    this.used.add(this.lanes.compute);
  }

  markStoppable(): void {
    this.endStoppable ??= this.context.stalls.beginStoppable();
  }

  submit(): void {
    const { check } = this.context.results;
    this.awaited = this.ends.filter(({ lane }) => this.used.delete(lane));
    this.context.run((cu) => {
      for (const { lane, forHost, forStreams } of this.awaited) {
        if (forStreams !== forHost) check(cu.cuEventRecord(forStreams, lane.handle), 'submit work');
        check(cu.cuEventRecord(forHost, lane.handle), 'submit work');
      }
    });
  }

  override retire(): void {
    this.lanes.forget(this);
    this.isSpent = false;
    this.operations = 0;
    this.endStoppable?.();
    this.endStoppable = undefined;
  }

  protected hasRun(): boolean {
    return this.context.run((cu) =>
      this.awaited.every(({ forHost }) => {
        const result = cu.cuEventQuery(forHost);
        if (result === CUDA_ERROR_NOT_READY) return false;
        this.context.results.check(result, FINISH);
        return true;
      }),
    );
  }

  protected wait(): Promise<void> {
    return this.context.inBackground(async (thread) => {
      for (const { forHost } of this.awaited)
        this.context.results.check(await thread.cuEventSynchronize(forHost), FINISH);
    });
  }

  protected override readStamps(count: number): number[] {
    return this.context.run(() => this.clock.read(this.stampEvents, count));
  }
}
