import type { DeviceInfo } from '../../core/backend.js';
import type { Target } from '../../core/capabilities.js';
import { LanewiseError } from '../../core/errors.js';
import type { Context } from './context.js';
import type { DriverCalls } from './functions.js';
import { newSlot, textIn } from './host-arrays.js';
import type { Results } from './results.js';

const NAME_BYTES = 256;
export const DESCRIBE = 'describe its devices';

/** A card, or a partition of one: for that, the driver reports its own share of the card. */
export interface Gpu {
  /** The driver's number for it. */
  readonly device: number;
  readonly info: DeviceInfo;
  readonly target: Target;
  /** The host may touch managed memory while kernels run. Elsewhere that would crash the process. */
  readonly sharesManagedMemory: boolean;
  readonly registersHostMemory: boolean;
  /** Where stop flags have to lie in host memory: the allocation flags under which a running kernel sees it change. */
  readonly coherentHostFlags?: number;
  /** A thread that waits for an event locks it, and any other call that names it would block. */
  readonly waitLocksEvent: boolean;
  retain(): Promise<Context>;
}

/** What both drivers say of a device in the same way. */
export interface Listing {
  readonly device: number;
  readonly info: Omit<DeviceInfo, 'backend' | 'vendor' | 'unifiedMemory' | 'computeCapability' | 'driver'>;
  attribute(which: number): number;
}

export function askInteger(results: Results, call: (value: Int32Array) => number): number {
  const value = new Int32Array(1);
  results.check(call(value), DESCRIBE, 'INIT_FAILED');
  return value[0];
}

function listingOf(cu: DriverCalls, results: Results, ordinal: number, index: number): Listing {
  const device = askInteger(results, (value) => cu.cuDeviceGet(value, ordinal));
  const [name, total] = [new Uint8Array(NAME_BYTES), newSlot()];
  results.check(cu.cuDeviceGetName(name, NAME_BYTES, device), DESCRIBE, 'INIT_FAILED');
  results.check(cu.cuDeviceTotalMem(total, device), DESCRIBE, 'INIT_FAILED');
  const memoryBytes = Number(total[0]);
  return {
    device,
    // Only a context can ask what is free, and making one takes hundreds of megabytes. Opening corrects this.
    info: {
      name: textIn(name),
      index,
      memoryBytes,
      freeMemoryBytes: memoryBytes,
      software: false,
      f16: true,
      f64: true,
    },
    attribute: (which) => askInteger(results, (value) => cu.cuDeviceGetAttribute(value, which, device)),
  };
}

/** The devices that we can use, in the driver's order: at least one. For any other, `describe` gives the reason. */
export function usableGpus(
  cu: DriverCalls,
  results: Results,
  noDevice: number,
  describe: (listing: Listing) => Gpu | string,
): Gpu[] {
  const count = askInteger(results, (value) => cu.cuDeviceGetCount(value));
  if (count === 0) throw results.failure(noDevice, 'find a device', 'NO_DEVICE');
  const gpus: Gpu[] = [];
  const reasons: string[] = [];
  for (let ordinal = 0; ordinal < count; ordinal++) {
    const found = describe(listingOf(cu, results, ordinal, gpus.length));
    if (typeof found === 'string') reasons.push(found);
    else gpus.push(found);
  }
  if (gpus.length === 0) throw new LanewiseError('UNSUPPORTED', reasons.join(' '));
  return gpus;
}
