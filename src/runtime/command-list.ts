import type { Triple } from '../core/capabilities.js';
import { byteView, type DType, type HostArrays } from '../core/dtypes.js';
import { throwIfCancelled } from '../core/errors.js';
import { toTriple } from '../core/options.js';
import type { ArgSpecs, BufferArg } from '../lang/args.js';
import type { Scalar } from '../lang/context.js';
import type { Kernel } from '../lang/kernel.js';
import type { PooledBuffer } from './buffer.js';
import type { DeviceRuntime } from './device.js';
import type { ReadyKernel } from './kernel-cache.js';
import { type Order, Resolution } from './orders.js';
import { encodeParams } from './params.js';
import { canBeCancelled, rejecting } from './streams/cancellation.js';
import { Job, NO_WORK } from './streams/job.js';
import type { Line } from './streams/line.js';
import type { JobOptions } from './streams/stream.js';

export type ResidentArgs<A extends ArgSpecs> = {
  readonly [K in keyof A]: A[K] extends BufferArg<infer D> ? PooledBuffer<D> : Scalar<A[K] & DType>;
};

export interface SubmitOptions extends JobOptions {
  /** Names work that recurs, so that its launches are replayed from the graph cache. */
  readonly shape?: string;
}

const NO_OPTIONS: SubmitOptions = {};

/** Work that goes to the device as one job. It trusts its caller: `device.launch` does the checking. */
export class CommandList {
  orders: Order[] = [];
  private readonly device: DeviceRuntime;

  constructor(device: DeviceRuntime) {
    this.device = device;
  }

  launch<A extends ArgSpecs>(
    kernel: Kernel<A>,
    args: ResidentArgs<A>,
    groups: number | readonly number[],
  ): this {
    return this.launchReady(this.device.kernels.get(kernel), args, toTriple(groups));
  }

  /** `report` follows the kernel's own buffers. A grid beyond the device's limits becomes several launches. */
  launchReady(
    ready: ReadyKernel,
    args: Readonly<Record<string, unknown>>,
    grid: Triple,
    report?: PooledBuffer,
  ): this {
    const buffers = ready.signature.buffers.map(({ name }) => args[name] as PooledBuffer);
    if (report) buffers.push(report);
    const step = this.device.capabilities.maxGroups;
    for (let z = 0; z < grid[2]; z += step[2]) {
      for (let y = 0; y < grid[1]; y += step[1]) {
        for (let x = 0; x < grid[0]; x += step[0]) {
          const params = encodeParams(ready.signature, args, grid, [x, y, z]);
          const groups: Triple = [
            Math.min(step[0], grid[0] - x),
            Math.min(step[1], grid[1] - y),
            Math.min(step[2], grid[2] - z),
          ];
          this.orders.push({ kind: 'launch', ready, buffers, params, groups });
        }
      }
    }
    return this;
  }

  zero(buffer: PooledBuffer): this {
    return this.add({ kind: 'zero', to: buffer });
  }

  /** Copies all of `from` to the start of `to`. */
  copy<D extends DType>(from: PooledBuffer<D>, to: PooledBuffer<D>): this {
    return this.add({ kind: 'copy', from, to: to.slice(0, from.length) });
  }

  /** Copies all of `from` to the start of `to`. */
  write<D extends DType>(from: HostArrays[D], to: PooledBuffer<D>): this {
    return this.add({ kind: 'write', from: byteView(from), to: to.slice(0, from.length) });
  }

  /** Fills `to` from the start of `from`. */
  read<D extends DType>(from: PooledBuffer<D>, to: HostArrays[D]): this {
    return this.add({ kind: 'read', from: from.slice(0, to.length), to: byteView(to) });
  }

  add(order: Order): this {
    this.orders.push(order);
    return this;
  }

  /** Runs what has been recorded, and starts an empty list. Once the device has the job, it is not cancelled. */
  submit(options = NO_OPTIONS): Promise<void> {
    return rejecting(() => this.start(this.device.streams.lineFor(options.stream), options, false));
  }

  /** As `submit`, but it throws, and an `abandonable` job's caller hears of a cancellation at once. */
  start(line: Line, options: SubmitOptions, abandonable: boolean): Promise<void> {
    throwIfCancelled(options.signal);
    return this.device.queue.submit(this.toJob(line, options, abandonable), options);
  }

  /** Runs what has been recorded with nobody to await it. If it fails, the next job to finish reports that. */
  post(line: Line): void {
    this.device.queue.post(this.toJob(line, NO_OPTIONS, false));
  }

  private toJob(line: Line, options: SubmitOptions, abandonable: boolean): Job {
    const { device, orders } = this;
    this.orders = [];
    device.queue.requireOpen();
    line.requireOpen();
    const resolution = new Resolution(device, orders);
    const job = new Job(line, NO_WORK);
    resolution.fill(job, abandonable, canBeCancelled(options));
    if (options.shape !== undefined) device.graphCache.substitute(options.shape, job);
    return job;
  }
}
