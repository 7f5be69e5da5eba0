import type { Region } from '../../core/backend.js';
import { VK_DESCRIPTOR_TYPE_STORAGE_BUFFER } from './api/constants.js';
import type { Handle } from './api/functions.js';
import { check, created, newSlot } from './api/results.js';
import * as structs from './api/structs.js';
import type { VulkanBuffer } from './buffer.js';
import type { Device } from './device.js';

/** A pool has room for this many buffers, in any number of sets. */
export const MAX_SET_BUFFERS = 256;

const ACTION = 'bind the buffers of a SPIR-V module';

/** The descriptor sets of one command buffer. Only a user's own SPIR-V takes buffers this way. */
export class DescriptorSets {
  private readonly device: Device;
  private readonly pools: Handle[] = [];
  /** How many of the pools hold sets, and how many more buffers the last of those has room for. */
  private used = 0;
  private room = 0;

  constructor(device: Device) {
    this.device = device;
  }

  /** A set that binds the buffers from 0 up, as an array of one. It lasts until `reset`. */
  take(layout: Handle, buffers: readonly Region[]): BigUint64Array {
    const { vk, handle } = this.device;
    if (this.room < buffers.length) this.usePool();
    this.room -= buffers.length;
    const request = structs.VkDescriptorSetAllocateInfo.create({
      descriptorPool: this.pools[this.used - 1],
      descriptorSetCount: 1,
      pSetLayouts: newSlot(layout),
    });
    const set = newSlot();
    check(vk.vkAllocateDescriptorSets(handle, request, set), ACTION);
    // A write that is longer than its binding carries on into the following ones.
    const write = structs.VkWriteDescriptorSet.create({
      dstSet: set[0],
      descriptorCount: buffers.length,
      descriptorType: VK_DESCRIPTOR_TYPE_STORAGE_BUFFER,
      pBufferInfo: structs.VkDescriptorBufferInfo.array(
        // A range cannot be empty. One byte holds no element, and any allocation has one at its start.
        buffers.map(({ allocation, offset, bytes }) => ({
          buffer: (allocation as VulkanBuffer).handle,
          offset: bytes > 0 ? offset : 0,
          range: Math.max(bytes, 1),
        })),
      ),
    });
    vk.vkUpdateDescriptorSets(handle, 1, write, 0, null);
    return set;
  }

  reset(): void {
    const { vk, handle } = this.device;
    while (this.used > 0) check(vk.vkResetDescriptorPool(handle, this.pools[--this.used], 0), ACTION);
    this.room = 0;
  }

  destroy(): void {
    const { vk, handle } = this.device;
    for (const pool of this.pools) vk.vkDestroyDescriptorPool(handle, pool, null);
  }

  private usePool(): void {
    const { vk, handle } = this.device;
    if (this.used === this.pools.length) {
      const info = structs.VkDescriptorPoolCreateInfo.create({
        maxSets: MAX_SET_BUFFERS,
        poolSizeCount: 1,
        pPoolSizes: structs.VkDescriptorPoolSize.create({
          type: VK_DESCRIPTOR_TYPE_STORAGE_BUFFER,
          descriptorCount: MAX_SET_BUFFERS,
        }),
      });
      this.pools.push(created(ACTION, (slot) => vk.vkCreateDescriptorPool(handle, info, null, slot)));
    }
    this.used++;
    this.room = MAX_SET_BUFFERS;
  }
}
