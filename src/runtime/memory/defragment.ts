import type { Allocation, Backend, Command, Region } from '../../core/backend.js';
import { MIB } from '../../core/sizes.js';
import { allOver, Job } from '../streams/job.js';
import type { Queue } from '../streams/queue.js';
import type { Pool } from './pool.js';
import type { Block, Slab } from './slab.js';
import { type Slabs, unlessRefused } from './slabs.js';

const BOUNCE_BYTES = 4 * MIB;
/** A spent reservation's slab that is emptier than this is traded for one that just fits. */
const SPARSE_SHARE = 0.5;

export interface Defragmentation {
  readonly movedBuffers: number;
  readonly movedBytes: number;
  /** How much less the driver holds. */
  readonly freedBytes: number;
}

const part = ({ allocation, offset }: Region, skip: number, bytes: number): Region => ({
  allocation,
  offset: offset + skip,
  bytes,
});

/** Slabs to fill, best first. An empty one that just fits goes ahead of each that is mostly unused. */
function packingOrder(slabs: Slabs): Slab[] {
  const isSparse = ({ kind, isKept, usedBytes, allocation }: Slab): boolean =>
    kind === 'open' && !isKept && usedBytes < allocation.bytes * SPARSE_SHARE;
  return slabs.all
    .filter(({ kind, isIdle, isKept }) => kind !== 'dedicated' && (isKept || !isIdle))
    .sort((a, b) => Number(b.isKept) - Number(a.isKept) || b.usedBytes - a.usedBytes)
    .flatMap((slab) => [
      ...((isSparse(slab) && unlessRefused(() => slabs.setAside(slab.usedBytes))) || []),
      slab,
    ]);
}

/** A copy's regions may not overlap, so a block that slides onto itself goes piece by piece through `bounce`. */
function copies(from: Region, to: Region, bounce: Allocation): Command[] {
  if (from.allocation !== to.allocation || to.offset + to.bytes <= from.offset)
    return [{ kind: 'copy', from, to }];
  const commands: Command[] = [];
  for (let done = 0; done < from.bytes; done += bounce.bytes) {
    const via = { allocation: bounce, offset: 0, bytes: Math.min(bounce.bytes, from.bytes - done) };
    commands.push({ kind: 'copy', from: part(from, done, via.bytes), to: via });
    commands.push({ kind: 'copy', from: via, to: part(to, done, via.bytes) });
  }
  return commands;
}

/** Slides each block to the lowest gap of the first slab that has one. Gives the blocks with their old regions. */
function pack(order: readonly Slab[]): Map<Block, Region> {
  const moved = new Map<Block, Region>();
  for (const slab of order) {
    for (const block of [...slab.blocks].sort((a, b) => a.region.offset - b.region.offset)) {
      const from = block.region;
      slab.remove(block);
      // The search ends in the block's own slab at the latest.
      for (const target of order) {
        const to = target.carve(from.bytes);
        if (!to) continue;
        if (target !== slab || to.offset !== from.offset) {
          block.region = to;
          moved.set(block, from);
        }
        target.add(block);
        break;
      }
    }
  }
  return moved;
}

/**
 * Moves live buffers together and frees the slabs that this empties. Buffers have their new places at once, and
 * all later work on them waits for the one job that copies. Nothing can drop that job, not even closing.
 */
export function defragment(
  backend: Backend,
  queue: Queue,
  pool: Pool,
  zeroOnFree: boolean,
): [Defragmentation, jobs: Job[]] {
  const { slabs } = pool;
  const heldBefore = slabs.heldBytes;
  slabs.trim(0);
  const bounce = backend.allocate(Math.min(BOUNCE_BYTES, slabs.slabBytes));
  const known = new Set(slabs.all);
  const order = packingOrder(slabs);
  const moved = pack(order);
  const commands = [...moved].flatMap(([{ region }, from]) => copies(from, region, bounce));
  if (zeroOnFree && moved.size > 0) {
    commands.push({ kind: 'zero', to: { allocation: bounce, offset: 0, bytes: bounce.bytes } });
    for (const { allocation, free } of order) {
      for (const { start, end } of free.gaps)
        commands.push({ kind: 'zero', to: { allocation, offset: start, bytes: end - start } });
    }
  }

  const jobs = moved.size > 0 ? [new Job(queue.main, commands)] : [];
  for (const job of jobs) {
    for (const { uses } of moved.keys()) uses.claim(job, true);
    for (const { vacated } of order) vacated.claim(job, true);
    queue.post(job);
  }
  void allOver(jobs).then(() => backend.free(bounce));
  for (const slab of order) if (!known.has(slab)) slab.isKept = false;
  slabs.trim(0);
  const movedBytes = [...moved.values()].reduce((total, { bytes }) => total + bytes, 0);
  pool.publish('defragment', movedBytes);
  return [{ movedBuffers: moved.size, movedBytes, freedBytes: heldBefore - slabs.heldBytes }, jobs];
}
