import { WORD_BYTES } from '../../compiler/emit/wgsl/accessors.js';
import type { Region } from '../../core/backend.js';
import type { LanewiseError } from '../../core/errors.js';
import { roundUp } from '../../core/sizes.js';
import { Batch, MAX_STAMPS, STAGING_BYTES } from '../native/batch.js';
import { GPUBufferUsage } from './dawn.js';
import type { Device, Memory } from './device.js';
import type { Encoder } from './encoder.js';
import { mapWhenReady } from './mapping.js';

const STAMP_BYTES = BigUint64Array.BYTES_PER_ELEMENT;
const NANOSECONDS_PER_MS = 1e6;
/** Room after the downloads for their last, partial words, the timestamps and the word that ends a batch. */
const TAIL_BYTES = (MAX_STAMPS + 3) * STAMP_BYTES;
const UNMAPPED = new Uint8Array(0);

/** What a device's batches share. */
export interface BatchContext {
  readonly device: Device;
  readonly encoder: Encoder;
  /** Why the batch that has just finished did not run. */
  complaint: LanewiseError | undefined;
  /** The first timestamp. Counting from it keeps nanoseconds within a double. */
  epoch: bigint | undefined;
}

/** A batch has run when its download buffer can be mapped. Uploads pass through Dawn's own staging memory. */
export class WebGpuBatch extends Batch {
  /** Where the next launch writes its timestamps, if it is timed. */
  timestampWrites: GPUComputePassTimestampWrites | undefined;
  protected stagingBytes = UNMAPPED;
  protected readonly pollMs = 0;
  private readonly context: BatchContext;
  private readonly readBack: GPUBuffer;
  private queries: { readonly set: GPUQuerySet; readonly resolved: GPUBuffer } | undefined;
  private downloaded = 0;
  private uploaded = 0;
  private stampCount = 0;
  private complaint: LanewiseError | undefined;

  constructor(context: BatchContext) {
    super();
    this.context = context;
    const usage = GPUBufferUsage.MAP_READ | GPUBufferUsage.COPY_DST;
    this.readBack = context.device.createBuffer(STAGING_BYTES + TAIL_BYTES, usage);
  }

  override get full(): boolean {
    return super.full || this.room <= 0;
  }

  private get room(): number {
    return STAGING_BYTES - this.downloaded - this.uploaded;
  }

  override begin(): void {
    super.begin();
    this.downloaded = this.uploaded = this.stampCount = 0;
  }

  /** How many of the bytes this batch takes. */
  admitUpload(bytes: number): number {
    const admitted = Math.min(bytes, this.room);
    this.uploaded += roundUp(admitted, STAMP_BYTES);
    return admitted;
  }

  /** Copies out as much as there is room for, with the rest of its first and last words, and says how much. */
  download({ allocation, offset, bytes: wanted }: Region, to: Uint8Array): number {
    const bytes = Math.min(wanted, this.room);
    const skew = offset % WORD_BYTES;
    const size = roundUp(skew + bytes, WORD_BYTES);
    const { buffer } = allocation as Memory;
    this.context.encoder.commands.copyBufferToBuffer(
      buffer,
      offset - skew,
      this.readBack,
      this.downloaded,
      size,
    );
    this.downloads.push({ offset: this.downloaded + skew, to: to.subarray(0, bytes) });
    this.downloaded += roundUp(size, STAMP_BYTES);
    return bytes;
  }

  stamp(number: number): void {
    const { device } = this.context;
    this.queries ??= {
      set: device.gpu.createQuerySet({ type: 'timestamp', count: MAX_STAMPS }),
      resolved: device.createBuffer(
        MAX_STAMPS * STAMP_BYTES,
        GPUBufferUsage.QUERY_RESOLVE | GPUBufferUsage.COPY_SRC,
      ),
    };
    this.stampCount = number + 1;
    this.timestampWrites =
      number % 2 === 0
        ? { querySet: this.queries.set, beginningOfPassWriteIndex: number, endOfPassWriteIndex: number + 1 }
        : undefined;
  }

  submit(): void {
    const { device, encoder } = this.context;
    const { queries, stampCount, readBack, downloaded } = this;
    if (queries && stampCount > 0) {
      encoder.commands.resolveQuerySet(queries.set, 0, stampCount, queries.resolved, 0);
      encoder.commands.copyBufferToBuffer(
        queries.resolved,
        0,
        readBack,
        downloaded,
        stampCount * STAMP_BYTES,
      );
    }
    // Mapping waits only for the work that uses the buffer.
    encoder.commands.clearBuffer(readBack, this.usedBytes, WORD_BYTES);
    encoder.submit();
    this.complaint = device.takeError('to run these commands');
    if (this.complaint) this.downloads.length = 0;
  }

  override async finish(): Promise<void> {
    await super.finish();
    this.stagingBytes = UNMAPPED;
    this.readBack.unmap();
    this.context.complaint ??= this.complaint;
  }

  /** WebGPU cannot be asked without waiting, so `wait` does the polling. */
  protected hasRun(): boolean {
    return false;
  }

  protected async wait(): Promise<void> {
    const size = this.usedBytes + WORD_BYTES;
    try {
      await mapWhenReady(this.readBack, size);
      if (this.usedBytes > 0) this.stagingBytes = new Uint8Array(this.readBack.getMappedRange(0, size));
    } catch (cause) {
      throw this.context.device.lostError(cause);
    }
  }

  protected override readStamps(): number[] {
    const stamps = new BigUint64Array(this.stagingBytes.buffer, this.downloaded, this.stampCount);
    this.context.epoch ??= stamps[0];
    const { epoch } = this.context;
    return Array.from(stamps, (stamp) => Number(stamp - epoch) / NANOSECONDS_PER_MS);
  }

  private get usedBytes(): number {
    return this.downloaded + this.stampCount * STAMP_BYTES;
  }
}
