import type { Decoders, Form } from '../form.js';
import { isSigned, type PtxType, REGISTER_TYPES, TYPE_BITS } from '../types.js';
import { lowestLane, type Run } from '../warp.js';
import { Address, takeSpace } from './address.js';

const MEMORY_TYPES: readonly PtxType[] = [...REGISTER_TYPES, 'b8', 'u8', 's8'];
export const SCOPES = ['cta', 'gpu', 'sys'] as const;

/** The model has one copy of memory, so ordering and cache hints are checked and then have no effect. */
function takeOrdering(form: Form, order: 'acquire' | 'release', cacheOperators: readonly string[]): void {
  if (form.take('relaxed', order)) form.need(...SCOPES);
  else if (!form.take('volatile')) {
    form.take('weak');
    form.take(...cacheOperators);
  }
  if (form.take('L1::evict_normal', 'L1::evict_first', 'L1::evict_last', 'L1::no_allocate'))
    form.requires(70, 74);
}

export function takePrefetchSize(form: Form): void {
  const size = form.take('L2::64B', 'L2::128B', 'L2::256B');
  if (size) form.requires(size === 'L2::256B' ? 80 : 75, 74);
}

function shape(form: Form) {
  const count = Number(form.take('v2', 'v4')?.[1] ?? 1);
  const type = form.type(MEMORY_TYPES);
  const size = TYPE_BITS[type] / 8;
  if (count * size > 16) form.fail('A vector of more than 128 bits is not allowed');
  return { count, type, size };
}

function load(form: Form): Run {
  const space = takeSpace(form, 'global', 'shared', 'local', 'param');
  if (space === 'global' && form.take('nc') && form.has('volatile', 'relaxed', 'acquire')) {
    form.fail('A non-coherent load cannot be ordered');
  }
  const use = form.has('relaxed', 'acquire', 'volatile') ? 'poll' : 'read';
  takeOrdering(form, 'acquire', ['ca', 'cg', 'cs', 'lu', 'cv']);
  takePrefetchSize(form);
  const { count, type, size } = shape(form);
  const [to, from] = form.operands(2);
  const address = new Address(form, from, space, count * size, use);
  const targets = form.items(to, count).map((item) => form.target(item, type, 'or wider'));
  const signed = isSigned(type);
  const kept = signed || size >= 4 ? -1 : (1 << (8 * size)) - 1;
  return (warp, lanes) => {
    const { i32 } = warp;
    for (let rest = lanes; rest; rest &= rest - 1) {
      const lane = lowestLane(rest);
      let at = address.locate(warp, lane);
      const { view } = address.segment;
      for (let n = 0; n < count; n++, at += size) {
        const { at: slot, words } = targets[n];
        const low =
          size >= 4 ? view.getInt32(at, true) : size === 2 ? view.getInt16(at, true) : view.getInt8(at);
        i32[slot + lane * words] = low & kept;
        if (words === 2)
          i32[slot + lane * 2 + 1] = size === 8 ? view.getInt32(at + 4, true) : signed ? low >> 31 : 0;
      }
    }
  };
}

function store(form: Form): Run {
  const space = takeSpace(form, 'global', 'shared', 'local');
  takeOrdering(form, 'release', ['wb', 'cg', 'cs', 'wt']);
  const { count, type, size } = shape(form);
  const [to, from] = form.operands(2);
  const address = new Address(form, to, space, count * size, 'write');
  const sources = form.items(from, count).map((item) => form.source(item, type, 'or wider'));
  return (warp, lanes) => {
    const { i32 } = warp;
    for (let rest = lanes; rest; rest &= rest - 1) {
      const lane = lowestLane(rest);
      let at = address.locate(warp, lane);
      const { view } = address.segment;
      for (let n = 0; n < count; n++, at += size) {
        const word = sources[n].at + lane * sources[n].words;
        if (size === 1) view.setInt8(at, i32[word]);
        else if (size === 2) view.setInt16(at, i32[word], true);
        else view.setInt32(at, i32[word], true);
        if (size === 8) view.setInt32(at + 4, i32[word + 1], true);
      }
    }
  };
}

function fence(form: Form): Run {
  if (form.name === 'fence') form.take('sc', 'acq_rel');
  form.need('cta', 'sys', form.name === 'fence' ? 'gpu' : 'gl');
  form.operands(0);
  return () => {};
}

export const LOAD_STORE_DECODERS: Decoders = { ld: load, st: store, fence, membar: fence };
