import { type Allocation, BUFFER_ALIGNMENT } from '../../core/backend.js';
import { LanewiseError } from '../../core/errors.js';
import { formatBytes, roundUp } from '../../core/sizes.js';
import { koffi } from '../native/ffi.js';
import * as constants from './api/constants.js';
import { type Handle, NULL_HANDLE } from './api/functions.js';
import { check, created } from './api/results.js';
import { chain } from './api/struct.js';
import {
  VkBufferCreateInfo,
  VkBufferDeviceAddressInfo,
  VkMemoryAllocateFlagsInfo,
  VkMemoryAllocateInfo,
  VkMemoryRequirements,
} from './api/structs.js';
import type { Device } from './device.js';
import type { DeviceMemory } from './physical-device.js';

/**
 * Kernels use `device` memory, and the host reaches it by copies through `staging` memory. Both can use the other
 * two: `unified` memory lies on the device if the host can map any there, and `host` memory need not.
 */
export type Placement = 'device' | 'staging' | 'unified' | 'host';

const TRANSFER_USAGE =
  constants.VK_BUFFER_USAGE_TRANSFER_SRC_BIT | constants.VK_BUFFER_USAGE_TRANSFER_DST_BIT;
const KERNEL_USAGE =
  constants.VK_BUFFER_USAGE_STORAGE_BUFFER_BIT | constants.VK_BUFFER_USAGE_SHADER_DEVICE_ADDRESS_BIT;
const MAPPABLE =
  constants.VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | constants.VK_MEMORY_PROPERTY_HOST_COHERENT_BIT;

/** Drivers list the plainest of the types that qualify first, so the first match is the best. */
export function chooseMemoryType(memory: DeviceMemory, allowed: number, placement: Placement): number {
  const first = (flags: number, heap?: number): number =>
    memory.types.findIndex(
      ({ propertyFlags, heapIndex }, n) =>
        (allowed >>> n) & 1 && (propertyFlags & flags) === flags && heapIndex === (heap ?? heapIndex),
    );
  const { VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT: LOCAL, VK_MEMORY_PROPERTY_HOST_CACHED_BIT: CACHED } =
    constants;
  // The host reads uncached memory many times slower than cached.
  const onHost = [first(MAPPABLE | CACHED), first(MAPPABLE)];
  const choices = {
    device: [first(LOCAL, memory.heapIndex), first(LOCAL)],
    staging: onHost,
    unified: [first(LOCAL | MAPPABLE | CACHED), first(LOCAL | MAPPABLE), ...onHost],
    host: onHost,
  }[placement];
  const choice = choices.find((index) => index >= 0);
  if (choice === undefined)
    throw new LanewiseError('INIT_FAILED', `The Vulkan driver offers no ${placement} memory for buffers.`);
  return choice;
}

/** A buffer with memory of its own. The runtime's pool divides it further. */
export class VulkanBuffer implements Allocation {
  readonly bytes: number;
  readonly handle: Handle;
  /** Where kernels find it. 0 for staging memory. */
  readonly address: bigint = 0n;
  private readonly memory: Handle = NULL_HANDLE;
  /** Where the host finds it. 0 for device memory. */
  private readonly mapped: bigint = 0n;
  private readonly device: Device;

  constructor(device: Device, bytes: number, placement: Placement) {
    const { vk, handle: owner } = device;
    const addressed = placement !== 'staging';
    const action = `allocate ${formatBytes(bytes)} of ${placement} memory`;
    const padded = roundUp(Math.max(bytes, 1), BUFFER_ALIGNMENT);
    const info = VkBufferCreateInfo.create({
      size: padded,
      usage: addressed ? TRANSFER_USAGE | KERNEL_USAGE : TRANSFER_USAGE,
    });
    this.device = device;
    this.bytes = bytes;
    this.handle = created(action, (slot) => vk.vkCreateBuffer(owner, info, null, slot), 'OUT_OF_MEMORY');
    try {
      const requirements = VkMemoryRequirements.create();
      vk.vkGetBufferMemoryRequirements(owner, this.handle, requirements);
      const { size, memoryTypeBits } = VkMemoryRequirements.readAll(requirements);
      const memoryTypeIndex = chooseMemoryType(device.physical.memory, memoryTypeBits, placement);
      const request = VkMemoryAllocateInfo.create({ allocationSize: size, memoryTypeIndex });
      if (addressed)
        chain(
          request,
          VkMemoryAllocateFlagsInfo.create({ flags: constants.VK_MEMORY_ALLOCATE_DEVICE_ADDRESS_BIT }),
        );
      this.memory = created(
        action,
        (slot) => vk.vkAllocateMemory(owner, request, null, slot),
        'OUT_OF_MEMORY',
      );
      check(vk.vkBindBufferMemory(owner, this.handle, this.memory, 0), action, 'OUT_OF_MEMORY');
      if (addressed)
        this.address =
          vk.vkGetBufferDeviceAddress(owner, VkBufferDeviceAddressInfo.create({ buffer: this.handle })) ?? 0n;
      if (placement !== 'device')
        this.mapped = created(
          action,
          (slot) => vk.vkMapMemory(owner, this.memory, 0, padded, 0, slot),
          'OUT_OF_MEMORY',
        );
    } catch (error) {
      this.destroy();
      throw error;
    }
  }

  /** Bytes of any but device memory. They must not be touched after `destroy`. */
  window(offset: number, bytes: number): Uint8Array {
    return new Uint8Array(koffi.view(this.mapped + BigInt(offset), bytes));
  }

  destroy(): void {
    const { vk, handle } = this.device;
    vk.vkDestroyBuffer(handle, this.handle, null);
    vk.vkFreeMemory(handle, this.memory, null);
  }
}

/** A card may let the host map only 256 MiB of its memory. Once that is full, the host's own serves. */
export function unifiedBuffer(device: Device, bytes: number): VulkanBuffer {
  try {
    return new VulkanBuffer(device, bytes, 'unified');
  } catch (error) {
    if ((error as LanewiseError).code !== 'OUT_OF_MEMORY') throw error;
    return new VulkanBuffer(device, bytes, 'host');
  }
}
