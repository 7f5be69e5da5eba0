import type { Step } from './assemble.js';
import type { CompiledThreads } from './compiled-threads.js';
import { KernelFault } from './errors.js';
import {
  ALL_LANES,
  checkWritten,
  countBits,
  fillLanes,
  lowestLane,
  type Meeting,
  type Slot,
  WARP_SIZE,
  type Warp,
} from './warp.js';

/** Backward jumps that some lanes may take before others get a turn, so that spinning on a lock ends. */
const TURN_JUMPS = 4096;

const hex = (lanes: number): string => `0x${(lanes >>> 0).toString(16).padStart(8, '0')}`;

function lanesWith(values: Int32Array, value: number, among: number, at = 0): number {
  let found = 0;
  for (let lane = 0; lane < WARP_SIZE; lane++) if (values[at + lane] === value) found |= 1 << lane;
  return found & among;
}

/**
 * Runs the threads of a block. Nothing is in step unless the program makes it so: warps take turns in
 * a random order, and each turn cuts a warp in two at random and runs one part as far as it can go before
 * the other starts. Compiled threads each go that far alone, in a random order.
 */
export class BlockRunner {
  /** Instructions that it has carried out step by step. */
  stepsTaken = 0;
  private jumpsLeft = 0;
  private compiled: CompiledThreads | undefined;

  constructor(
    private readonly steps: readonly Step[],
    private readonly warps: readonly Warp[],
    private readonly randomWord: () => number,
  ) {}

  /** Yields whenever some threads have used up their turn. */
  *run(compiled: CompiledThreads | undefined): Generator<void> {
    this.compiled = compiled;
    const { warps } = this;
    while (warps.some(({ alive }) => alive)) {
      const first = (this.randomWord() >>> 0) % warps.length;
      let spinning = false;
      for (let n = 0; n < warps.length; n++)
        spinning = this.runWarp(warps[(first + n) % warps.length]) || spinning;
      if (spinning) yield;
      else this.passBarrier();
    }
  }

  /** Runs until every lane waits on another warp or has exited. Says if some used up their turn first. */
  private runWarp(warp: Warp): boolean {
    while (warp.alive & ~warp.waiting) {
      const part = this.randomWord();
      const spinning = this.compiled ? this.runApart(warp, part, this.compiled) : this.runParts(warp, part);
      this.meetInWarp(warp);
      if (spinning) return true;
    }
    return false;
  }

  /** Gives the lanes that used up their turn, as `runApart` does. */
  private runParts(warp: Warp, part: number): number {
    this.runInStep(warp, part);
    this.runInStep(warp, ~part);
    const spinning = warp.alive & ~warp.waiting;
    for (let rest = spinning; rest; rest &= rest - 1) this.runInStep(warp, rest & -rest);
    return spinning;
  }

  private runApart(warp: Warp, part: number, compiled: CompiledThreads): number {
    const ready = warp.alive & ~warp.waiting;
    let spinning = 0;
    for (let n = 0; n < WARP_SIZE; n++) {
      const lane = (n ^ part) & (WARP_SIZE - 1);
      try {
        if ((ready >> lane) & 1 && !compiled.run(warp, lane, TURN_JUMPS)) spinning |= 1 << lane;
      } catch (error) {
        throw located(error, this.steps[warp.next[lane]], warp, 1 << lane);
      }
    }
    this.jumpsLeft = TURN_JUMPS;
    for (let stopped = ready & ~spinning; stopped; ) {
      const at = warp.next[lowestLane(stopped)];
      const here = lanesWith(warp.next, at, stopped);
      this.runTogether(warp, here, at, Math.min(at + 1, this.steps.length));
      stopped &= ~here;
    }
    return spinning;
  }

  /** The lanes furthest behind go first, so those that a branch parted join up again. */
  private runInStep(warp: Warp, part: number): void {
    this.jumpsLeft = TURN_JUMPS;
    for (
      let ready = part & warp.alive & ~warp.waiting;
      ready && this.jumpsLeft > 0;
      ready &= warp.alive & ~warp.waiting
    ) {
      let [lanes, start, stop] = [0, this.steps.length, this.steps.length];
      for (let rest = ready; rest; rest &= rest - 1) {
        const next = warp.next[lowestLane(rest)];
        if (next < start) {
          stop = start;
          start = next;
          lanes = 0;
        }
        if (next === start) lanes |= rest & -rest;
        else if (next < stop) stop = next;
      }
      this.runTogether(warp, lanes, start, stop);
    }
  }

  private runTogether(warp: Warp, lanes: number, start: number, stop: number): void {
    const { steps } = this;
    let at = start;
    let active = lanes;
    try {
      while (at < stop && this.jumpsLeft > 0) {
        const { guard, reads, writes, run, meeting, jump } = steps[at];
        this.stepsTaken++;
        active = lanes;
        if (guard) {
          checkWritten(warp, guard.slot, lanes);
          active = lanesWith(warp.i32, guard.negated ? 0 : 1, lanes, guard.slot.at);
        }
        if (active) for (let n = 0; n < reads.length; n++) checkWritten(warp, reads[n], active);
        if (!active) at++;
        else if (run) {
          run(warp, active);
          markWritten(warp, writes, active);
          at++;
        } else {
          if (meeting) arrive(warp, active, meeting);
          else if (jump <= at) this.jumpsLeft--;
          if (!meeting && active === lanes) at = jump;
          else {
            this.moveTo(warp, active, meeting ? at : jump);
            this.moveTo(warp, lanes & ~active, at + 1);
            return;
          }
        }
      }
    } catch (error) {
      throw located(error, steps[at], warp, active);
    }
    this.moveTo(warp, lanes, at);
  }

  private moveTo(warp: Warp, lanes: number, next: number): void {
    if (next === this.steps.length) warp.alive &= ~lanes;
    fillLanes(warp.next, 0, lanes, next);
  }

  /** Releases each set of lanes whose members have all come to the same kind of instruction with the same mask. */
  private meetInWarp(warp: Warp): void {
    for (let unseen = warp.waiting; unseen; ) {
      const lane = lowestLane(unseen);
      const step = this.steps[warp.next[lane]];
      const { among, aligned, names } = step.meeting as Meeting;
      const here = lanesWith(warp.next, warp.next[lane], unseen);
      if (among === 'block') {
        unseen &= ~here;
        continue;
      }
      const members = names ? warp.named[lane] & warp.alive : ALL_LANES;
      let present = lanesWith(warp.named, warp.named[lane], aligned ? here : unseen);
      for (let rest = present & ~here; rest; rest &= rest - 1) {
        if (this.steps[warp.next[lowestLane(rest)]].opcode !== step.opcode) present &= ~(rest & -rest);
      }
      unseen &= ~present;
      if (present === members) this.release(warp, members, members, 0);
    }
  }

  /** Every thread now waits or has exited. Unless all wait at one barrier, none will ever move. */
  private passBarrier(): void {
    let [yes, total] = [0, 0];
    let barrier: number | undefined;
    for (const warp of this.warps) {
      for (let rest = warp.alive; rest; ) {
        const lane = lowestLane(rest);
        const here = lanesWith(warp.next, warp.next[lane], rest);
        const { among, aligned, offers } = this.steps[warp.next[lane]].meeting as Meeting;
        barrier ??= warp.named[lane];
        const together = among === 'block' && lanesWith(warp.named, barrier, here) === here;
        if (!together || (aligned && here !== warp.alive)) throw this.deadlock();
        if (offers) yes += countBits(lanesWith(warp.offered, 1, here));
        total += countBits(here);
        rest &= ~here;
      }
    }
    for (const warp of this.warps) this.release(warp, warp.alive, yes, total);
  }

  private release(warp: Warp, lanes: number, members: number, total: number): void {
    warp.waiting &= ~lanes;
    for (let rest = lanes; rest; ) {
      const at = warp.next[lowestLane(rest)];
      const here = lanesWith(warp.next, at, rest);
      const step = this.steps[at];
      try {
        step.meeting?.finish?.(warp, here, members, total);
      } catch (error) {
        throw located(error, step, warp, here);
      }
      markWritten(warp, step.writes, here);
      this.moveTo(warp, here, at + 1);
      rest &= ~here;
    }
  }

  private deadlock(): KernelFault {
    const places = this.warps.flatMap(({ index, next, waiting }) =>
      [...new Set(next.filter((_, lane) => (waiting >> lane) & 1))].map((at) => {
        const { opcode, line } = this.steps[at];
        return `lanes ${hex(lanesWith(next, at, waiting))} of warp ${index} wait at ${opcode}, line ${line}`;
      }),
    );
    return new KernelFault('undefined', `deadlock: ${places.join('; ')}`);
  }
}

function markWritten({ written }: Warp, slots: readonly Slot[], lanes: number): void {
  for (let n = 0; n < slots.length; n++) written[slots[n].at / WARP_SIZE] |= lanes;
}

function arrive(warp: Warp, lanes: number, { among, names, offers }: Meeting): void {
  warp.waiting |= lanes;
  const { i32, named, offered } = warp;
  const [namesAt, offersAt] = [names?.at ?? -1, offers?.slot.at ?? -1];
  const flip = offers?.negated ? 1 : 0;
  let outside = 0;
  for (let lane = 0; lane < WARP_SIZE; lane++) {
    if (!((lanes >> lane) & 1)) continue;
    const mask = namesAt < 0 ? ALL_LANES : i32[namesAt + lane];
    outside |= ~mask & (1 << lane);
    named[lane] = mask;
    if (offersAt >= 0) offered[lane] = i32[offersAt + lane] ^ flip;
  }
  if (among === 'warp' && outside) {
    const lane = lowestLane(outside);
    throw new KernelFault('undefined', `lane ${lane} is not in its own member mask ${hex(named[lane])}`);
  }
}

function located(error: unknown, { opcode, line }: Step, warp: Warp, lanes: number): unknown {
  if (error instanceof KernelFault)
    error.message += ` at ${opcode}, line ${line}, in lanes ${hex(lanes)} of warp ${warp.index}`;
  return error;
}
