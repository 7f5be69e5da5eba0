import { KernelFault } from '../errors.js';
import type { Decoders, Form } from '../form.js';
import { JUNK } from '../memory.js';
import { type Action, lowestLane, type Meeting, WARP_SIZE } from '../warp.js';

function exit(form: Form): Action {
  form.take('uni');
  form.operands(0);
  return 'exit';
}

function barrier(form: Form): Meeting {
  if (form.name === 'bar' && form.take('warp')) {
    form.need('sync');
    return { among: 'warp', aligned: false, names: form.source(form.operands(1)[0], 'b32') };
  }
  if (form.take('cta')) form.requires(0, 78);
  const aligned = form.name === 'bar' || form.take('aligned') !== undefined;
  if (form.need('sync', 'red') === 'sync') {
    return { among: 'block', aligned, names: form.source(form.operands(1)[0], 'u32') };
  }
  const kind = form.need('popc', 'and', 'or');
  const [to, number, condition] = form.operands(3);
  const target = form.target(to, form.type([kind === 'popc' ? 'u32' : 'pred']));
  return {
    among: 'block',
    aligned,
    names: form.source(number, 'u32'),
    offers: form.condition(condition),
    finish: (warp, lanes, count, total) =>
      warp.fill(
        target,
        lanes,
        kind === 'popc' ? count : Number(kind === 'and' ? count === total : count > 0),
      ),
  };
}

/** The lane to read, from a lane's own number, operand b, and the mask of bits that name its segment. */
function laneToRead(mode: string, lane: number, b: number, segment: number): number {
  if (mode === 'bfly') return lane ^ b;
  if (mode === 'idx') return (lane & segment) | (b & ~segment);
  return mode === 'up' ? lane - b : lane + b;
}

function shuffle(form: Form): Meeting {
  form.need('sync');
  const mode = form.need('up', 'down', 'bfly', 'idx');
  const type = form.type(['b32']);
  const [to, ...sources] = form.operands(5);
  const [value, b, c, names] = sources.map((operand) => form.source(operand, type));
  const [target, inRange] = (to.kind === 'pair' ? to.items : [to]).map((item, n) =>
    form.target(item, n ? 'pred' : type),
  );
  return {
    among: 'warp',
    aligned: false,
    names,
    offers: { slot: value, negated: false },
    finish({ i32, offered }, lanes, members) {
      for (let rest = lanes; rest; rest &= rest - 1) {
        const lane = lowestLane(rest);
        const segment = (i32[c.at + lane] >> 8) & 31;
        const bound = (lane & segment) | (i32[c.at + lane] & 31 & ~segment);
        const picked = laneToRead(mode, lane, i32[b.at + lane] & 31, segment);
        const valid = mode === 'up' ? picked >= bound : picked <= bound;
        const from = valid ? picked : lane;
        i32[target.at + lane] = (members >> from) & 1 ? offered[from] : JUNK;
        if (inRange) i32[inRange.at + lane] = Number(valid);
      }
    },
  };
}

const VOTES: Record<string, (yes: number, members: number) => number | boolean> = {
  all: (yes, members) => yes === members,
  any: (yes) => yes !== 0,
  uni: (yes, members) => yes === 0 || yes === members,
  ballot: (yes) => yes,
};

function vote(form: Form): Meeting {
  form.need('sync');
  const mode = form.need(...Object.keys(VOTES));
  const [to, condition, mask] = form.operands(3);
  const target = form.target(to, form.type([mode === 'ballot' ? 'b32' : 'pred']));
  return {
    among: 'warp',
    aligned: false,
    names: form.source(mask, 'b32'),
    offers: form.condition(condition),
    finish(warp, lanes, members) {
      let yes = 0;
      for (let lane = 0; lane < WARP_SIZE; lane++) if (warp.offered[lane]) yes |= 1 << lane;
      warp.fill(target, lanes, Number(VOTES[mode](yes & members, members)));
    },
  };
}

export const CONTROL_DECODERS: Decoders = {
  bra(form) {
    form.take('uni');
    return { jump: form.label(form.operands(1)[0]) };
  },
  ret: exit,
  exit,
  trap: () => () => {
    throw new KernelFault('trap', 'the kernel trapped');
  },
  bar: barrier,
  barrier,
  shfl: shuffle,
  vote,
  // The lanes that happen to run together, which on a card too need not be all that came this way.
  activemask(form) {
    const target = form.target(form.operands(1)[0], form.type(['b32']));
    return (warp, lanes) => warp.fill(target, lanes, lanes);
  },
};
