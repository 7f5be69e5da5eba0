import { BUFFER_ALIGNMENT, type CompiledKernel, type LaunchCommand } from '../../core/backend.js';
import type { ForeignEntry } from '../../core/backend-extensions.js';
import { invalidArgument, LanewiseError } from '../../core/errors.js';
import { formatCount } from '../../core/sizes.js';
import { MAX_SET_BUFFERS } from './descriptor-sets.js';
import type { PhysicalDevice } from './physical-device.js';

/* The limits that only a user's own SPIR-V can exceed. Drivers do not check them. */

export function checkForeignKernel(
  { properties, maxGroupSize }: PhysicalDevice,
  { name, bindings, paramBytes }: CompiledKernel,
  { threads }: ForeignEntry,
): void {
  const maxBuffers = Math.min(properties.maxPerStageDescriptorStorageBuffers, MAX_SET_BUFFERS);
  const limits = [
    ['buffers', bindings.length, maxBuffers],
    ['bytes of push constants', paramBytes, properties.maxPushConstantsSize],
    ['threads in a group', threads[0] * threads[1] * threads[2], properties.maxComputeWorkGroupInvocations],
    ...threads.map((count, axis) => [`threads along ${'xyz'[axis]}`, count, maxGroupSize[axis]] as const),
  ] as const;
  for (const [what, count, limit] of limits) {
    if (count <= limit) continue;
    const message = `Kernel ${name} has ${formatCount(count)} ${what}, but ${properties.deviceName} allows ${formatCount(limit)}.`;
    throw new LanewiseError('UNSUPPORTED', message);
  }
}

export function checkForeignLaunch({ properties }: PhysicalDevice, { kernel, buffers }: LaunchCommand): void {
  const { name } = kernel.compiled;
  for (const [n, { offset, bytes }] of buffers.entries()) {
    if (bytes > properties.maxStorageBufferRange) {
      const message =
        `Buffer ${n} of kernel ${name} has ${formatCount(bytes)} bytes, but ${properties.deviceName} binds at most ` +
        `${formatCount(properties.maxStorageBufferRange)} to a SPIR-V module. Launch it on parts of the buffer.`;
      throw new LanewiseError('UNSUPPORTED', message);
    }
    if (offset % BUFFER_ALIGNMENT !== 0) {
      throw invalidArgument(
        `Buffer ${n} of kernel ${name} starts at byte ${offset}, but a SPIR-V module's buffers start at multiples of ${BUFFER_ALIGNMENT}.`,
      );
    }
  }
}
