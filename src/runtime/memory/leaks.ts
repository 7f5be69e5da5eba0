import type { DeviceInfo } from '../../core/backend.js';
import type { DType } from '../../core/dtypes.js';
import { formatBytes, formatCount } from '../../core/sizes.js';
import type { DeviceBuffer, Lease } from '../buffer.js';
import { CHANNELS } from '../events.js';

const LISTED_IN_WARNING = 5;

export interface Leak {
  readonly dtype: DType;
  readonly length: number;
  readonly byteLength: number;
  /** Where it was made, with `trackLeaks`. */
  readonly stack?: string;
}

/** The buffers that had not been disposed when a device closed, the largest first. */
export interface LeakReport {
  readonly bytes: number;
  readonly buffers: readonly Leak[];
}

export class LiveBuffers {
  private readonly device: DeviceInfo;
  private readonly buffers = new Map<Lease, DeviceBuffer>();
  private readonly origins: WeakMap<DeviceBuffer, { stack?: string }> | undefined;

  constructor(device: DeviceInfo, tracksOrigins: boolean) {
    this.device = device;
    this.origins = tracksOrigins ? new WeakMap() : undefined;
  }

  get count(): number {
    return this.buffers.size;
  }

  add(lease: Lease, buffer: DeviceBuffer): void {
    this.buffers.set(lease, buffer);
    if (!this.origins) return;
    const origin = {};
    Error.captureStackTrace(origin, this.add);
    this.origins.set(buffer, origin);
  }

  delete(lease: Lease): void {
    this.buffers.delete(lease);
  }

  disposeAll(): void {
    for (const buffer of this.buffers.values()) buffer.dispose();
  }

  report(): LeakReport {
    const buffers = [...this.buffers.values()]
      .map((buffer): Leak => {
        const { dtype, length, byteLength } = buffer;
        const stack = this.origins?.get(buffer)?.stack?.replace(/^.*\n/, '');
        return { dtype, length, byteLength, ...(stack && { stack }) };
      })
      .sort((a, b) => b.byteLength - a.byteLength);
    const report = { bytes: buffers.reduce((total, { byteLength }) => total + byteLength, 0), buffers };
    CHANNELS.close.publish({ device: this.device, leaks: report });
    if (this.origins && buffers.length > 0) this.warn(report);
    return report;
  }

  private warn({ bytes, buffers }: LeakReport): void {
    const detail = buffers
      .slice(0, LISTED_IN_WARNING)
      .map(({ dtype, length, stack }) => `${formatCount(length)} x ${dtype}\n${stack}`)
      .join('\n');
    process.emitWarning(
      `${this.device.name} closed with undisposed buffers: ${formatCount(buffers.length)}, of ${formatBytes(bytes)} in all.`,
      { code: 'LANEWISE_LEAK', detail },
    );
  }
}
