import { Turns } from '../runtime/turns.js';

type Work<T> = () => T | Promise<T>;

/**
 * Orders the calls on an index. Most have it to themselves from start to end. Streams of rows and rebuilds
 * take long, so they have it only for moments, between those calls.
 */
export class CallOrder {
  private readonly calls = new Turns();
  private readonly access = new Turns();
  private readonly streams = new Turns();

  /** After every earlier call, and before any later one. */
  take<T>(work: Work<T>, signal?: AbortSignal): Promise<T> {
    return this.calls.take(() => this.streams.take(() => this.access.take(work, signal), signal), signal);
  }

  /** As `take`, but it does not wait for streams. */
  besideStreams<T>(work: Work<T>, signal?: AbortSignal): Promise<T> {
    return this.calls.take(() => this.access.take(work, signal), signal);
  }

  /** Starts after every earlier call. Until it ends, `work` may touch the index only through `between`. */
  async stream(work: Work<void>, signal?: AbortSignal): Promise<void> {
    // In an object, since the turn must end without waiting for the promise.
    const { ended } = await this.calls.take(() => ({ ended: this.streams.take(work, signal) }), signal);
    await ended;
  }

  /** Starts as `take` does. From its first wait on, it counts as a stream. */
  async takeThenStream(work: () => Promise<void>, signal?: AbortSignal): Promise<void> {
    const start = (): { ended: Promise<void> } => {
      const started = work();
      return { ended: this.streams.take(() => started) };
    };
    await (await this.take(start, signal)).ended;
  }

  /** As soon as no call is running, however many are waiting. */
  between<T>(work: Work<T>, signal?: AbortSignal): Promise<T> {
    return this.access.take(work, signal);
  }
}
