import type { DeviceInfo } from '../core/backend.js';
import type { Work } from '../core/backend-extensions.js';
import { LanewiseError } from '../core/errors.js';
import { CHANNELS } from './events.js';
import type { KernelProfiler, Timing } from './profiler.js';
import type { Job } from './streams/job.js';

/** Jobs that a caller could await, by how they ended. */
export interface JobCounts {
  submitted: number;
  completed: number;
  failed: number;
  cancelled: number;
  timedOut: number;
}

/** Bytes that commands have moved. `copied` includes transfers to and from pinned arrays. */
export interface TransferCounts {
  uploaded: number;
  downloaded: number;
  copied: number;
}

function outcomeOf(error: unknown): Exclude<keyof JobCounts, 'submitted'> {
  if (error === undefined) return 'completed';
  const code = error instanceof LanewiseError && error.code;
  if (code === 'CANCELLED') return 'cancelled';
  return code === 'TIMEOUT' ? 'timedOut' : 'failed';
}

/** Counts what passes through a device's queue. */
export class Activity {
  readonly jobs: JobCounts = { submitted: 0, completed: 0, failed: 0, cancelled: 0, timedOut: 0 };
  readonly transfers: TransferCounts = { uploaded: 0, downloaded: 0, copied: 0 };
  launches = 0;
  private readonly device: DeviceInfo;
  private readonly profiler: KernelProfiler;

  constructor(device: DeviceInfo, profiler: KernelProfiler) {
    this.device = device;
    this.profiler = profiler;
  }

  /** Notes commands on their way to the backend, and says how to time them if the profiler is on. */
  count({ commands, line }: Job): Timing | undefined {
    const before = this.launches;
    this.add(commands);
    return this.profiler.observe(commands, this.launches - before, line.name);
  }

  settle({ error, line }: Job): void {
    const outcome = outcomeOf(error);
    this.jobs[outcome]++;
    if (CHANNELS.job.hasSubscribers)
      CHANNELS.job.publish({ device: this.device, stream: line.name, outcome, error });
  }

  private add(commands: readonly Work[]): void {
    const { transfers } = this;
    for (const command of commands) {
      if (command.kind === 'launch') this.launches++;
      else if (command.kind === 'replay') this.add(command.graph.commands);
      else if (command.kind === 'write') transfers.uploaded += command.to.bytes;
      else if (command.kind === 'read') transfers.downloaded += command.from.bytes;
      else if (command.kind === 'copy') transfers.copied += command.to.bytes;
    }
  }
}
