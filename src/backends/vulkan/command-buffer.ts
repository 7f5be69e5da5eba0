import * as constants from './api/constants.js';
import { type Handle, NULL_HANDLE } from './api/functions.js';
import { check, created, newSlot } from './api/results.js';
import * as structs from './api/structs.js';
import { DescriptorSets } from './descriptor-sets.js';
import type { Device } from './device.js';

const STAGES = constants.VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT | constants.VK_PIPELINE_STAGE_TRANSFER_BIT;
const WRITES = constants.VK_ACCESS_SHADER_WRITE_BIT | constants.VK_ACCESS_TRANSFER_WRITE_BIT;
const READS = constants.VK_ACCESS_SHADER_READ_BIT | constants.VK_ACCESS_TRANSFER_READ_BIT;
const HOST = constants.VK_ACCESS_HOST_READ_BIT | constants.VK_ACCESS_HOST_WRITE_BIT;

const TO_DEVICE = structs.VkMemoryBarrier.create({ srcAccessMask: WRITES, dstAccessMask: READS | WRITES });
const TO_HOST = structs.VkMemoryBarrier.create({ srcAccessMask: WRITES, dstAccessMask: HOST });

/** A batch's buffer is submitted once and recorded again. A graph's is run from batches, any number at a time. */
const USES = {
  batch: {
    pool: constants.VK_COMMAND_POOL_CREATE_TRANSIENT_BIT,
    level: constants.VK_COMMAND_BUFFER_LEVEL_PRIMARY,
    flags: constants.VK_COMMAND_BUFFER_USAGE_ONE_TIME_SUBMIT_BIT,
  },
  graph: {
    pool: 0,
    level: constants.VK_COMMAND_BUFFER_LEVEL_SECONDARY,
    flags: constants.VK_COMMAND_BUFFER_USAGE_SIMULTANEOUS_USE_BIT,
  },
};

/** A command buffer in a pool of its own, with the descriptor sets that its commands use. */
export class CommandBuffer {
  readonly handle: Handle;
  /** The handle, as an array of one. */
  readonly list: BigUint64Array;
  readonly descriptors: DescriptorSets;
  private readonly device: Device;
  private readonly pool: Handle;
  private readonly beginInfo: Buffer;
  private pipeline: Handle = NULL_HANDLE;

  constructor(device: Device, use: keyof typeof USES) {
    const { vk, handle, physical } = device;
    const { pool, level, flags } = USES[use];
    const action = 'make a command buffer';
    const poolInfo = structs.VkCommandPoolCreateInfo.create({
      flags: pool,
      queueFamilyIndex: physical.queueFamily,
    });
    this.device = device;
    this.descriptors = new DescriptorSets(device);
    this.beginInfo = structs.VkCommandBufferBeginInfo.create({
      flags,
      pInheritanceInfo: structs.VkCommandBufferInheritanceInfo.create(),
    });
    this.pool = created(action, (slot) => vk.vkCreateCommandPool(handle, poolInfo, null, slot));
    try {
      const request = structs.VkCommandBufferAllocateInfo.create({
        commandPool: this.pool,
        level,
        commandBufferCount: 1,
      });
      this.handle = created(action, (slot) => vk.vkAllocateCommandBuffers(handle, request, slot));
    } catch (error) {
      this.destroy();
      throw error;
    }
    this.list = newSlot(this.handle);
  }

  begin(): void {
    const { vk, handle } = this.device;
    const action = 'begin a command buffer';
    check(vk.vkResetCommandPool(handle, this.pool, 0), action);
    this.descriptors.reset();
    check(vk.vkBeginCommandBuffer(this.handle, this.beginInfo), action);
    this.pipeline = NULL_HANDLE;
  }

  /** Goes before each command, so that it sees all earlier ones, those of earlier buffers too. */
  barrier(): void {
    this.device.vk.vkCmdPipelineBarrier(this.handle, STAGES, STAGES, 0, 1, TO_DEVICE, 0, null, 0, null);
  }

  /** A fence alone does not make the device's writes visible to the host, even in coherent memory. */
  barrierToHost(): void {
    const { VK_PIPELINE_STAGE_HOST_BIT: stage } = constants;
    this.device.vk.vkCmdPipelineBarrier(this.handle, STAGES, stage, 0, 1, TO_HOST, 0, null, 0, null);
  }

  bind(pipeline: Handle): void {
    if (this.pipeline === pipeline) return;
    this.device.vk.vkCmdBindPipeline(this.handle, constants.VK_PIPELINE_BIND_POINT_COMPUTE, pipeline);
    this.pipeline = pipeline;
  }

  /** Runs a graph's buffer, which leaves no pipeline bound. */
  execute(graph: CommandBuffer): void {
    // The graph has its own, but across submissions the validation layer sees only a primary buffer's barriers.
    this.barrier();
    this.device.vk.vkCmdExecuteCommands(this.handle, 1, graph.list);
    this.pipeline = NULL_HANDLE;
  }

  end(): void {
    check(this.device.vk.vkEndCommandBuffer(this.handle), 'record commands');
  }

  destroy(): void {
    this.device.vk.vkDestroyCommandPool(this.device.handle, this.pool, null);
    this.descriptors.destroy();
  }
}
