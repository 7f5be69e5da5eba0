import type { Backend, Command } from '../core/backend.js';
import type { Work } from '../core/backend-extensions.js';
import { invalidArgument } from '../core/errors.js';
import { show } from '../core/options.js';
import { type ChromeTrace, chromeTrace } from './chrome-trace.js';
import { CHANNELS } from './events.js';

const KEPT_TIMINGS = 10_000;

export interface KernelTiming {
  readonly name: string;
  readonly stream: string;
  /** On the clock of `performance.now()`. */
  readonly startMs: number;
  readonly durationMs: number;
  /** `host` where the device has no timestamps: then it covers a whole job, waiting included. */
  readonly source: 'device' | 'host' | 'manual';
}

export interface KernelSummary {
  readonly name: string;
  readonly count: number;
  readonly totalMs: number;
  readonly meanMs: number;
  readonly maxMs: number;
}

/** Times kernels by the device's own clock. It keeps the last 10,000 timings. */
export interface Profiler {
  readonly running: boolean;
  /** Launches since the device opened or `clear()`, timed or not. */
  readonly totalLaunches: number;
  start(): void;
  stop(): void;
  /** The latest timings, oldest first. */
  recent(count?: number): KernelTiming[];
  /** The kept timings by name, the most costly first. */
  summary(): KernelSummary[];
  /** Adds a span of your own that ends now. */
  record(name: string, durationMs: number): void;
  clear(): void;
  /** The kept timings in Chrome's trace format. Save it as JSON for a viewer. */
  trace(): ChromeTrace;
}

/** How to submit commands so that their kernels are timed. */
export interface Timing {
  readonly commands: readonly Command[];
  readonly times: Float64Array | undefined;
  readonly finish: () => void;
}

export class KernelProfiler implements Profiler {
  running = false;
  totalLaunches = 0;
  readonly #backend: Backend;
  #timings: KernelTiming[] = [];
  /** From the device's clock to the host's. */
  #offset: number | undefined;

  constructor(backend: Backend) {
    this.#backend = backend;
  }

  start(): void {
    this.running = true;
  }

  stop(): void {
    this.running = false;
  }

  recent(count = KEPT_TIMINGS): KernelTiming[] {
    if (!Number.isInteger(count) || count < 0)
      throw invalidArgument(`recent takes a whole number, not ${show(count)}.`);
    return this.#timings.slice(Math.max(0, this.#timings.length - Math.min(count, KEPT_TIMINGS)));
  }

  summary(): KernelSummary[] {
    const byName = new Map<string, KernelSummary>();
    for (const { name, durationMs } of this.recent()) {
      const earlier = byName.get(name) ?? { count: 0, totalMs: 0, maxMs: 0 };
      const [count, totalMs] = [earlier.count + 1, earlier.totalMs + durationMs];
      const maxMs = Math.max(earlier.maxMs, durationMs);
      byName.set(name, { name, count, totalMs, meanMs: totalMs / count, maxMs });
    }
    return [...byName.values()].sort((a, b) => b.totalMs - a.totalMs);
  }

  record(name: string, durationMs: number): void {
    if (typeof name !== 'string' || !Number.isFinite(durationMs) || durationMs < 0) {
      throw invalidArgument(
        `record takes a name and a number of milliseconds, not ${show(name)} and ${show(durationMs)}.`,
      );
    }
    this.#keep({ name, stream: '', startMs: performance.now() - durationMs, durationMs, source: 'manual' });
  }

  clear(): void {
    this.#timings = [];
    this.totalLaunches = 0;
  }

  trace(): ChromeTrace {
    return chromeTrace(this.#backend.info, this.recent());
  }

  /** Graphs are taken apart while the profiler runs, so that each of their kernels has a time. */
  observe(work: readonly Work[], launches: number, stream: string): Timing | undefined {
    this.totalLaunches += launches;
    if (!this.running || launches === 0) return undefined;
    const commands = work.flatMap((item): readonly Command[] =>
      item.kind === 'replay' ? item.graph.commands : [item],
    );
    const names = commands.flatMap((command) =>
      command.kind === 'launch' ? command.kernel.compiled.name : [],
    );
    const times = this.#backend.timestamps ? new Float64Array(2 * launches) : undefined;
    const sentMs = performance.now();
    const finish = (): void => {
      const endedMs = performance.now();
      if (!times) {
        const name = [...new Set(names)].join(', ');
        this.#keep({ name, stream, startMs: sentMs, durationMs: endedMs - sentMs, source: 'host' });
        return;
      }
      const offset = this.#align(sentMs - times[0], endedMs - times[times.length - 1]);
      for (const [n, name] of names.entries()) {
        const [start, end] = times.subarray(2 * n);
        this.#keep({ name, stream, startMs: start + offset, durationMs: end - start, source: 'device' });
      }
    };
    return { commands, times, finish };
  }

  /**
   * Kernels ran after they were sent and before the host heard back. The offset moves only as far as that demands.
   * It starts low, as lowering it would lay later kernels over earlier ones.
   */
  #align(lowest: number, highest: number): number {
    this.#offset = Math.max(lowest, Math.min(this.#offset ?? lowest, highest));
    return this.#offset;
  }

  #keep(timing: KernelTiming): void {
    if (this.#timings.push(Object.freeze(timing)) === 2 * KEPT_TIMINGS) this.#timings = this.recent();
    if (CHANNELS.kernel.hasSubscribers) CHANNELS.kernel.publish({ device: this.#backend.info, ...timing });
  }
}
