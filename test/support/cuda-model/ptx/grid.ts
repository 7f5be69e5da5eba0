import type { Triple } from '../../../../src/core/capabilities.js';
import type { Random } from '../../random.js';
import type { Kernel } from './assemble.js';
import { BlockRunner } from './block.js';
import { KernelFault } from './errors.js';
import { type GlobalMemory, JUNK_BYTE, Segment, SHARED_BASE } from './memory.js';
import { ALL_LANES, WARP_SIZE, Warp } from './warp.js';

export interface Launch {
  readonly grid: Triple;
  readonly block: Triple;
  readonly dynamicSharedBytes: number;
  readonly params: Uint8Array;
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
    for (const warp of warps) {
      warp.written.fill(0);
      for (const { at } of specials.values()) warp.written[at / WARP_SIZE] = ALL_LANES;
      for (const slot of blockIndexes)
        warp.fill(slot, ALL_LANES, specialValue(slot.name, launch, blockIndex, 0));
      warp.next.fill(0);
      warp.alive = (ALL_LANES >>> Math.max((warp.index + 1) * WARP_SIZE - threads, 0)) | 0;
      warp.locals = [];
      warp.copies = [];
    }
    try {
      yield* runner.run();
    } catch (error) {
      if (error instanceof KernelFault) error.message += `, block ${blockIndex} of ${kernel.name}`;
      throw error;
    }
  }
}
