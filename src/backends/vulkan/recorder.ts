import { ADDRESS_BYTES, type ArgumentLayout } from '../../compiler/emit/spirv/launch-arguments.js';
import type { Command, LaunchCommand, Region } from '../../core/backend.js';
import type { DeviceCommand } from '../../core/backend-extensions.js';
import { roundUp } from '../../core/sizes.js';
import { programOf } from '../native/kernels.js';
import { extentOf } from '../native/queue.js';
import { VK_PIPELINE_BIND_POINT_COMPUTE, VK_SHADER_STAGE_COMPUTE_BIT } from './api/constants.js';
import type { DeviceFunctions } from './api/functions.js';
import { VkBufferCopy } from './api/structs.js';
import type { VulkanBatch } from './batch.js';
import type { VulkanBuffer } from './buffer.js';
import { CommandBuffer } from './command-buffer.js';
import type { Device } from './device.js';
import type { Layout } from './layout.js';
import { MAX_ARGUMENT_BYTES, type Pipeline } from './pipelines.js';

/** vkCmdFillBuffer works in whole words. */
const FILL_ALIGNMENT = 4;

type Place = Pick<Region, 'allocation' | 'offset'>;

const bufferOf = ({ allocation }: Place): VulkanBuffer => allocation as VulkanBuffer;
const advanced = ({ allocation, offset }: Place, by: number): Place => ({ allocation, offset: offset + by });

/** Turns commands into Vulkan's. */
export class Recorder {
  private readonly device: Device;
  private readonly vk: DeviceFunctions;
  /** Holds arguments that exceed the push constants, or a few zeros. One will do, since commands never overlap. */
  private readonly spill: VulkanBuffer;
  private readonly arguments = Buffer.alloc(MAX_ARGUMENT_BYTES);
  private readonly addresses = new BigUint64Array(this.arguments.buffer);
  private readonly copyRegion = VkBufferCopy.create();

  constructor(device: Device, spill: VulkanBuffer) {
    this.device = device;
    this.vk = device.vk;
    this.spill = spill;
  }

  record(batch: VulkanBatch, command: Command, done: number): number {
    const { commands, staging: allocation } = batch;
    if (command.kind === 'write') {
      const { offset, bytes } = batch.stageUpload(command.from.subarray(done));
      this.copy(commands, { allocation, offset }, advanced(command.to, done), bytes);
      return bytes;
    }
    if (command.kind === 'read') {
      const { offset, bytes } = batch.stageDownload(command.to.subarray(done));
      this.copy(commands, advanced(command.from, done), { allocation, offset }, bytes);
      return bytes;
    }
    this.recordWhole(commands, command);
    return extentOf(command);
  }

  recordGraph(commands: readonly DeviceCommand[]): CommandBuffer {
    const graph = new CommandBuffer(this.device, 'graph');
    try {
      graph.begin();
      for (const command of commands) this.recordWhole(graph, command);
      graph.end();
      return graph;
    } catch (error) {
      graph.destroy();
      throw error;
    }
  }

  private recordWhole(into: CommandBuffer, command: DeviceCommand): void {
    if (command.kind === 'launch') this.launch(into, command);
    else if (command.kind === 'copy') this.copy(into, command.from, command.to, command.to.bytes);
    else this.zero(into, command.to);
  }

  private launch(into: CommandBuffer, command: LaunchCommand): void {
    const { handle, layout, arguments: places } = programOf<Pipeline>(command.kernel);
    const { groups } = command;
    into.barrier();
    into.bind(handle);
    const pushed = places
      ? this.passAddresses(into, command, places)
      : this.bindBuffers(into, command, layout);
    if (pushed > 0)
      this.vk.vkCmdPushConstants(
        into.handle,
        layout.handle,
        VK_SHADER_STAGE_COMPUTE_BIT,
        0,
        pushed,
        this.arguments,
      );
    this.vk.vkCmdDispatch(into.handle, groups[0], groups[1], groups[2]);
  }

  /** Lays out the arguments of one of our kernels, and says how many bytes of them to push. */
  private passAddresses(
    into: CommandBuffer,
    { buffers, params }: LaunchCommand,
    places: ArgumentLayout,
  ): number {
    const { addresses } = this;
    for (let n = 0; n < buffers.length; n++)
      addresses[n] = bufferOf(buffers[n]).address + BigInt(buffers[n].offset);
    this.arguments.set(params, places.paramOffset);
    if (!places.spilled) return places.bytes;
    this.vk.vkCmdUpdateBuffer(into.handle, this.spill.handle, 0, places.bytes, this.arguments);
    into.barrier();
    addresses[0] = this.spill.address;
    return ADDRESS_BYTES;
  }

  /** The same for a user's own SPIR-V. */
  private bindBuffers(into: CommandBuffer, { buffers, params }: LaunchCommand, layout: Layout): number {
    if (buffers.length > 0) {
      const set = into.descriptors.take(layout.set, buffers);
      this.vk.vkCmdBindDescriptorSets(
        into.handle,
        VK_PIPELINE_BIND_POINT_COMPUTE,
        layout.handle,
        0,
        1,
        set,
        0,
        null,
      );
    }
    this.arguments.set(params);
    return layout.pushBytes;
  }

  private copy(into: CommandBuffer, from: Place, to: Place, size: number): void {
    if (size === 0) return;
    into.barrier();
    VkBufferCopy.write(this.copyRegion, { srcOffset: from.offset, dstOffset: to.offset, size });
    this.vk.vkCmdCopyBuffer(into.handle, bufferOf(from).handle, bufferOf(to).handle, 1, this.copyRegion);
  }

  /** Fills the whole words, and copies zeros over the bytes before and after them. */
  private zero(into: CommandBuffer, to: Region): void {
    const head = Math.min(roundUp(to.offset, FILL_ALIGNMENT) - to.offset, to.bytes);
    const tail = (to.bytes - head) % FILL_ALIGNMENT;
    this.fill(into, advanced(to, head), to.bytes - head - tail);
    if (head + tail === 0) return;
    const zeros = { allocation: this.spill, offset: 0 };
    this.fill(into, zeros, FILL_ALIGNMENT);
    this.copy(into, zeros, to, head);
    this.copy(into, zeros, advanced(to, to.bytes - tail), tail);
  }

  private fill(into: CommandBuffer, to: Place, size: number): void {
    if (size === 0) return;
    into.barrier();
    this.vk.vkCmdFillBuffer(into.handle, bufferOf(to).handle, to.offset, size, 0);
  }
}
