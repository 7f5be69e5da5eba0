import { setImmediate as nextTurn } from 'node:timers/promises';
import * as z from 'zod/mini';
import { throwIfCancelled } from '../../core/errors.js';
import { flagField, parseOptions } from '../../core/options.js';
import type { Kernel } from '../../lang/kernel.js';
import type { DeviceRuntime } from '../device.js';
import { type CancelOptions, cancelFields, unlessCancelled } from '../streams/cancellation.js';

export interface PrepareOptions extends CancelOptions {
  /** Compiles again, passing over what Lanewise has cached in memory and on disk. */
  force?: boolean;
  /** Compiles the code for launches with `debug`. */
  debug?: boolean;
  /** Compiles the code for launches with a signal or a time-out. A kernel's own `cancellable` overrides it. */
  cancellable?: boolean;
}

const prepareOptions = z.strictObject({
  force: flagField,
  debug: flagField,
  cancellable: flagField,
  ...cancelFields,
});

export async function prepare(
  device: DeviceRuntime,
  given: Kernel | readonly Kernel[],
  givenOptions: PrepareOptions | undefined,
): Promise<void> {
  const options = parseOptions(prepareOptions, givenOptions, 'prepare');
  const { force = false, debug = false, cancellable = false } = options;
  const kernels = new Set<Kernel>(Array.isArray(given) ? given : [given]);
  device.queue.requireOpen();
  throwIfCancelled(options.signal);
  for (const kernel of kernels) device.kernels.gate.admit(kernel, 'prepare');
  let isOver = false;

  /** The driver works on one kernel while Lanewise compiles the next. */
  async function compileAll(): Promise<void> {
    const pending: Promise<void>[] = [];
    for (const kernel of kernels) {
      if (pending.length > 0) await nextTurn();
      if (isOver) return;
      device.queue.throwIfClosedMeanwhile();
      const ready = device.kernels.prepare(kernel, debug, kernel.cancellable ?? cancellable, force);
      ready.catch(() => undefined);
      pending.push(ready);
    }
    for (const ready of pending) await ready;
    device.queue.throwIfClosedMeanwhile();
  }

  try {
    await unlessCancelled(compileAll(), options);
  } finally {
    isOver = true;
  }
}
