import { MAX_STAMPS } from '../native/batch.js';
import * as constants from './api/constants.js';
import type { Handle } from './api/functions.js';
import { created } from './api/results.js';
import { VkQueryPoolCreateInfo } from './api/structs.js';
import { VulkanBuffer } from './buffer.js';
import type { CommandBuffer } from './command-buffer.js';
import type { Device } from './device.js';

const STAMP_BYTES = 8;

/**
 * One batch's timestamp queries. The batch copies their results to the host itself, because lavapipe's
 * vkGetQueryPoolResults blocks until the whole device is idle.
 */
export class Timestamps {
  /** Valid once the batch has run. */
  readonly ticks: BigUint64Array;
  private readonly device: Device;
  private readonly results: VulkanBuffer;
  private readonly pool: Handle;
  private count = 0;

  constructor(device: Device) {
    const { vk, handle } = device;
    const info = VkQueryPoolCreateInfo.create({
      queryType: constants.VK_QUERY_TYPE_TIMESTAMP,
      queryCount: MAX_STAMPS,
    });
    this.device = device;
    this.results = new VulkanBuffer(device, MAX_STAMPS * STAMP_BYTES, 'staging');
    try {
      this.ticks = new BigUint64Array(this.results.window(0, this.results.bytes).buffer);
      this.pool = created('make timestamp queries', (slot) => vk.vkCreateQueryPool(handle, info, null, slot));
    } catch (error) {
      this.results.destroy();
      throw error;
    }
  }

  /** Has the device note the time at which all the commands so far have finished. */
  stamp({ handle }: CommandBuffer, number: number): void {
    const { vk } = this.device;
    if (number === 0) vk.vkCmdResetQueryPool(handle, this.pool, 0, MAX_STAMPS);
    vk.vkCmdWriteTimestamp(handle, constants.VK_PIPELINE_STAGE_BOTTOM_OF_PIPE_BIT, this.pool, number);
    this.count = number + 1;
  }

  /** Goes after the batch's last command. */
  copyOut(commands: CommandBuffer): void {
    const { device, pool, count, results } = this;
    if (count === 0) return;
    const flags = constants.VK_QUERY_RESULT_64_BIT | constants.VK_QUERY_RESULT_WAIT_BIT;
    device.vk.vkCmdCopyQueryPoolResults(
      commands.handle,
      pool,
      0,
      count,
      results.handle,
      0,
      STAMP_BYTES,
      flags,
    );
    this.count = 0;
  }

  destroy(): void {
    this.device.vk.vkDestroyQueryPool(this.device.handle, this.pool, null);
    this.results.destroy();
  }
}
