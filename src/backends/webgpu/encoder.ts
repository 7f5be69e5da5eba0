import { WORD_BYTES } from '../../compiler/emit/wgsl/accessors.js';
import { GROUPS } from '../../compiler/emit/wgsl/bindings.js';
import { VECTOR_BYTES } from '../../compiler/ir/types.js';
import { BUFFER_ALIGNMENT } from '../../core/backend.js';
import { KIB, roundUp } from '../../core/sizes.js';
import { programOf } from '../native/kernels.js';
import type { BindGroups } from './bind-groups.js';
import { GPUBufferUsage } from './dawn.js';
import type { Device } from './device.js';
import type { BoundLaunch } from './launches.js';
import { MAX_ARGUMENT_BYTES } from './pipelines.js';

/** The arguments of the launches in one command buffer. */
const ARGUMENT_RING_BYTES = 64 * KIB;

/** Puts work on a device's queue in order, in as few command buffers and passes as it can. */
export class Encoder {
  private readonly gpu: GPUDevice;
  private readonly queue: GPUQueue;
  private readonly bindGroups: BindGroups;
  private readonly argumentBuffer: GPUBuffer;
  private readonly argumentGroup: GPUBindGroup;
  private readonly arguments = new Uint8Array(ARGUMENT_RING_BYTES + MAX_ARGUMENT_BYTES);
  private readonly argumentWords = new Uint32Array(this.arguments.buffer);
  private argumentBytes = 0;
  private encoder: GPUCommandEncoder | undefined;
  private pass: GPUComputePassEncoder | undefined;

  constructor(device: Device, argumentLayout: GPUBindGroupLayout, bindGroups: BindGroups) {
    this.gpu = device.gpu;
    this.queue = device.gpu.queue;
    this.bindGroups = bindGroups;
    const buffer = device.createBuffer(
      this.arguments.length,
      GPUBufferUsage.UNIFORM | GPUBufferUsage.COPY_DST,
    );
    this.argumentBuffer = buffer;
    this.argumentGroup = this.gpu.createBindGroup({
      layout: argumentLayout,
      entries: [{ binding: 0, resource: { buffer, size: MAX_ARGUMENT_BYTES } }],
    });
  }

  /** The command encoder, outside any pass. */
  get commands(): GPUCommandEncoder {
    this.endPass();
    this.encoder ??= this.gpu.createCommandEncoder();
    return this.encoder;
  }

  /** Only a pass can be timed, so a timed launch has one to itself. */
  dispatch(launch: BoundLaunch, timestampWrites?: GPUComputePassTimestampWrites): void {
    const offset = this.stageArguments(launch);
    if (timestampWrites) this.pass = this.commands.beginComputePass({ timestampWrites });
    this.pass ??= this.commands.beginComputePass();
    this.pass.setPipeline(programOf(launch.kernel));
    this.pass.setBindGroup(GROUPS.buffers, this.bindGroups.get(launch.spans));
    this.pass.setBindGroup(GROUPS.arguments, this.argumentGroup, [offset]);
    this.pass.dispatchWorkgroups(...launch.groups);
    if (timestampWrites) this.endPass();
  }

  /** The offset and the length are multiples of 4. The array is not needed afterwards. */
  write(buffer: GPUBuffer, offset: number, from: Uint8Array): void {
    // The write takes its place in the queue at once, so what was encoded before it has to go first.
    this.submit();
    // Dawn crashes on shared memory. `slice` would not do, as a Buffer's makes no copy.
    const bytes = from.buffer instanceof ArrayBuffer ? from : new Uint8Array(from);
    this.queue.writeBuffer(buffer, offset, bytes as Uint8Array<ArrayBuffer>);
  }

  submit(): void {
    if (!this.encoder) return;
    if (this.argumentBytes > 0)
      this.queue.writeBuffer(this.argumentBuffer, 0, this.arguments, 0, this.argumentBytes);
    this.queue.submit([this.commands.finish()]);
    this.encoder = undefined;
    this.argumentBytes = 0;
  }

  private endPass(): void {
    this.pass?.end();
    this.pass = undefined;
  }

  private stageArguments({ params, buffers, spans, layout }: BoundLaunch): number {
    if (this.argumentBytes >= ARGUMENT_RING_BYTES) this.submit();
    const offset = this.argumentBytes;
    const first = offset / WORD_BYTES;
    this.argumentBytes += roundUp(layout.vectors * VECTOR_BYTES, BUFFER_ALIGNMENT);
    this.arguments.set(params, offset);
    this.argumentWords[first + layout.zero] = 0;
    for (const { members, start } of spans) {
      for (const member of members) {
        const region = buffers[member];
        this.argumentWords[first + layout.starts + member] =
          region.bytes > 0 ? (region.offset - start) / WORD_BYTES : 0;
      }
    }
    return offset;
  }
}
