import { roundUp } from '../../core/sizes.js';
import { VK_DESCRIPTOR_TYPE_STORAGE_BUFFER, VK_SHADER_STAGE_COMPUTE_BIT } from './api/constants.js';
import { type Handle, NULL_HANDLE } from './api/functions.js';
import { created, newSlot } from './api/results.js';
import * as structs from './api/structs.js';
import type { Device } from './device.js';

const PUSH_ALIGNMENT = 4;

/** What a pipeline takes: storage buffers in set 0, and push constants. Lanewise's own kernels have no buffers there. */
export class Layout {
  readonly handle: Handle;
  readonly set: Handle = NULL_HANDLE;
  readonly pushBytes: number;
  private readonly device: Device;

  constructor(device: Device, buffers: number, pushBytes: number) {
    const { vk, handle } = device;
    const action = 'make a pipeline layout';
    const stageFlags = VK_SHADER_STAGE_COMPUTE_BIT;
    this.device = device;
    this.pushBytes = roundUp(pushBytes, PUSH_ALIGNMENT);
    if (buffers > 0) {
      const binding = { descriptorType: VK_DESCRIPTOR_TYPE_STORAGE_BUFFER, descriptorCount: 1, stageFlags };
      const bindings = structs.VkDescriptorSetLayoutCreateInfo.create({
        bindingCount: buffers,
        pBindings: structs.VkDescriptorSetLayoutBinding.array(
          Array.from({ length: buffers }, (_, n) => ({ ...binding, binding: n })),
        ),
      });
      this.set = created(
        action,
        (slot) => vk.vkCreateDescriptorSetLayout(handle, bindings, null, slot),
        'INIT_FAILED',
      );
    }
    const info = structs.VkPipelineLayoutCreateInfo.create({
      setLayoutCount: Number(buffers > 0),
      pSetLayouts: newSlot(this.set),
      pushConstantRangeCount: Number(pushBytes > 0),
      pPushConstantRanges: structs.VkPushConstantRange.create({ stageFlags, size: this.pushBytes }),
    });
    try {
      this.handle = created(
        action,
        (slot) => vk.vkCreatePipelineLayout(handle, info, null, slot),
        'INIT_FAILED',
      );
    } catch (error) {
      vk.vkDestroyDescriptorSetLayout(handle, this.set, null);
      throw error;
    }
  }

  destroy(): void {
    const { vk, handle } = this.device;
    vk.vkDestroyPipelineLayout(handle, this.handle, null);
    vk.vkDestroyDescriptorSetLayout(handle, this.set, null);
  }
}
