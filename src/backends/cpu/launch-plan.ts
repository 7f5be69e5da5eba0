import { ADDRESS_BYTES } from '../../compiler/emit/wasm/abi.js';
import type { LaunchCommand, Region } from '../../core/backend.js';
import { invalidArgument, LanewiseError } from '../../core/errors.js';
import { formatBytes } from '../../core/sizes.js';
import { BANK_END, type Bank, PAYLOAD_BYTES, type Place, type Span } from './bank.js';
import { FlagWord } from './flags.js';
import type { Heap } from './heap.js';
import type { CpuKernel, Step } from './steps.js';

export interface LaunchPlan {
  readonly steps: readonly Step[];
  /** Room for buffers from other banks, to be released once the steps have run. */
  readonly borrowed: readonly Span[];
}

export function spanOf({ allocation, offset, bytes }: Region): Span {
  const { bank, address } = allocation as Span;
  return { bank, address: address + offset, bytes };
}

const isSpan = (buffer: Span | FlagWord): buffer is Span => !(buffer instanceof FlagWord);
const endOf = ({ address, bytes }: Span): number => address + bytes;

/** Joins spans that overlap, so that buffers which alias still do after they are copied. */
function joinOverlaps(spans: readonly Span[]): Span[] {
  const joined: Span[] = [];
  const filled = spans.filter(({ bytes }) => bytes > 0);
  for (const span of filled.sort((a, b) => a.bank.id - b.bank.id || a.address - b.address)) {
    const last = joined.at(-1);
    if (last?.bank !== span.bank || span.address >= endOf(last)) joined.push(span);
    else joined[joined.length - 1] = { ...last, bytes: Math.max(last.bytes, endOf(span) - last.address) };
  }
  return joined;
}

function launchStep({ kernel, params, groups }: LaunchCommand, bank: Bank, addresses: number[]): Step {
  return {
    kind: 'launch',
    kernel: kernel as CpuKernel,
    bank,
    groups: groups[0] * groups[1] * groups[2],
    params,
    addresses,
  };
}

/** The one step of a launch whose buffers all lie in one bank. It throws for a kernel that cannot run at all. */
export function planInPlace(command: LaunchCommand): Step | undefined {
  const { buffers, params } = command;
  const { module, compiled } = command.kernel as CpuKernel;
  if (module instanceof Error) throw module;
  if (compiled.paramBytes + ADDRESS_BYTES * buffers.length > PAYLOAD_BYTES) {
    const message = `The arguments of kernel ${compiled.name} take more than ${formatBytes(PAYLOAD_BYTES)}.`;
    throw new LanewiseError('UNSUPPORTED', `${message} Pass them in a buffer.`);
  }
  if (params.length !== compiled.paramBytes)
    throw invalidArgument(`Kernel ${compiled.name} takes ${compiled.paramBytes} bytes of scalars.`);
  const bank = (buffers[0]?.allocation as Partial<Span> | undefined)?.bank;
  if (!bank) return undefined;
  const addresses: number[] = [];
  for (const { allocation, offset } of buffers) {
    if (allocation instanceof FlagWord) addresses.push(allocation.addressIn(bank));
    else if ((allocation as Span).bank === bank) addresses.push((allocation as Span).address + offset);
    else return undefined;
  }
  return launchStep(command, bank, addresses);
}

/** A kernel sees one bank. Where `planInPlace` gives nothing, this plans with copies of what lies in other banks. */
export class LaunchPlanner {
  private readonly command: LaunchCommand;
  private readonly buffers: readonly (Span | FlagWord)[];
  private readonly pieces: readonly Span[];
  /** The banks that hold the buffers, the one with the most bytes first. */
  private readonly banks: readonly Bank[];

  constructor(command: LaunchCommand) {
    this.command = command;
    this.buffers = command.buffers.map((region) =>
      region.allocation instanceof FlagWord ? region.allocation : spanOf(region),
    );
    this.pieces = joinOverlaps(this.buffers.filter(isSpan));
    const held = new Map<Bank, number>();
    for (const { bank, bytes } of this.pieces) held.set(bank, (held.get(bank) ?? 0) + bytes);
    this.banks = [...held].sort(([, a], [, b]) => b - a).map(([bank]) => bank);
  }

  /** The plan that copies least, if its bank has room. */
  cheapest(): LaunchPlan | undefined {
    return this.banks.length > 0 ? this.planIn(this.banks[0]) : undefined;
  }

  anywhere(heap: Heap): LaunchPlan {
    const plan = heap.inAnyBank((bank) => this.planIn(bank), this.banks);
    if (plan) return plan;
    const total = this.pieces.reduce((sum, { bytes }) => sum + bytes, 0);
    throw new LanewiseError(
      'OUT_OF_MEMORY',
      `The buffers of kernel ${this.command.kernel.compiled.name} take ${formatBytes(total)}, but one launch ` +
        'on the CPU reaches a little under 4 GiB. Launch it on parts of the data.',
    );
  }

  private planIn(bank: Bank): LaunchPlan | undefined {
    const visitors = this.pieces.filter((piece) => piece.bank !== bank);
    // A launch without data borrows an empty span, which keeps its bank from being dropped.
    const borrowed = borrow(bank, this.pieces.length > 0 ? visitors.map(({ bytes }) => bytes) : [0]);
    if (!borrowed) return undefined;

    const placeOf = (span: Span): Place => {
      if (span.bank === bank) return span;
      const n = visitors.findIndex(
        (piece) => piece.bank === span.bank && piece.address <= span.address && span.address < endOf(piece),
      );
      // Only an empty buffer is in no piece, and its address is never used.
      return { bank, address: n < 0 ? 0 : borrowed[n].address + span.address - visitors[n].address };
    };
    const { bindings } = this.command.kernel.compiled;
    const addresses = this.buffers.map((buffer) =>
      isSpan(buffer) ? placeOf(buffer).address : buffer.addressIn(bank),
    );
    const writable = this.buffers.filter((_, n) => bindings[n].writable).filter(isSpan);
    const written = joinOverlaps(writable.filter((span) => span.bank !== bank));
    const steps: Step[] = [
      ...visitors.map((from): Step => ({ kind: 'copy', from, to: placeOf(from), bytes: from.bytes })),
      launchStep(this.command, bank, addresses),
      ...written.map((to): Step => ({ kind: 'copy', from: placeOf(to), to, bytes: to.bytes })),
    ];
    return { steps, borrowed };
  }
}

/** A span of each size, or none at all. */
function borrow(bank: Bank, sizes: readonly number[]): Span[] | undefined {
  const spans: Span[] = [];
  try {
    for (const bytes of sizes) {
      const span = bank.take(bytes, BANK_END);
      if (!span) return undefined;
      spans.push(span);
    }
    return spans;
  } finally {
    if (spans.length < sizes.length) for (const span of spans) bank.release(span);
  }
}
