import type { Allocation } from '../../core/backend.js';
import { LanewiseError } from '../../core/errors.js';
import { formatBytes } from '../../core/sizes.js';
import { GPUBufferUsage } from './dawn.js';

export const STORAGE_USAGE = GPUBufferUsage.STORAGE | GPUBufferUsage.COPY_SRC | GPUBufferUsage.COPY_DST;

export interface Memory extends Allocation {
  /** It is padded to a multiple of `BUFFER_ALIGNMENT`. */
  readonly buffer: GPUBuffer;
  /** Tells a device's buffers apart in keys. */
  readonly id: number;
}

/** A GPUDevice whose errors are LanewiseErrors. Dawn reports one during the call that causes it. */
export class Device {
  readonly gpu: GPUDevice;
  readonly name: string;
  private error: GPUError | undefined;
  private lossMessage: string | undefined;
  private memoryCount = 0;

  constructor(gpu: GPUDevice, name: string) {
    this.gpu = gpu;
    this.name = name;
    gpu.addEventListener('uncapturederror', (event) => {
      event.preventDefault();
      this.error ??= (event as GPUUncapturedErrorEvent).error;
    });
    void gpu.lost.then(({ message }) => {
      this.lossMessage = message;
    });
  }

  /** The first error since the last call. Those that follow it are mostly its consequences. */
  takeError(doing: string): LanewiseError | undefined {
    const { error } = this;
    this.error = undefined;
    if (!error) return undefined;
    const reason = error.message.split('\n')[0];
    if (error.constructor.name === 'GPUOutOfMemoryError') {
      const message = `${this.name} has no memory left ${doing}: ${reason} Dispose buffers, or lower poolBytes.`;
      return new LanewiseError('OUT_OF_MEMORY', message);
    }
    return new LanewiseError('KERNEL_NOT_VALIDATED', `Dawn refused ${doing}: ${error.message}`);
  }

  get isLost(): boolean {
    return this.lossMessage !== undefined;
  }

  lostError(cause?: unknown): LanewiseError {
    const reason = this.lossMessage?.split('\n')[0] ?? 'no reason given';
    return new LanewiseError(
      'DEVICE_LOST',
      `${this.name} was lost (${reason}). Close it and open it again.`,
      {
        cause,
      },
    );
  }

  createBuffer(size: number, usage: number): GPUBuffer {
    // The error of a batch that is being recorded stays for that batch.
    const earlier = this.error;
    this.error = undefined;
    const buffer = this.gpu.createBuffer({ size, usage });
    const error = this.takeError(`to allocate ${formatBytes(size)}`);
    this.error = earlier;
    if (error) throw error;
    return buffer;
  }

  createMemory(bytes: number, paddedBytes = bytes): Memory {
    return { bytes, buffer: this.createBuffer(paddedBytes, STORAGE_USAGE), id: this.memoryCount++ };
  }
}
