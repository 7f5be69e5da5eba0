import * as z from 'zod/mini';
import { invalidArgument } from '../../core/errors.js';
import { oneOf, wholeNumber } from '../../core/options.js';
import type { Device, DeviceRuntime } from '../../runtime/device.js';
import { deviceOrShared } from '../../runtime/shared-device.js';
import { IndexCore } from '../index-core.js';
import type { IndexSettings } from '../index-options.js';
import { type DeviceOption, deviceField } from '../options.js';
import { BuiltElsewhere } from './built-elsewhere.js';
import { Mirrored } from './mirrored.js';

const SERVE_ON = ['device', 'cpu', 'both'] as const;
export type ServeOn = (typeof SERVE_ON)[number];
const DEFAULT_MIN_DEVICE_BATCH = 16;

/** Where an index is built and searched. None of this is saved with it. */
export interface PlacementOptions extends DeviceOption {
  /**
   * Builds run on `device`, and by default so do searches. `cpu` frees the device's memory between builds.
   * `both` keeps a copy on each, and routes by the size of the batch. On a CPU device they are all the same.
   */
  serveOn?: ServeOn;
  /** Under `both`, smaller batches go to the CPU: 16 by default. */
  minDeviceBatch?: number;
  /** The CPU for `cpu` and `both`, if not the one that such indexes share. */
  cpuDevice?: Device;
}

export const placementFields = {
  device: deviceField,
  serveOn: z._default(oneOf(SERVE_ON), 'device'),
  minDeviceBatch: z.optional(wholeNumber(1)),
  cpuDevice: deviceField,
};

const isCpu = ({ capabilities }: DeviceRuntime): boolean => capabilities.schedule === 'tasks';

export const serveOnOf = (core: IndexCore): ServeOn =>
  core instanceof Mirrored ? 'both' : core instanceof BuiltElsewhere ? 'cpu' : 'device';

/** Opens the devices, and has `make` call for an empty index on them and fill it. */
export async function place(
  options: z.output<z.ZodMiniObject<typeof placementFields>> & { readonly signal?: AbortSignal },
  caller: string,
  make: (create: (settings: IndexSettings) => IndexCore) => IndexCore | Promise<IndexCore>,
): Promise<IndexCore> {
  const { serveOn, minDeviceBatch, cpuDevice } = options;
  if (minDeviceBatch !== undefined && serveOn !== 'both')
    throw invalidArgument(`${caller}: minDeviceBatch is for serveOn: 'both', not '${serveOn}'.`);
  if (cpuDevice && serveOn === 'device')
    throw invalidArgument(`${caller}: cpuDevice is for serveOn: 'cpu' and 'both', not 'device'.`);
  if (cpuDevice && !isCpu(cpuDevice))
    throw invalidArgument(`${caller}: cpuDevice must be a CPU, but it is ${cpuDevice.info.name}.`);

  const device = await deviceOrShared(options.device);
  if (serveOn === 'device' || isCpu(device)) return make((settings) => new IndexCore(device, settings));
  const cpu = await deviceOrShared(cpuDevice, 'cpu');
  if (serveOn === 'cpu') return make((settings) => new BuiltElsewhere(cpu, device, settings));
  const threshold = minDeviceBatch ?? DEFAULT_MIN_DEVICE_BATCH;
  const core = (await make((settings) => new Mirrored(device, cpu, settings, threshold))) as Mirrored;
  await core.startMirroring(options.signal);
  return core;
}
