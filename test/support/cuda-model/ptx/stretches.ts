import type { Kernel, Step } from './assemble.js';
import { type Slot, WARP_SIZE } from './warp.js';

/** Steps that a thread enters only at the first and leaves only after the last. A meeting is one by itself. */
export interface Stretch {
  readonly start: number;
  readonly end: number;
}

export const isJump = ({ run, meeting }: Step): boolean => !run && !meeting;
export const readsOf = ({ guard, reads }: Step): readonly Slot[] => (guard ? [guard.slot, ...reads] : reads);

export function stretchesOf(steps: readonly Step[], longest: number): Stretch[] {
  const cuts = new Set([steps.length]);
  steps.forEach((step, at) => {
    if (step.meeting || at % longest === 0) cuts.add(at);
    if (isJump(step)) cuts.add(step.jump);
    if (!step.run) cuts.add(at + 1);
  });
  const starts = [...cuts].sort((a, b) => a - b);
  return starts.slice(1).map((end, n) => ({ start: starts[n], end }));
}

const bitOf = ({ at }: Slot): bigint => 1n << BigInt(at / WARP_SIZE);
const withSlots = (set: bigint, slots: readonly Slot[]): bigint =>
  slots.reduce((all, slot) => all | bitOf(slot), set);

/** The registers that some path reads before it writes them. Only these need a check as a thread runs. */
export function doubtfulRegisters({ steps, symbols }: Kernel, stretches: readonly Stretch[]): Set<Slot> {
  const doubtful = new Set<Slot>();
  const writtenBefore = new Map([[0, withSlots(0n, [...symbols.specials.values()])]]);
  const ends = new Map(stretches.map(({ start, end }) => [start, end]));
  // A set's loop also visits what is added meanwhile.
  const unsettled = new Set([0]);
  for (const start of unsettled) {
    unsettled.delete(start);
    const end = ends.get(start);
    if (end === undefined) continue;
    let written = writtenBefore.get(start) as bigint;
    for (const step of steps.slice(start, end)) {
      for (const slot of readsOf(step)) if (!(written & bitOf(slot))) doubtful.add(slot);
      if (!step.guard) written = withSlots(written, step.writes);
    }
    const last = steps[end - 1];
    for (const next of isJump(last) ? (last.guard ? [last.jump, end] : [last.jump]) : [end]) {
      const before = writtenBefore.get(next);
      const common = (before ?? written) & written;
      if (common !== before) unsettled.add(next);
      writtenBefore.set(next, common);
    }
  }
  return doubtful;
}
