import type { Decoders, Form } from '../form.js';
import { eachLane } from '../lane-loop.js';
import { isSigned, type PtxType, REGISTER_TYPES, TYPE_BITS } from '../types.js';
import type { Run } from '../warp.js';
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
  const getter = `view.get${signed || size >= 4 ? 'Int' : 'Uint'}${8 * Math.min(size, 4)}`;
  return eachLane(form, (names) => {
    const loads = targets.map((target, n) => {
      const low = `${names.word(target)} = ${getter}(at + ${n * size}, true);`;
      if (target.words === 1) return low;
      const extension = signed ? `${names.word(target)} >> 31` : 0;
      return `${low} ${names.word(target, 1)} = ${size === 8 ? `${getter}(at + ${n * size + 4}, true)` : extension};`;
    });
    return address.code(names) + loads.join(' ');
  });
}

function store(form: Form): Run {
  const space = takeSpace(form, 'global', 'shared', 'local');
  takeOrdering(form, 'release', ['wb', 'cg', 'cs', 'wt']);
  const { count, type, size } = shape(form);
  const [to, from] = form.operands(2);
  const address = new Address(form, to, space, count * size, 'write');
  const sources = form.items(from, count).map((item) => form.source(item, type, 'or wider'));
  const setter = `view.setInt${8 * Math.min(size, 4)}`;
  return eachLane(form, (names) => {
    const stores = sources.map((source, n) => {
      const low = `${setter}(at + ${n * size}, ${names.word(source)}, true);`;
      return size === 8 ? `${low} ${setter}(at + ${n * size + 4}, ${names.word(source, 1)}, true);` : low;
    });
    return address.code(names) + stores.join(' ');
  });
}

function fence(form: Form): Run {
  if (form.name === 'fence') form.take('sc', 'acq_rel');
  form.need('cta', 'sys', form.name === 'fence' ? 'gpu' : 'gl');
  form.operands(0);
  return () => {};
}

export const LOAD_STORE_DECODERS: Decoders = { ld: load, st: store, fence, membar: fence };
