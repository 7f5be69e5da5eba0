import { constants } from 'node:buffer';
import type { HostView } from '../../core/backend-extensions.js';
import { invalidArgument, LanewiseError } from '../../core/errors.js';
import { formatBytes, MIB } from '../../core/sizes.js';

/** Part of some memory, as an array whose `buffer` is a new object each time. */
export type Window = (offset: number, bytes: number) => Uint8Array;

const NOTHING = new Uint8Array(0);
const collected = new FinalizationRegistry<() => void>((onCollected) => onCollected());
/** V8 does not count shared memory when it decides to collect, but it counts these. Untouched pages cost nothing. */
const ballast = new WeakMap<object, ArrayBuffer>();
/** Well over what brings on a collection. */
const MAX_BALLAST_BYTES = 256 * MIB;

/** `structuredClone` copies a buffer that native code owns. A byte stream has to take it away. */
function detach(array: Uint8Array): void {
  new ReadableStream({ type: 'bytes', start: (source) => source.enqueue(array as Uint8Array<ArrayBuffer>) });
}

class View implements HostView {
  bytes: Uint8Array;
  private readonly length: number;
  private revoked = false;
  /** Undefined once the memory is out of reach. */
  private waiting: (() => void)[] | undefined;

  constructor(bytes: Uint8Array, onUnreachable: () => void) {
    this.bytes = bytes;
    this.length = bytes.length;
    this.waiting = [onUnreachable];
  }

  revoke(onUnreachable?: () => void): void {
    if (!this.revoked) this.cutOff();
    if (!onUnreachable) return;
    if (this.waiting) this.waiting.push(onUnreachable);
    else onUnreachable();
  }

  private cutOff(): void {
    const { bytes, length } = this;
    this.revoked = true;
    this.bytes = NOTHING;
    if (length === 0) this.announce();
    else if (bytes.buffer instanceof SharedArrayBuffer) {
      collected.register(bytes.buffer, this.announce.bind(this));
      ballast.set(bytes.buffer, new ArrayBuffer(Math.min(length, MAX_BALLAST_BYTES)));
    } else if (bytes.length > 0) {
      detach(bytes);
      this.announce();
    }
    // Otherwise the program moved the memory to a buffer of its own, which may reach it for ever.
  }

  private announce(): void {
    const { waiting = [] } = this;
    this.waiting = undefined;
    for (const callback of waiting) callback();
  }
}

/** The views on one allocation. */
export class HostViews {
  private readonly bytes: number;
  private readonly window: Window;
  private readonly reaching = new Set<View>();
  private readonly waiting: (() => void)[] = [];
  private ended = false;

  constructor(bytes: number, window: Window) {
    this.bytes = bytes;
    this.window = window;
  }

  get canReach(): boolean {
    return this.reaching.size > 0;
  }

  open(offset: number, bytes: number): HostView {
    if (this.ended)
      throw new LanewiseError('USE_AFTER_CLOSE', 'Memory that has been freed cannot be viewed.');
    requireInside(offset, bytes, this.bytes);
    if (bytes > constants.MAX_LENGTH) {
      const message = `An array holds at most ${formatBytes(constants.MAX_LENGTH)} in this version of Node.js. View the memory in parts.`;
      throw new LanewiseError('UNSUPPORTED', message);
    }
    const view: View = new View(bytes > 0 ? this.window(offset, bytes) : new Uint8Array(0), () => {
      this.reaching.delete(view);
      if (!this.canReach) for (const callback of this.waiting.splice(0)) callback();
    });
    this.reaching.add(view);
    return view;
  }

  /** Revokes every view, and calls back once none can reach the memory. */
  end(onUnreachable: () => void): void {
    this.ended = true;
    for (const view of this.reaching) view.revoke();
    if (this.canReach) this.waiting.push(onUnreachable);
    else onUnreachable();
  }
}

export function requireInside(offset: number, bytes: number, allocationBytes: number): void {
  if (!(offset >= 0 && bytes >= 0 && offset + bytes <= allocationBytes))
    throw invalidArgument(
      `${bytes} bytes at offset ${offset} lie outside an allocation of ${allocationBytes}.`,
    );
}
