/** A stream's queue. */
export interface Settling {
  /** Calls back once all that was submitted so far has settled, before anyone who awaits it: at once if it has. */
  whenSettled(callback: () => void): void;
}

/** The same for several streams. */
export function whenAllSettled(queues: Iterable<Settling>, callback: () => void): void {
  let left = 1;
  const countDown = (): void => {
    if (--left === 0) callback();
  };
  for (const queue of queues) {
    left++;
    queue.whenSettled(countDown);
  }
  countDown();
}
