import { setImmediate } from 'node:timers/promises';
import { MIB, roundUp } from '../../core/sizes.js';

/** Copying this much holds up the event loop for about a millisecond. */
export const STAGING_BYTES = 4 * MIB;
const STAGING_ALIGNMENT = 64;
/** Keeps the device busy while a long run of commands is still being recorded. */
const MAX_COMMANDS = 256;
/** A start and an end for each command. */
export const MAX_STAMPS = 2 * MAX_COMMANDS;

/** A piece of a transfer, in a batch's staging memory. */
export interface Staged {
  readonly offset: number;
  readonly bytes: number;
}

/** Commands that are awaited together, and their share of the staging memory. It is reused once it has finished. */
export abstract class Batch {
  /** Host arrays to fill from the staging memory when the batch has run. */
  readonly downloads: { readonly offset: number; readonly to: Uint8Array }[] = [];
  commandCount = 0;

  protected abstract readonly stagingBytes: Uint8Array;
  /** Short work is polled for between turns of the event loop, which is quicker than waking a thread. */
  protected abstract readonly pollMs: number;
  private staged = 0;
  /** Where each of the batch's timestamps goes. */
  private readonly stamps: { readonly to: Float64Array; readonly at: number }[] = [];

  abstract submit(): void;
  /** Called when the batch has run, or has been given up after a failure. */
  retire?(): void;
  protected abstract hasRun(): boolean;
  /** Waits on another thread. */
  protected abstract wait(): Promise<void>;
  /** With `Engine.stamp`: the first `count` timestamps of the batch, which has run, in milliseconds. */
  protected readStamps?(count: number): ArrayLike<number>;

  get full(): boolean {
    return this.commandCount >= MAX_COMMANDS || this.staged === STAGING_BYTES;
  }

  begin(): void {
    this.staged = 0;
    this.commandCount = 0;
    this.stamps.length = 0;
  }

  /** Takes the batch's next timestamp and gives its number. `finish` stores it. */
  takeStamp(to: Float64Array, at: number): number {
    return this.stamps.push({ to, at }) - 1;
  }

  /** Copies as much of the array as there is room for into the staging memory. */
  stageUpload(from: Uint8Array): Staged {
    const piece = this.stage(from.length);
    this.stagingBytes.set(from.subarray(0, piece.bytes), piece.offset);
    return piece;
  }

  /** Takes staging memory for as much of the array as there is room for. `finish` copies it out. */
  stageDownload(to: Uint8Array): Staged {
    const piece = this.stage(to.length);
    this.downloads.push({ offset: piece.offset, to: to.subarray(0, piece.bytes) });
    return piece;
  }

  /** Waits for the batch, and delivers what it read. It always lets the event loop turn first. */
  async finish(): Promise<void> {
    const pollUntil = performance.now() + this.pollMs;
    let hasRun: boolean;
    do {
      await setImmediate();
      hasRun = this.hasRun();
    } while (!hasRun && performance.now() < pollUntil);
    if (!hasRun) await this.wait();
    for (const { offset, to } of this.downloads.splice(0)) {
      // An array that was transferred away meanwhile has no length, and nowhere to take the bytes.
      if (to.length > 0) to.set(this.stagingBytes.subarray(offset, offset + to.length));
    }
    if (this.stamps.length === 0 || !this.readStamps) return;
    const times = this.readStamps(this.stamps.length);
    for (const [n, { to, at }] of this.stamps.splice(0).entries()) to[at] = times[n];
  }

  private stage(wanted: number): Staged {
    const piece = { offset: this.staged, bytes: Math.min(wanted, STAGING_BYTES - this.staged) };
    this.staged += roundUp(piece.bytes, STAGING_ALIGNMENT);
    return piece;
  }
}
