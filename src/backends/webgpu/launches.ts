import type { ArgumentLayout } from '../../compiler/emit/wgsl/bindings.js';
import { VECTOR_BYTES } from '../../compiler/ir/types.js';
import {
  type Allocation,
  BUFFER_ALIGNMENT,
  type Command,
  type LaunchCommand,
  type Region,
} from '../../core/backend.js';
import { LanewiseError } from '../../core/errors.js';
import { ceilDiv, formatBytes, roundUp } from '../../core/sizes.js';
import { type BindingLimits, bindingCount, byFirstMember, planBindings, type Span } from './binding-plan.js';
import type { Pipelines } from './pipelines.js';

/** WebGPU has no empty binding, so an empty buffer is bound as a cell of its own in a spare allocation. */
const EMPTY_CELLS = 64;
export const EMPTY_CELLS_BYTES = EMPTY_CELLS * BUFFER_ALIGNMENT;

/** A launch whose `kernel` is the variant for its spans. */
export interface BoundLaunch extends LaunchCommand {
  readonly spans: readonly Span[];
  readonly layout: ArgumentLayout;
}

const regionOf = ({ allocation, start, end }: Span): Region => ({
  allocation,
  offset: start,
  bytes: Math.min(end, allocation.bytes) - start,
});

/** Fits launches to the bindings that a device has. */
export class Launches {
  private readonly pipelines: Pipelines;
  private readonly limits: BindingLimits;
  private readonly emptyCells: Allocation;

  constructor(pipelines: Pipelines, limits: BindingLimits, emptyCells: Allocation) {
    this.pipelines = pipelines;
    this.limits = limits;
    this.emptyCells = emptyCells;
  }

  /** The commands that carry out a launch. `borrow` gives memory that lasts until they have run. */
  commandsFor(launch: LaunchCommand, borrow: (bytes: number) => Allocation): Command[] {
    const spans = this.plan(launch);
    if (bindingCount(spans) <= this.limits.count) return [this.bind(launch, spans)];
    return this.gather(launch, spans, borrow);
  }

  bind(launch: LaunchCommand, spans = this.plan(launch)): BoundLaunch {
    const { layout } = this.pipelines.shaderOf(launch.kernel);
    return { ...launch, kernel: this.pipelines.variantFor(launch.kernel, spans), spans, layout };
  }

  private plan({ kernel, buffers }: LaunchCommand): Span[] {
    const regions = buffers.map((region, n) =>
      region.bytes > 0
        ? region
        : { allocation: this.emptyCells, offset: (n % EMPTY_CELLS) * BUFFER_ALIGNMENT, bytes: VECTOR_BYTES },
    );
    return planBindings(regions, this.pipelines.shaderOf(kernel).accesses, this.limits);
  }

  /** With more allocations than bindings, the smallest spans are copied into one, and back if they are written. */
  private gather(
    launch: LaunchCommand,
    spans: readonly Span[],
    borrow: (bytes: number) => Allocation,
  ): Command[] {
    const { limits } = this;
    const { name, bindings } = launch.kernel.compiled;
    const sizeOf = ({ start, end }: Span): number => roundUp(end - start, BUFFER_ALIGNMENT);
    const totalOf = (some: readonly Span[]): number => some.reduce((sum, span) => sum + sizeOf(span), 0);
    const kept = spans.toSorted((a, b) => sizeOf(b) - sizeOf(a));
    const moved: Span[] = [];
    while (bindingCount(kept) + ceilDiv(totalOf(moved), limits.bytes) > limits.count) {
      const smallest = kept.pop();
      if (!smallest) {
        throw new LanewiseError(
          'UNSUPPORTED',
          `The buffers of kernel ${name} take ${formatBytes(totalOf(spans))}, but a launch on this device reaches at most ` +
            `${limits.count} bindings of ${formatBytes(limits.bytes)}. Launch it on slices of them.`,
        );
      }
      moved.push(smallest);
    }

    const allocation = borrow(totalOf(moved));
    const buffers = [...launch.buffers];
    const [before, after]: Command[][] = [[], []];
    let offset = 0;
    for (const span of moved) {
      const filled = span.members.filter((member) => buffers[member].bytes > 0);
      const home = regionOf(span);
      const away = { allocation, offset, bytes: home.bytes };
      for (const member of filled)
        buffers[member] = {
          ...buffers[member],
          allocation,
          offset: buffers[member].offset - span.start + offset,
        };
      if (filled.length > 0) before.push({ kind: 'copy', from: home, to: away });
      if (filled.some((member) => bindings[member].writable))
        after.push({ kind: 'copy', from: away, to: home });
      offset += sizeOf(span);
    }
    // The order of the sizes must not make a new pipeline.
    const members = moved.flatMap((span) => span.members).sort((a, b) => a - b);
    kept.sort(byFirstMember);
    const gathered = {
      allocation,
      start: 0,
      end: offset,
      members,
      windows: ceilDiv(offset, limits.bytes),
    };
    return [...before, this.bind({ ...launch, buffers }, [...kept, gathered]), ...after];
  }
}
