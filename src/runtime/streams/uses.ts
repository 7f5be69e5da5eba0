import { allOver, type Job, keepLatest } from './job.js';
import type { Line } from './line.js';

/** The last jobs that use some memory. Through it, streams wait for each other only where they have to. */
export class Uses {
  private readonly writers: Job[] = [];
  private readonly readers: Job[] = [];

  get unfinished(): Job[] {
    return [...this.writers, ...this.readers].filter(({ isOver }) => !isOver);
  }

  /** Puts a job behind those that it conflicts with. */
  claim(job: Job, writes: boolean): void {
    const { writers, readers } = this;
    for (const writer of writers) job.follow(writer);
    if (!writes) {
      keepLatest(readers, job);
      return;
    }
    while (readers.length > 0) job.follow(readers.pop() as Job);
    while (writers.length > 1) writers.pop();
    writers[0] = job;
  }

  /** For memory that changes hands: whoever uses it next comes after all that `other` knows. */
  inherit(other: Uses): void {
    for (const job of other.writers) if (!job.isOver) keepLatest(this.writers, job);
    for (const job of other.readers) if (!job.isOver) keepLatest(this.writers, job);
  }

  wouldHoldUp(line: Line | undefined): boolean {
    return this.writers.some((job) => !job.isOver && job.line !== line);
  }

  /** Calls back once the jobs so far are over, and at once if they are already. */
  whenOver(callback: () => void): void {
    const { unfinished } = this;
    if (unfinished.length === 0) callback();
    else void allOver(unfinished).then(callback);
  }
}
