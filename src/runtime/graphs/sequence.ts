import type { Region } from '../../core/backend.js';
import type { GraphSupport, Work } from '../../core/backend-extensions.js';
import type { Lease, PooledBuffer } from '../buffer.js';
import { type DeviceOrder, deviceCommand, type Use } from '../orders.js';
import type { Job } from '../streams/job.js';
import { HeldGraph } from './held-graph.js';

interface Operand {
  readonly buffer: PooledBuffer;
  readonly lease: Lease;
  /** Where its memory lay when the commands were made. */
  readonly recordedAt: Region;
  writes: boolean;
}

/** Orders that run many times. They are recorded once, and again only when one of their buffers has moved. */
export class Sequence {
  private readonly support: GraphSupport | undefined;
  private readonly orders: readonly DeviceOrder[];
  private operands: readonly Operand[] = [];
  private graph: HeldGraph | undefined;
  private commands: readonly Work[] = [];

  constructor(support: GraphSupport | undefined, orders: readonly DeviceOrder[]) {
    this.support = support;
    this.orders = orders;
    this.record();
  }

  get isNative(): boolean {
    return this.graph !== undefined;
  }

  work(use: Use): readonly Work[] {
    let hasMoved = false;
    for (const { buffer, lease, recordedAt, writes } of this.operands) {
      use(buffer, writes);
      hasMoved ||= lease.block.region !== recordedAt;
    }
    if (hasMoved) this.record();
    return this.commands;
  }

  claim(job: Job): void {
    this.graph?.uses.claim(job, false);
  }

  free(): void {
    this.graph?.free();
  }

  private record(): void {
    const operands = new Map<Lease, Operand>();
    const note: Use = (buffer, writes) => {
      const lease = buffer.leaseOn(undefined);
      const operand = operands.get(lease) ?? { buffer, lease, recordedAt: lease.block.region, writes };
      operand.writes ||= writes;
      operands.set(lease, operand);
      return buffer.region();
    };
    const commands = this.orders.map((order) => deviceCommand(order, note));
    const graph = this.support && commands.length > 0 ? new HeldGraph(this.support, commands) : undefined;
    this.free();
    this.graph = graph;
    this.commands = graph ? [graph.replay] : commands;
    this.operands = [...operands.values()];
  }
}
