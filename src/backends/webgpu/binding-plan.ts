import { type Access, entryFor } from '../../compiler/emit/wgsl/accessors.js';
import type { Cluster } from '../../compiler/emit/wgsl/bindings.js';
import { VECTOR_BYTES } from '../../compiler/ir/types.js';
import type { Allocation, Region } from '../../core/backend.js';
import { ceilDiv, roundUp } from '../../core/sizes.js';
import { alignDown } from './describe.js';

export interface BindingLimits {
  readonly count: number;
  /** The size of the largest binding, a multiple of `BUFFER_ALIGNMENT`. */
  readonly bytes: number;
}

/** A range of one allocation that is bound, and the buffers that lie in it. */
export interface Span extends Cluster {
  readonly allocation: Allocation;
  readonly start: number;
  readonly end: number;
}

export const bindingCount = (spans: readonly Span[]): number =>
  spans.reduce((count, { windows }) => count + windows, 0);

export const byFirstMember = (a: Span, b: Span): number => a.members[0] - b.members[0];

function join(parts: readonly Omit<Span, 'windows'>[], limits: BindingLimits): Span {
  const start = Math.min(...parts.map((part) => part.start));
  const end = Math.max(...parts.map((part) => part.end));
  const members = parts.flatMap((part) => part.members).sort((a, b) => a - b);
  return {
    allocation: parts[0].allocation,
    start,
    end,
    members,
    windows: ceilDiv(end - start, limits.bytes),
  };
}

/** Puts all the buffers of an allocation into one span, for as many allocations as it takes. */
function squeeze(spans: Span[], accesses: readonly (readonly Access[])[], limits: BindingLimits): Span[] {
  const isAtomic = ({ members }: Span): boolean =>
    entryFor(members.flatMap((member) => accesses[member])).startsWith('atomic');
  const wholes = [...new Set(spans.map(({ allocation }) => allocation))].map((allocation) =>
    join(
      spans.filter((span) => span.allocation === allocation),
      limits,
    ),
  );
  // Beside an atomic, the others lose their wide loads, so such allocations come last.
  wholes.sort((a, b) => Number(isAtomic(a)) - Number(isAtomic(b)) || byFirstMember(a, b));
  let best = spans;
  for (const whole of wholes) {
    if (bindingCount(best) <= limits.count) break;
    const joined = [...best.filter(({ allocation }) => allocation !== whole.allocation), whole];
    if (bindingCount(joined) < bindingCount(best)) best = joined;
  }
  return best;
}

/**
 * Decides how a launch's buffers are bound. Each has a binding of its own unless WebGPU forbids that,
 * so that most kernels need one pipeline. The result may still have too many bindings.
 */
export function planBindings(
  regions: readonly Region[],
  accesses: readonly (readonly Access[])[],
  limits: BindingLimits,
): Span[] {
  let spans: Span[] = [];
  for (const [member, { allocation, offset, bytes }] of regions.entries()) {
    if (accesses[member].length === 0) continue;
    const [start, end] = [alignDown(offset), roundUp(offset + bytes, VECTOR_BYTES)];
    // Writable bindings may not overlap.
    const met = spans.filter(
      (span) => span.allocation === allocation && span.start < end && start < span.end,
    );
    if (met.length > 0) spans = spans.filter((span) => !met.includes(span));
    spans.push(join([...met, { allocation, start, end, members: [member] }], limits));
  }
  if (bindingCount(spans) > limits.count) spans = squeeze(spans, accesses, limits);
  return spans.sort(byFirstMember);
}
