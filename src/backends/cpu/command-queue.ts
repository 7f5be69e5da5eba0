import { setImmediate as nextTurn } from 'node:timers/promises';
import type { Command, LaunchCommand } from '../../core/backend.js';
import type { SubmitOptions, Work } from '../../core/backend-extensions.js';
import { LanewiseError } from '../../core/errors.js';
import { KIB, MIB } from '../../core/sizes.js';
import { PAYLOAD_BYTES, type Span } from './bank.js';
import { type CpuGraph, transferStep } from './graph.js';
import { type LaunchPlan, LaunchPlanner, planInPlace, spanOf } from './launch-plan.js';
import type { Machine } from './machine.js';
import { type Step, type Timing, toMilliseconds } from './steps.js';

/** The calling thread copies this much, which takes a few milliseconds at worst, and then yields. */
const BYTES_PER_TURN = 2 * MIB;
/** Copying this little is quicker than waking a worker for it. */
const SMALL_BYTES = 64 * KIB;

const viewOf = ({ bank, address, bytes }: Span): Buffer => bank.view(address, bytes);

interface Submission {
  readonly commands: readonly Work[];
  readonly options: SubmitOptions | undefined;
  readonly resolve: () => void;
  readonly reject: (error: unknown) => void;
  error: unknown;
  /** It has a batch with the workers. */
  running: boolean;
  onSettled: (() => void)[] | undefined;
  next: Submission | undefined;
}

/**
 * Runs one stream's submissions in order. Commands go to the workers in batches, without waiting for
 * those before them. Only host arrays, which workers cannot see, make the queue wait and copy here.
 */
export class CommandQueue {
  readonly ring: number;
  private readonly machine: Machine;
  /** The unsettled submissions form a list. Those before `unissued` have handed over their last command. */
  private oldest: Submission | undefined;
  private unissued: Submission | undefined;
  private newest: Submission | undefined;
  private runningBatches = 0;
  private onDrained: (() => void) | undefined;
  /** The batch that is being put together. */
  private steps: Step[] = [];
  private timings: (Timing | undefined)[] | undefined;
  private borrowed: Span[] | undefined;
  private copiedThisTurn = 0;

  constructor(machine: Machine, ring: number) {
    this.machine = machine;
    this.ring = ring;
  }

  whenSettled(callback: () => void): void {
    if (!this.newest) callback();
    else {
      this.newest.onSettled ??= [];
      this.newest.onSettled.push(callback);
    }
  }

  /** With `error`, the submission rejects in its turn and only its `after` takes effect. */
  submit(commands: readonly Work[], options?: SubmitOptions, error?: unknown): Promise<void> {
    return new Promise((resolve, reject) => {
      const submission = {
        commands,
        options,
        resolve,
        reject,
        error,
        running: false,
        onSettled: undefined,
        next: undefined,
      };
      if (this.newest) this.newest.next = submission;
      this.newest = submission;
      this.oldest ??= submission;
      if (this.unissued) return;
      this.unissued = submission;
      void Promise.resolve().then(() => this.issueAll());
    });
  }

  private get idle(): boolean {
    return this.runningBatches + this.steps.length === 0;
  }

  /** It awaits only where it has to, since each await costs about as much as a launch. */
  private async issueAll(): Promise<void> {
    while (this.unissued) {
      const submission = this.unissued;
      const { commands, options } = submission;
      try {
        if (options?.after?.length) await Promise.allSettled(options.after);
        let stamp = 0;
        for (const work of commands) {
          if (submission.error) break;
          const times = work.kind === 'launch' || work.kind === 'replay' ? options?.times : undefined;
          const timing = times && { times, start: stamp++, end: stamp++ };
          const waiting =
            work.kind === 'replay'
              ? this.issueGraph(submission, work.graph as CpuGraph, timing)
              : this.issue(submission, work, timing);
          if (waiting) await waiting;
        }
      } catch (error) {
        // The commands before the one that failed still count, and still own their host arrays.
        submission.error ??= error;
      }
      this.flush(submission);
      this.unissued = submission.next;
      this.settle();
    }
  }

  /** Gives a promise if the command has to wait for the workers, or to take turns with the event loop. */
  private issue(submission: Submission, command: Command, timing?: Timing): Promise<void> | undefined {
    if (command.kind === 'launch') {
      const step = planInPlace(command);
      if (!step) return this.issueAcrossBanks(submission, command, timing);
      this.add(step, timing);
      return undefined;
    }
    const { bytes } = command.kind === 'read' ? command.from : command.to;
    if (bytes === 0) return undefined;
    if (command.kind === 'read') return this.transferHere(submission, command);
    if (command.kind === 'write') {
      if (this.idle || bytes > PAYLOAD_BYTES) return this.transferHere(submission, command);
      if (command.from.length > 0)
        this.add({ kind: 'write', payload: command.from.subarray(0, bytes), to: spanOf(command.to) });
    } else if (this.idle && bytes <= SMALL_BYTES) return this.transferHere(submission, command);
    else this.add(transferStep(command));
    return undefined;
  }

  private issueGraph(
    submission: Submission,
    graph: CpuGraph,
    timing?: Timing,
    from = 0,
  ): Promise<void> | undefined {
    const { parts, failure } = graph;
    if (failure) throw failure;
    if (parts.length === 0 && timing) return this.stampHere(submission, timing);
    for (let n = from; n < parts.length && !submission.error; n++) {
      const part = parts[n];
      const [isFirst, isLast] = [n === 0, n === parts.length - 1];
      const share =
        timing && (isFirst || isLast)
          ? {
              times: timing.times,
              start: isFirst ? timing.start : undefined,
              end: isLast ? timing.end : undefined,
            }
          : undefined;
      if ('buffers' in part)
        return this.issueAcrossBanks(submission, part, share).then(() =>
          this.issueGraph(submission, graph, timing, n + 1),
        );
      this.add(part, share);
    }
    return undefined;
  }

  private async issueAcrossBanks(
    submission: Submission,
    command: LaunchCommand,
    timing?: Timing,
  ): Promise<void> {
    const planner = new LaunchPlanner(command);
    let plan: LaunchPlan | undefined = planner.cheapest();
    if (!plan) {
      // Earlier launches give back the room that they borrowed.
      await this.drain(submission);
      if (submission.error) return;
      plan = planner.anywhere(this.machine.heap);
    }
    for (const step of plan.steps) this.add(step, step.kind === 'launch' ? timing : undefined);
    this.borrowed = [...(this.borrowed ?? []), ...plan.borrowed];
  }

  private async transferHere(
    submission: Submission,
    command: Exclude<Command, LaunchCommand>,
  ): Promise<void> {
    if (!this.idle) await this.drain(submission);
    if (submission.error) return;
    switch (command.kind) {
      case 'write':
        return this.copyHere(command.from, viewOf(spanOf(command.to)));
      case 'read':
        return this.copyHere(viewOf(spanOf(command.from)), command.to);
      case 'copy':
        return this.copyHere(viewOf(spanOf(command.from)), viewOf(spanOf(command.to)));
      case 'zero':
        viewOf(spanOf(command.to)).fill(0);
    }
  }

  private async stampHere(submission: Submission, { times, start, end = 0 }: Timing): Promise<void> {
    await this.drain(submission);
    times.fill(toMilliseconds(process.hrtime.bigint()), start, end + 1);
  }

  private add(step: Step, timing?: Timing): void {
    if (timing) {
      this.timings ??= [];
      this.timings[this.steps.length] = timing;
    }
    this.steps.push(step);
  }

  private flush(submission: Submission): void {
    const { steps, timings, borrowed, machine } = this;
    if (steps.length === 0) return;
    this.steps = [];
    this.timings = undefined;
    this.borrowed = undefined;
    const finish = (error: unknown): void => {
      if (borrowed) for (const span of borrowed) machine.heap.release(span);
      submission.error ??= error;
      submission.running = false;
      if (--this.runningBatches === 0) this.onDrained?.();
      this.settle();
    };
    this.runningBatches++;
    submission.running = true;
    try {
      machine.run(this.ring, { steps, timings, finish });
    } catch (error) {
      finish(error);
    }
  }

  /** Waits until the workers have finished all that this stream gave them. */
  private async drain(submission: Submission): Promise<void> {
    this.flush(submission);
    if (this.runningBatches === 0) return;
    await new Promise<void>((resolve) => {
      this.onDrained = resolve;
    });
    this.onDrained = undefined;
  }

  private settle(): void {
    while (this.oldest && this.oldest !== this.unissued && !this.oldest.running) {
      const { error: cause, resolve, reject, onSettled, next } = this.oldest;
      this.oldest = next;
      if (!next) this.newest = undefined;
      if (onSettled) for (const callback of onSettled) callback();
      if (!cause) resolve();
      else if (cause instanceof LanewiseError) reject(cause);
      else
        reject(
          new LanewiseError('INVALID_ARGUMENT', `The CPU could not run a command: ${cause}.`, { cause }),
        );
    }
  }

  private async copyHere(from: Uint8Array, to: Uint8Array): Promise<void> {
    const bytes = Math.min(from.length, to.length);
    for (let start = 0; start < bytes; start += BYTES_PER_TURN) {
      if (this.copiedThisTurn >= BYTES_PER_TURN) {
        await nextTurn();
        this.copiedThisTurn = 0;
        // The host array may have been transferred away meanwhile.
        if (from.length === 0 || to.length === 0) return;
      }
      const length = Math.min(BYTES_PER_TURN, bytes - start);
      // Buffer's copy is a memcpy, where a typed array's `set` goes word by word on shared memory.
      Buffer.from(from.buffer, from.byteOffset + start, length).copy(to.subarray(start, start + length));
      this.copiedThisTurn += length;
    }
  }
}
