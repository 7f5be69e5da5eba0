import type { DriverApi } from './functions.js';

const ofDevices = new WeakMap<DriverApi, Map<number, Stalls>>();

/**
 * Freeing, pinning and loading a module wait for the device's running kernels, and meanwhile the driver may keep
 * other threads out. Raising a stop flag is a call to the driver too. So those calls never overlap a kernel that
 * could be stopped: neither starts until the other is over.
 */
export class Stalls {
  /** For each backend that has the device open, whether it has work in flight. */
  readonly users = new Set<() => boolean>();
  private readonly stoppable = new Set<Promise<void>>();
  private readonly stalling = new Set<Promise<unknown>>();

  /** A device may be opened more than once, and then the backends share one of these. */
  static of(api: DriverApi, device: number): Stalls {
    const devices = ofDevices.get(api) ?? new Map<number, Stalls>();
    const stalls = devices.get(device) ?? new Stalls();
    ofDevices.set(api, devices.set(device, stalls));
    return stalls;
  }

  /** Whether such a call would return at once, but for other libraries' kernels. */
  get deviceIsIdle(): boolean {
    return this.stalling.size === 0 && ![...this.users].some((isBusy) => isBusy());
  }

  /** What a stoppable launch has to wait for now, if anything. */
  get obstacle(): Promise<unknown> | undefined {
    return this.stalling.size > 0 ? Promise.allSettled(this.stalling) : undefined;
  }

  /** Notes stoppable work that goes to the device, until the returned function is called. */
  beginStoppable(): () => void {
    let end!: () => void;
    const work = new Promise<void>((resolve) => {
      end = resolve;
    });
    this.stoppable.add(work);
    return () => {
      this.stoppable.delete(work);
      end();
    };
  }

  async run<T>(calls: () => Promise<T>): Promise<T> {
    // New launches are held back only after this, so one long kernel does not stop all the others.
    if (this.stoppable.size > 0) await Promise.all(this.stoppable);
    const turn = Promise.all(this.stoppable).then(calls);
    this.stalling.add(turn);
    try {
      return await turn;
    } finally {
      this.stalling.delete(turn);
    }
  }
}
