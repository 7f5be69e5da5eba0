import { bitsOf } from '../../ir/types.js';
import type { EffectOf } from '../../lower/access.js';
import { heldAs, typeOf } from './operands.js';
import type { Source } from './source.js';

export const THREAD = '__builtin_amdgcn_workitem_id_x()';
/** `ds_bpermute` names a lane by the address of a word. */
const LANE_BYTES = 4;

/** Prints what threads do together. A wavefront is a run of consecutive threads, and a team lies within one. */
export class Wavefronts {
  private readonly out: Source;
  private readonly lanes: number;

  constructor(out: Source, lanes: number) {
    this.out = out;
    this.lanes = lanes;
  }

  /** The instruction only waits. The fences make it order accesses, to buffers as well as shared arrays. */
  barrier(): void {
    this.out.line('__builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup");');
    this.out.line('__builtin_amdgcn_s_barrier();');
    this.out.line('__builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup");');
  }

  shuffle({ width, args: [value, lane] }: EffectOf<'shuffle'>): string {
    const { out } = this;
    const source = `${this.teamStart(width)} | (${out.operand(lane)} & ${width - 1}u)`;
    const address = out.compute('u32', `(${source}) * ${LANE_BYTES}u`);
    const move = (word: string): string => `(u32)__builtin_amdgcn_ds_bpermute(${address}, ${word})`;

    const type = typeOf(value);
    if (type === 'bool') return out.compute(type, move(out.operand(value)));
    const isWide = bitsOf(type) === 64;
    const bits = `__builtin_bit_cast(${isWide ? 'u64' : 'u32'}, ${out.operand(value)})`;
    // Separate statements, since C++ leaves the order of an operator's operands open.
    const low = out.compute('u32', move(`(u32)${bits}`));
    const moved = isWide ? `${low} | (u64)${move(`(u32)(${bits} >> 32)`)} << 32` : low;
    return out.compute(type, `__builtin_bit_cast(${heldAs(type)}, ${moved})`);
  }

  ballot({ width, args: [vote] }: EffectOf<'ballot'>): string {
    const votes = `__builtin_amdgcn_ballot_w${this.lanes}(${this.out.operand(vote)})`;
    return this.out.compute('u32', `(u32)(${votes} >> ${this.teamStart(width)}) & ${2 ** width - 1}u`);
  }

  /** The lane of the wavefront at which the thread's team starts. */
  private teamStart(width: number): string {
    return `(${THREAD} & ${this.lanes - width}u)`;
  }
}
