import type { Decoders, Form } from '../form.js';
import { flushSubnormal } from '../rounding.js';
import { type PtxType, TYPE_BITS } from '../types.js';
import { lowestLane, type Run } from '../warp.js';
import { Address, takeSpace } from './address.js';
import { SCOPES } from './load-store.js';

/** Written for numbers. Those that have 64-bit types work on bigints as they stand. */
type Update = (old: number, b: number, c: number) => number;

const WORDS: readonly PtxType[] = ['b32', 'b64'];
const ORDERED: readonly PtxType[] = ['u32', 's32', 'u64', 's64'];

const UPDATES: Record<string, readonly [types: readonly PtxType[], update: Update]> = {
  and: [WORDS, (old, b) => old & b],
  or: [WORDS, (old, b) => old | b],
  xor: [WORDS, (old, b) => old ^ b],
  exch: [WORDS, (_, b) => b],
  cas: [WORDS, (old, b, c) => (old === b ? c : old)],
  add: [['u32', 's32', 'u64', 'f32', 'f64'], (old, b) => old + b],
  inc: [['u32'], (old, b) => (old >= b ? 0 : old + 1)],
  dec: [['u32'], (old, b) => (old === 0 || old > b ? b : old - 1)],
  // biome-ignore lint/complexity/useMathMinMax: Math.min refuses bigints
  min: [ORDERED, (old, b) => (b < old ? b : old)],
  // biome-ignore lint/complexity/useMathMinMax: and so does Math.max
  max: [ORDERED, (old, b) => (b > old ? b : old)],
};

/** In global memory, and only there, an f32 add flushes subnormal inputs and results. */
const flushingAdd: Update = (old, b) => flushSubnormal(Math.fround(flushSubnormal(old) + flushSubnormal(b)));

/** The old value and the two operands, as words and in each type. */
const cell = new Int32Array(6);
const CELLS: Partial<Record<PtxType, ArrayLike<number | bigint>>> = {
  b32: cell,
  s32: cell,
  u32: new Uint32Array(cell.buffer),
  f32: new Float32Array(cell.buffer),
  b64: new BigInt64Array(cell.buffer),
  s64: new BigInt64Array(cell.buffer),
  u64: new BigUint64Array(cell.buffer),
  f64: new Float64Array(cell.buffer),
};

function atomic(form: Form): Run {
  const returns = form.name === 'atom';
  form.take('relaxed', 'release', ...(returns ? ['acquire', 'acq_rel'] : []));
  form.take(...SCOPES);
  const space = takeSpace(form, 'global', 'shared');
  const kind = form.need(
    ...Object.keys(UPDATES).filter((name) => returns || !['exch', 'cas'].includes(name)),
  );
  const [types, update] = UPDATES[kind];
  const type = form.type(types);
  const words = TYPE_BITS[type] / 32;
  const operands = [...form.operands((kind === 'cas' ? 3 : 2) + Number(returns))];
  const [to] = operands.splice(0, Number(returns)).map((operand) => form.target(operand, type));
  const address = new Address(form, operands[0], space, 4 * words, 'write');
  const sources = operands.slice(1).map((operand) => form.source(operand, type));
  const values = CELLS[type] as number[];

  return (warp, lanes) => {
    const { i32 } = warp;
    for (let rest = lanes; rest; rest &= rest - 1) {
      const lane = lowestLane(rest);
      const at = address.locate(warp, lane);
      const { segment } = address;
      for (let word = 0; word < words; word++) {
        cell[word] = segment.view.getInt32(at + 4 * word, true);
        for (let n = 0; n < sources.length; n++)
          cell[(n + 1) * words + word] = i32[sources[n].at + lane * words + word];
        if (returns) i32[to.at + lane * words + word] = cell[word];
      }
      const flushes = type === 'f32' && segment !== warp.memory.shared;
      values[0] = (flushes ? flushingAdd : update)(values[0], values[1], values[2]);
      for (let word = 0; word < words; word++) segment.view.setInt32(at + 4 * word, cell[word], true);
    }
  };
}

export const ATOMIC_DECODERS: Decoders = { atom: atomic, red: atomic };
