import type { Form } from '../form.js';
import { accessFault, Segment, SHARED_BASE, type Use, WINDOW_BYTES, WINDOWS } from '../memory.js';
import type { Operand } from '../parse.js';
import type { Names, Slot, Warp } from '../warp.js';

export type Space = 'global' | 'shared' | 'local' | 'param' | 'generic';

export function takeSpace(form: Form, ...allowed: Exclude<Space, 'generic'>[]): Space {
  if (allowed.includes('shared') && form.take('shared::cta')) {
    form.requires(0, 78);
    return 'shared';
  }
  return form.take(...allowed) ?? 'generic';
}

/** An operand in brackets. `locate` checks one lane's access, and leaves `segment` at what holds it. */
export class Address {
  segment = new Segment(0, new Uint8Array());
  private readonly base: Slot;
  private readonly offset: number;

  constructor(
    form: Form,
    operand: Operand,
    private readonly space: Space,
    private readonly bytes: number,
    private readonly use: Use = 'read',
  ) {
    const { base, offset } = operand.kind === 'address' ? operand : form.fail('An address is required');
    const variable = form.variable(base);
    if (variable && variable.space !== space)
      form.fail('State space mismatch between instruction and address');
    const short = form.isShort(base) && space !== 'global' && space !== 'generic';
    this.base = form.source(
      variable ? { kind: 'integer', value: BigInt(variable.address) } : base,
      short ? 'u32' : 'u64',
    );
    this.offset = offset;
  }

  /** The access's place in `segment`. Only `length` bytes need to exist, but the whole has to be aligned. */
  locate(warp: Warp, lane: number, length = this.bytes): number {
    const { at, words } = this.base;
    const { i32 } = warp;
    return this.locateFrom(warp, lane, i32[at + lane * words], i32[at + lane * words + words - 1], length);
  }

  /** Statements that set `at` as `locate` does, and `view` to the segment's. */
  code({ word, object }: Names): string {
    const { base, offset, bytes } = this;
    const locating = `${object(this)}.locateFrom(w, lane, ${word(base)}, ${base.words === 1 ? 0 : word(base, 1)})`;
    if (this.space !== 'shared' || base.words === 2)
      return `const at = ${locating}, { view } = ${object(this)}.segment;`;
    // The commonest access by far makes the call only to fault.
    return `const at = ${word(base)} + ${offset - SHARED_BASE} | 0, { view, bytes } = w.memory.shared;
      if (at < 0 || at > bytes.length - ${bytes} || at & ${bytes - 1}) ${locating};`;
  }

  locateFrom(warp: Warp, lane: number, low: number, high: number, length = this.bytes): number {
    const { memory } = warp;
    let address =
      this.base.words === 1 ? (low + this.offset) >>> 0 : high * 2 ** 32 + (low >>> 0) + this.offset;
    let { space } = this;
    if (space === 'generic') {
      const within = (start: number) => address >= start && address < start + WINDOW_BYTES;
      space = within(WINDOWS.shared) ? 'shared' : within(WINDOWS.local) ? 'local' : 'global';
      if (space !== 'global') address -= WINDOWS[space];
    }
    let segment: Segment | undefined;
    if (space === 'global') segment = memory.global.find(address, length, this.use);
    else if (space === 'local') segment = warp.locals[lane] ??= Segment.junk(0, warp.localBytes);
    else segment = space === 'shared' ? memory.shared : memory.param;
    if (!segment?.holds(address, length) || address & (this.bytes - 1))
      throw accessFault(space, address, this.bytes);
    this.segment = segment;
    return address - segment.base;
  }
}
