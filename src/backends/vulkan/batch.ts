import { Batch, STAGING_BYTES } from '../native/batch.js';
import * as constants from './api/constants.js';
import { callAsync } from './api/ffi.js';
import { check, created, newSlot } from './api/results.js';
import * as structs from './api/structs.js';
import { VulkanBuffer } from './buffer.js';
import type { Clock } from './clock.js';
import { CommandBuffer } from './command-buffer.js';
import type { Device } from './device.js';
import { Timestamps } from './timestamps.js';

const POLL_MS = 0.2;
/** A waiting thread comes back this often, because the process cannot exit until it does. */
const WAIT_NS = 100_000_000;

const EXIT_WAIT_NS = 5_000_000_000;

/** A command buffer, with its fence, its staging buffer and its timestamp queries. */
export class VulkanBatch extends Batch {
  readonly commands: CommandBuffer;
  readonly staging: VulkanBuffer;

  protected readonly stagingBytes: Uint8Array;
  protected readonly pollMs = POLL_MS;
  private readonly device: Device;
  private readonly clock: Clock;
  private readonly fence = newSlot();
  private readonly submitInfo: Buffer;
  private timestamps: Timestamps | undefined;

  constructor(device: Device, clock: Clock) {
    super();
    const { vk, handle } = device;
    this.device = device;
    this.clock = clock;
    this.staging = new VulkanBuffer(device, STAGING_BYTES, 'staging');
    try {
      this.stagingBytes = this.staging.window(0, STAGING_BYTES);
      this.fence[0] = created('make a fence', (slot) =>
        vk.vkCreateFence(handle, structs.VkFenceCreateInfo.create(), null, slot),
      );
      this.commands = new CommandBuffer(device, 'batch');
    } catch (error) {
      vk.vkDestroyFence(handle, this.fence[0], null);
      this.staging.destroy();
      throw error;
    }
    this.submitInfo = structs.VkSubmitInfo.create({
      commandBufferCount: 1,
      pCommandBuffers: this.commands.list,
    });
  }

  override begin(): void {
    super.begin();
    check(this.device.vk.vkResetFences(this.device.handle, 1, this.fence), 'reset a fence');
    this.commands.begin();
  }

  stamp(number: number): void {
    this.timestamps ??= new Timestamps(this.device);
    this.timestamps.stamp(this.commands, number);
  }

  submit(): void {
    const { vk, queue } = this.device;
    this.timestamps?.copyOut(this.commands);
    this.commands.barrierToHost();
    this.commands.end();
    check(vk.vkQueueSubmit(queue, 1, this.submitInfo, this.fence[0]), 'submit work');
  }

  protected hasRun(): boolean {
    const result = this.device.vk.vkGetFenceStatus(this.device.handle, this.fence[0]);
    check(result, 'finish its work');
    return result !== constants.VK_NOT_READY;
  }

  protected async wait(): Promise<void> {
    const { vk, handle } = this.device;
    let result: number;
    do result = await callAsync(vk.vkWaitForFences, handle, 1, this.fence, 1, WAIT_NS);
    while (result === constants.VK_TIMEOUT);
    check(result, 'finish its work');
  }

  protected override readStamps(count: number): Float64Array {
    const { ticks } = this.timestamps as Timestamps;
    const now = performance.now();
    return new Float64Array(count).map((_, n) => this.clock.read(ticks[n], now));
  }

  waitAtExit(): void {
    this.device.vk.vkWaitForFences(this.device.handle, 1, this.fence, 1, EXIT_WAIT_NS);
  }

  destroy(): void {
    const { vk, handle } = this.device;
    this.commands.destroy();
    this.timestamps?.destroy();
    vk.vkDestroyFence(handle, this.fence[0], null);
    this.staging.destroy();
  }
}
