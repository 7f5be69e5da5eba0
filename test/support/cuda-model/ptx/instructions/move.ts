import type { Decoders, Form } from '../form.js';
import { computeAlike, eachLane, laneLoop, type Scalar } from '../lane-loop.js';
import { WINDOWS } from '../memory.js';
import type { Operand } from '../parse.js';
import { type PtxType, REGISTER_TYPES, TYPE_BITS } from '../types.js';
import { lowestLane, type Names, type Run, type Slot } from '../warp.js';

/** Copies bits, so that a NaN keeps its payload. `from` gives the source's low or high word. */
function copy(form: Form, to: Slot, from: (names: Names, half: 0 | 1) => string): Run {
  const halves = ([0, 1] as const).slice(0, to.words);
  return eachLane(form, (names) =>
    halves.map((half) => `${names.word(to, half)} = ${from(names, half)};`).join(' '),
  );
}

/** A variable's name stands for its address in its own space. */
function valueOrAddress(form: Form, operand: Operand, type: PtxType): Slot {
  const variable = form.variable(operand);
  return form.source(variable ? { kind: 'integer', value: BigInt(variable.address) } : operand, type);
}

function partType(form: Form, whole: PtxType, count: number): PtxType {
  const bits = TYPE_BITS[whole] / count;
  return whole[0] === 'b' && count > 1 && [8, 16, 32].includes(bits)
    ? (`b${bits}` as PtxType)
    : form.fail('Argument vector size mismatch');
}

function pack(form: Form, type: PtxType, to: Operand, parts: readonly Operand[]): Run {
  const part = partType(form, type, parts.length);
  const sources = parts.map((operand) => ({ slot: form.source(operand, part), type: part }));
  return laneLoop(form, { slot: form.target(to, type), type }, sources, (...values: number[]) => {
    const whole = values.reduceRight((high, low) => (high << BigInt(TYPE_BITS[part])) | BigInt(low), 0n);
    return type === 'b64' ? whole : Number(whole);
  });
}

function unpack(form: Form, type: PtxType, parts: readonly Operand[], from: Operand): Run {
  const part = partType(form, type, parts.length);
  const source = form.source(from, type);
  const targets = parts.map((operand) => form.target(operand, part));
  return ({ i32 }, lanes) => {
    for (let rest = lanes; rest; rest &= rest - 1) {
      const lane = lowestLane(rest);
      targets.forEach(({ at }, n) => {
        const bit = n * TYPE_BITS[part];
        i32[at + lane] = i32[source.at + lane * source.words + (bit >> 5)] >> (bit & 31);
      });
    }
  };
}

function move(form: Form): Run {
  const type = form.type(['pred', ...REGISTER_TYPES]);
  const [to, from] = form.operands(2);
  if (to.kind === 'vector') return unpack(form, type, to.items, from);
  if (from.kind === 'vector') return pack(form, type, to, from.items);
  const source = valueOrAddress(form, from, type);
  return copy(form, form.target(to, type), ({ word }, half) => word(source, half));
}

function select(form: Form): Run {
  const type = form.type(REGISTER_TYPES);
  const [to, a, b, condition] = form.operands(4);
  const target = form.target(to, type);
  const [yes, no, test] = [form.source(a, type), form.source(b, type), form.source(condition, 'pred')];
  return copy(form, target, ({ word }, half) => `${word(test)} ? ${word(yes, half)} : ${word(no, half)}`);
}

/** Between generic addresses and those of one space. Global addresses are the same in both. */
function convertAddress(form: Form): Run {
  const sign = form.take('to') ? -1 : 1;
  const space = form.need('global', 'shared', 'local');
  const type = form.type(['u64']);
  const offset = BigInt(space === 'global' ? 0 : sign * WINDOWS[space]);
  const [to, from] = form.operands(2);
  const source = { slot: valueOrAddress(form, from, type), type };
  return laneLoop(form, { slot: form.target(to, type), type }, [source], `a + ${offset}n`);
}

export const MOVE_DECODERS: Decoders = {
  mov: move,
  selp: select,
  cvta: convertAddress,
  cnot: (form) => computeAlike(form, form.type(['b16', 'b32']), 1, (a: Scalar) => !a),
};
