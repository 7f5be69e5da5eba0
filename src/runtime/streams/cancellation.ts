import * as z from 'zod/mini';
import { cancelled, LanewiseError } from '../../core/errors.js';
import { longOperationFields } from '../../core/options.js';

/** Node's timers hold no more. */
const MAX_TIMEOUT_MS = 2 ** 31 - 1;

export interface CancelOptions {
  /** Rejects the call with `CANCELLED`. */
  signal?: AbortSignal;
  /** Rejects the call with `TIMEOUT` this long after it was made. */
  timeoutMs?: number;
}

const timeoutError = { error: `must be a number above 0 and at most ${MAX_TIMEOUT_MS}` };
export const cancelFields = {
  signal: longOperationFields.signal,
  timeoutMs: z.optional(
    z.number(timeoutError).check(z.gt(0, timeoutError), z.lte(MAX_TIMEOUT_MS, timeoutError)),
  ),
};
export const cancelOptions = z.strictObject(cancelFields);

export const canBeCancelled = ({ signal, timeoutMs }: CancelOptions): boolean =>
  signal !== undefined || timeoutMs !== undefined;

/** One listener for each signal, since Node warns of more than ten and thousands of jobs may share one. */
const watchers = new WeakMap<AbortSignal, Set<() => void>>();

function callWatchers(this: AbortSignal): void {
  for (const watcher of watchers.get(this) ?? []) watcher();
}

function watchSignal(signal: AbortSignal, onAbort: () => void): () => void {
  const shared = watchers.get(signal) ?? new Set();
  watchers.set(signal, shared);
  if (shared.add(onAbort).size === 1) signal.addEventListener('abort', callWatchers);
  return () => {
    if (shared.delete(onAbort) && shared.size === 0) signal.removeEventListener('abort', callWatchers);
  };
}

/** Calls back once, when the signal aborts or the time is up. Gives the function that stops watching. */
export function watch(
  { signal, timeoutMs }: CancelOptions,
  onCancel: (error: LanewiseError) => void,
): () => void {
  const cancel = (error: LanewiseError): void => {
    stop();
    onCancel(error);
  };
  const onTimeout = (): void =>
    cancel(new LanewiseError('TIMEOUT', `The operation did not finish within ${timeoutMs} ms.`));
  const leaveSignal = signal && watchSignal(signal, () => cancel(cancelled(signal)));
  const timer = timeoutMs === undefined ? undefined : setTimeout(onTimeout, timeoutMs);
  const stop = (): void => {
    leaveSignal?.();
    clearTimeout(timer);
  };
  return stop;
}

/** Stops waiting for `work` when cancelled. The work itself goes on. */
export function unlessCancelled<T>(work: Promise<T>, options: CancelOptions): Promise<T> {
  if (!canBeCancelled(options)) return work;
  return new Promise((resolve, reject) => {
    const { signal } = options;
    if (signal?.aborted) reject(cancelled(signal));
    work.finally(signal?.aborted ? undefined : watch(options, reject)).then(resolve, reject);
  });
}

/** What `start` throws becomes a rejection. Unlike an async function, it hands on the very promise. */
export function rejecting<T>(start: () => Promise<T>): Promise<T> {
  try {
    return start();
  } catch (error) {
    return Promise.reject(error);
  }
}
