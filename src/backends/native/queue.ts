import { type Command, hasLostItsArray } from '../../core/backend.js';
import type { NativeGraph, SubmitOptions, Work } from '../../core/backend-extensions.js';
import { overlap } from '../../core/dtypes.js';
import type { Batch } from './batch.js';
import type { Preparing } from './kernels.js';

/** The host fills or empties one batch while the device runs the others. */
export const RING_SIZE = 4;

/** What a stream's queue needs from a backend. */
export interface Engine<B extends Batch> {
  /** Called at most `RING_SIZE` times, as more batches are needed. */
  newBatch(): B | Promise<B>;
  /** What has to settle before this can be recorded. If it rejects, so does the submission, and the rest of it is dropped. */
  obstacle?(work: Work): Promise<unknown> | undefined;
  /** Records as much of a command as the batch has room for, from `done` on, and says how much that was. */
  record(batch: B, command: Command, done: number): number;
  /** With `graphs`. `programOf(graph)` is what the `GraphEngine` built. */
  replay?(batch: B, graph: NativeGraph): void;
  /** With `timestamps`: called before a timed launch or replay with an even number, and after it with the next. */
  stamp?(batch: B, number: number, work: Work): void;
  /**
   * Has the device hold back all that this stream records from now on, and the end of `batch`, until `earlier` has
   * run. That is another stream's batch, submitted and not yet reused. Without this the host does the waiting.
   */
  waitFor?(batch: B, earlier: B): void;
  /** An error that rejects the submissions of the batch that has just run, and no others. */
  takeComplaint?(): unknown;
}

/** How much there is to record of a command: the bytes of a transfer, or one launch or replay. */
export function extentOf(command: Work): number {
  if (command.kind === 'launch' || command.kind === 'replay') return 1;
  return command.kind === 'read' ? command.from.bytes : command.to.bytes;
}

interface Submission<B extends Batch> {
  readonly queue: Queue<B>;
  readonly commands: readonly Work[];
  readonly options: SubmitOptions | undefined;
  readonly promise: Promise<void>;
  readonly resolve: () => void;
  readonly reject: (error: unknown) => void;
  /** Why none of it runs. */
  refusal: unknown;
  /** Set when its last command goes to the device. */
  sent: Flight<B> | undefined;
  /** Defined once another stream is to wait for it. */
  onSent: (() => void)[] | undefined;
  onSettled: (() => void)[] | undefined;
}

interface Flight<B> {
  /** Counts the queue's flights. */
  readonly number: number;
  readonly batch: B | undefined;
  /** Resolves once the batch and all before it are over. Never rejects. */
  readonly landed: Promise<unknown>;
}

/** What the queues of one device have in common. */
interface DeviceState<B extends Batch> {
  failure: unknown;
  readonly unsettled: Map<Promise<void>, Submission<B>>;
}

/** The first kernel or graph that the driver does not have ready. */
function unprepared(commands: readonly Work[]): Preparing | undefined {
  for (const command of commands) {
    if (command.kind !== 'launch' && command.kind !== 'replay') continue;
    const needed = (command.kind === 'launch' ? command.kernel : command.graph) as Partial<Preparing>;
    if (needed.program === undefined) return needed as Preparing;
  }
  return undefined;
}

/** Runs one stream's submissions in order through a ring of batches. Those made in one turn share a batch. */
export class Queue<B extends Batch> {
  private readonly engine: Engine<B>;
  private readonly device: DeviceState<B>;
  private readonly spare: B[] = [];
  /** Those that have a batch. */
  private readonly flights: (Flight<B> & { readonly batch: B })[] = [];
  private waiting: Submission<B>[] = [];
  private open: B | undefined;
  /** Submissions that are recorded to their end, and settle with the next batch to be sent. */
  private recorded: Submission<B>[] = [];
  private landed: Promise<unknown> = Promise.resolve();
  private flightCount = 0;
  /** The last submission, until it settles. */
  private newest: Submission<B> | undefined;
  private draining = false;

  /** `sibling` is another queue of the same device. */
  constructor(engine: Engine<B>, sibling?: Queue<B>) {
    this.engine = engine;
    this.device = sibling?.device ?? { failure: undefined, unsettled: new Map() };
  }

  /** Once the driver fails, the state of the device is unknown, and all later work on any stream fails alike. */
  get failure(): unknown {
    return this.device.failure;
  }

  get idle(): boolean {
    return this.newest === undefined;
  }

  get deviceIsIdle(): boolean {
    return this.device.unsettled.size === 0;
  }

  /** The last batch that was sent to the device, unless it has finished. */
  get lastInFlight(): B | undefined {
    return this.flights.at(-1)?.batch;
  }

  submit(commands: readonly Work[], options?: SubmitOptions): Promise<void> {
    return this.enqueue(commands, options, undefined);
  }

  /** A refused submission keeps its place, since later work counts on what it was to wait for. */
  refuse(error: unknown, options?: SubmitOptions): Promise<void> {
    return this.enqueue([], options, error);
  }

  whenSettled(callback: () => void): void {
    if (!this.newest) callback();
    else {
      this.newest.onSettled ??= [];
      this.newest.onSettled.push(callback);
    }
  }

  private enqueue(
    commands: readonly Work[],
    options: SubmitOptions | undefined,
    refusal: unknown,
  ): Promise<void> {
    let resolve!: () => void;
    let reject!: (error: unknown) => void;
    const promise = new Promise<void>((onSuccess, onFailure) => {
      resolve = onSuccess;
      reject = onFailure;
    });
    const submission = {
      queue: this,
      commands,
      options,
      promise,
      resolve,
      reject,
      refusal,
      sent: undefined,
      onSent: undefined,
      onSettled: undefined,
    };
    for (const awaited of options?.after ?? []) {
      const earlier = this.device.unsettled.get(awaited);
      if (earlier && earlier.queue !== this) earlier.onSent ??= [];
    }
    this.waiting.push(submission);
    this.device.unsettled.set(promise, submission);
    this.newest = submission;
    if (!this.draining) void Promise.resolve().then(() => this.drain());
    this.draining = true;
    return promise;
  }

  private async drain(): Promise<void> {
    while (this.waiting.length > 0) {
      const submissions = this.waiting;
      this.waiting = [];
      for (const submission of submissions) {
        const { commands, options } = submission;
        if (options?.after) for (const promise of options.after) await this.follow(promise);
        if (unprepared(commands)) submission.refusal = await this.awaitPrepared(commands);
        let stamp = 0;
        for (const command of submission.refusal ? [] : commands) {
          const times = command.kind === 'launch' || command.kind === 'replay' ? options?.times : undefined;
          if (command.kind === 'write' && this.isBeingRead(command.from)) await this.flush();
          for (let done = 0; done < extentOf(command) && !this.failure && !hasLostItsArray(command); ) {
            if (submission.refusal) break;
            if (this.open?.full) this.flush();
            if (!this.open && this.spare.length === 0) await this.makeSpare();
            else {
              const obstacle = this.engine.obstacle?.(command);
              if (obstacle) await this.getPast(obstacle, submission);
              else done += this.record(command, done, times, stamp);
            }
          }
          if (times) stamp += 2;
        }
        this.recorded.push(submission);
        // The other stream should not have to wait for what comes next as well.
        if (submission.onSent) this.flush();
      }
    }
    this.flush();
    this.draining = false;
  }

  /** Puts all that is recorded from now on behind another stream's submission. */
  private async follow(promise: Promise<void>): Promise<void> {
    const earlier = this.device.unsettled.get(promise);
    if (!earlier || earlier.queue === this) return;
    // What came before must neither wait too, nor keep the other stream waiting.
    this.flush();
    if (!earlier.sent) await new Promise<void>((resolve) => earlier.onSent?.push(resolve));
    if (this.engine.waitFor && this.spare.length === 0) await this.makeSpare();
    const { number, landed } = earlier.sent as Flight<B>;
    const running = earlier.queue.flights.filter((flight) => flight.number <= number);
    // It is the host that finishes a read.
    if (!this.engine.waitFor || this.failure || running.some(({ batch }) => batch.downloads.length > 0)) {
      await landed;
      return;
    }
    try {
      for (const { batch } of running) this.engine.waitFor(this.openBatch(), batch);
    } catch (error) {
      this.device.failure = error;
    }
    this.landed = this.landed.then(() => landed);
  }

  /** Gives the reason if the driver refuses one of the kernels or graphs. Nothing of such a submission runs. */
  private async awaitPrepared(commands: readonly Work[]): Promise<unknown> {
    this.flush();
    for (let needed = unprepared(commands); needed; needed = unprepared(commands)) {
      await needed.settled;
      if (needed.failure) return needed.failure;
    }
    return undefined;
  }

  private async getPast(obstacle: Promise<unknown>, submission: Submission<B>): Promise<void> {
    this.flush();
    await obstacle.catch((error: unknown) => {
      submission.refusal = error;
    });
  }

  /** Whether an earlier read has yet to fill part of this array. */
  private isBeingRead(array: Uint8Array): boolean {
    const fills = (batch: B | undefined): boolean | undefined =>
      batch?.downloads.some(({ to }) => overlap(to, array));
    return fills(this.open) || this.flights.some(({ batch }) => fills(batch));
  }

  private async makeSpare(): Promise<void> {
    try {
      if (this.flights.length === RING_SIZE) await this.flights[0].landed;
      else if (!this.failure) this.spare.push(await this.engine.newBatch());
    } catch (error) {
      this.device.failure = error;
    }
  }

  private openBatch(): B {
    if (!this.open) {
      this.open = this.spare.pop() as B;
      this.open.begin();
    }
    return this.open;
  }

  private record(command: Work, done: number, times: Float64Array | undefined, stamp: number): number {
    const { engine } = this;
    try {
      const batch = this.openBatch();
      let recorded = 1;
      batch.commandCount++;
      if (times) engine.stamp?.(batch, batch.takeStamp(times, stamp), command);
      if (command.kind === 'replay') engine.replay?.(batch, command.graph);
      else recorded = engine.record(batch, command, done);
      if (times) engine.stamp?.(batch, batch.takeStamp(times, stamp + 1), command);
      return recorded;
    } catch (error) {
      this.device.failure = error;
      return 0;
    }
  }

  /** Sends what is recorded to the device. The promise resolves when all of it has settled. */
  private flush(): Promise<unknown> {
    const { open: batch, recorded: submissions } = this;
    if (!batch && submissions.length === 0) return this.landed;
    this.open = undefined;
    this.recorded = [];
    try {
      if (!this.failure) batch?.submit();
    } catch (error) {
      this.device.failure = error;
    }
    this.landed = this.landed.then(() => this.land(batch, submissions));
    const flight = { number: this.flightCount++, batch, landed: this.landed };
    if (batch) this.flights.push({ ...flight, batch });
    for (const submission of submissions) {
      submission.sent = flight;
      if (submission.onSent) for (const callback of submission.onSent) callback();
    }
    return this.landed;
  }

  private async land(batch: B | undefined, submissions: readonly Submission<B>[]): Promise<void> {
    try {
      if (batch && !this.failure) await batch.finish();
    } catch (error) {
      this.device.failure = error;
    }
    if (batch) {
      batch.retire?.();
      this.flights.shift();
      this.spare.push(batch);
    }
    if (submissions.length === 0) return;
    const error = this.failure ?? (batch && this.engine.takeComplaint?.());
    if (this.newest === submissions.at(-1)) this.newest = undefined;
    for (const { promise, resolve, reject, refusal } of submissions) {
      this.device.unsettled.delete(promise);
      if (refusal || error) reject(refusal || error);
      else resolve();
    }
    for (const { onSettled } of submissions) if (onSettled) for (const callback of onSettled) callback();
  }
}
