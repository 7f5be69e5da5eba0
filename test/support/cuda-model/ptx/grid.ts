import type { Triple } from '../../../../src/core/capabilities.js';
import type { Random } from '../../random.js';
import type { Kernel } from './assemble.js';
import { BlockRunner } from './block.js';
import { CompiledThreads } from './compiled-threads.js';
import { KernelFault } from './errors.js';
import { type GlobalMemory, JUNK_BYTE, Segment, SHARED_BASE } from './memory.js';
import { ALL_LANES, WARP_SIZE, Warp } from './warp.js';

export interface Launch {
  readonly grid: Triple;
  readonly block: Triple;
  readonly dynamicSharedBytes: number;
  readonly params: Uint8Array;
  /** How many steps the kernel takes, over all its launches, before it is compiled. */
  readonly stepsBeforeCompiling?: number;
}

/** About a quarter of a second, which compiling and optimising also take. */
export const STEPS_BEFORE_COMPILING = 2 ** 20;
/** Each launch still starts with this share of them, since only lanes in step lose each other's updates. */
const STEPPED_IN_EACH_LAUNCH = 1 / 128;

const histories = new WeakMap<Kernel, { stepsTaken: number; compiled?: CompiledThreads }>();

/** The compiled threads for a launch's next block, unless that is to go step by step. */
function compiledFor(kernel: Kernel, launch: Launch, stepsInLaunch: number): CompiledThreads | undefined {
  const { stepsBeforeCompiling: enough = STEPS_BEFORE_COMPILING } = launch;
  const history = historyOf(kernel);
  if (history.stepsTaken + stepsInLaunch < enough || stepsInLaunch < enough * STEPPED_IN_EACH_LAUNCH)
    return undefined;
  history.compiled ??= new CompiledThreads(kernel);
  return history.compiled;
}

function historyOf(kernel: Kernel) {
  const history = histories.get(kernel) ?? { stepsTaken: 0 };
  histories.set(kernel, history);
  return history;
}

export const volume = (sizes: readonly number[]): number =>
  sizes.reduce((product, size) => product * size, 1);

const coordinate = (index: number, sizes: Triple, axis: number): number =>
  Math.floor(index / volume(sizes.slice(0, axis))) % sizes[axis];

function specialValue(name: string, launch: Launch, blockIndex: number, thread: number): number {
  const [family, axisName] = name.slice(1).split('.');
  const [axis, lane] = ['xyz'.indexOf(axisName), thread % WARP_SIZE];
  const own = 1 << lane;
  switch (family) {
    case 'tid':
      return coordinate(thread, launch.block, axis);
    case 'ntid':
      return launch.block[axis];
    case 'ctaid':
      return coordinate(blockIndex, launch.grid, axis);
    case 'nctaid':
      return launch.grid[axis];
    case 'laneid':
      return lane;
    case 'dynamic_smem_size':
      return launch.dynamicSharedBytes;
    default: {
      const relation = family.slice(-2);
      const strict = relation === 'eq' ? 0 : relation[0] === 'l' ? own - 1 : -own ^ own;
      return relation[1] === 't' ? strict : strict | own;
    }
  }
}

/** Runs a whole launch, or throws a KernelFault. */
export function runGrid(kernel: Kernel, launch: Launch, global: GlobalMemory, random: Random): void {
  Array.from(gridInSlices(kernel, launch, global, random));
}

/** Runs block after block from a random one on, and yields during long loops. */
export function* gridInSlices(
  kernel: Kernel,
  launch: Launch,
  global: GlobalMemory,
  random: Random,
): Generator<void> {
  const { constants, specials, words } = kernel.symbols;
  const shared = Segment.junk(SHARED_BASE, kernel.sharedBytes + launch.dynamicSharedBytes);
  const memory = { global, shared, param: new Segment(0, launch.params) };
  const [threads, blocks] = [volume(launch.block), volume(launch.grid)];

  const warps = Array.from({ length: Math.ceil(threads / WARP_SIZE) }, (_, index) => {
    const warp = new Warp(index, memory, kernel.localBytes, words);
    for (const { slot, bits } of constants.values()) {
      const { at, words } = slot;
      if (words === 1) warp.i32.fill(Number(bits), at, at + WARP_SIZE);
      else warp.i64.fill(bits, at / 2, at / 2 + WARP_SIZE);
    }
    for (const { name, at } of specials.values()) {
      for (let lane = 0; lane < WARP_SIZE; lane++)
        warp.i32[at + lane] = specialValue(name, launch, 0, index * WARP_SIZE + lane);
    }
    return warp;
  });
  const blockIndexes = [...specials.values()].filter(({ name }) => name.startsWith('%ctaid'));
  const runner = new BlockRunner(kernel.steps, warps, () => random.int(2 ** 32) | 0);

  for (let n = 0, first = random.int(blocks); n < blocks && kernel.steps.length > 0; n++) {
    const blockIndex = (first + n) % blocks;
    shared.bytes.fill(JUNK_BYTE);
    const place = blockIndexes.map(({ name }) => specialValue(name, launch, blockIndex, 0));
    for (const warp of warps) {
      warp.written.fill(0);
      for (const { at } of specials.values()) warp.written[at / WARP_SIZE] = ALL_LANES;
      for (const [axis, slot] of blockIndexes.entries()) warp.fill(slot, ALL_LANES, place[axis]);
      warp.next.fill(0);
      warp.alive = (ALL_LANES >>> Math.max((warp.index + 1) * WARP_SIZE - threads, 0)) | 0;
      warp.locals = [];
      warp.copies = [];
    }
    try {
      yield* runner.run(compiledFor(kernel, launch, runner.stepsTaken));
    } catch (error) {
      if (error instanceof KernelFault) error.message += `, block ${blockIndex} of ${kernel.name}`;
      throw error;
    }
  }
  historyOf(kernel).stepsTaken += runner.stepsTaken;
}
