import type { Allocation } from '../../core/backend.js';
import type { Span } from './binding-plan.js';
import type { Device, Memory } from './device.js';
import type { Pipelines } from './pipelines.js';

export const MAX_BIND_GROUPS = 512;

interface Cached {
  readonly group: GPUBindGroup;
  readonly spans: readonly Span[];
}

/** Keeps the bind groups that were used last. They do not depend on the kernel. */
export class BindGroups {
  private readonly device: Device;
  private readonly pipelines: Pipelines;
  private readonly windowBytes: number;
  /** In the order of their last use. */
  private readonly cache = new Map<string, Cached>();

  constructor(device: Device, pipelines: Pipelines, windowBytes: number) {
    this.device = device;
    this.pipelines = pipelines;
    this.windowBytes = windowBytes;
  }

  get(spans: readonly Span[]): GPUBindGroup {
    const { cache } = this;
    const key = spans
      .map(({ allocation, start, end }) => `${(allocation as Memory).id}:${start}:${end}`)
      .join();
    const cached = cache.get(key) ?? { group: this.create(spans), spans };
    cache.delete(key);
    cache.set(key, cached);
    if (cache.size > MAX_BIND_GROUPS) cache.delete(cache.keys().next().value as string);
    return cached.group;
  }

  forget(freed: Allocation): void {
    for (const [key, { spans }] of this.cache)
      if (spans.some(({ allocation }) => allocation === freed)) this.cache.delete(key);
  }

  private create(spans: readonly Span[]): GPUBindGroup {
    const entries: GPUBindGroupEntry[] = [];
    for (const { allocation, start, end } of spans) {
      const { buffer } = allocation as Memory;
      for (let offset = start; offset < end; offset += this.windowBytes) {
        const size = Math.min(this.windowBytes, end - offset);
        entries.push({ binding: entries.length, resource: { buffer, offset, size } });
      }
    }
    return this.device.gpu.createBindGroup({ layout: this.pipelines.bufferLayout(entries.length), entries });
  }
}
