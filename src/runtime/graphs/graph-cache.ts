import type { Region } from '../../core/backend.js';
import type { DeviceCommand, GraphSupport, Work } from '../../core/backend-extensions.js';
import type { Job } from '../streams/job.js';
import { HeldGraph } from './held-graph.js';

export const DEFAULT_CACHED_GRAPHS = 32;

export interface GraphCacheStats {
  /** 0 when the cache is switched off, or the backend has no graphs. */
  readonly capacity: number;
  readonly size: number;
  readonly hits: number;
  readonly misses: number;
  readonly evictions: number;
}

interface Entry {
  readonly shape: string;
  readonly commands: readonly DeviceCommand[];
  /** Recording costs more than one run, so it waits for the first hit. */
  graph?: HeldGraph;
}

const isOnDevice = ({ kind }: Work): boolean => kind === 'launch' || kind === 'copy' || kind === 'zero';

const sameRegion = (a: Region, b: Region): boolean =>
  a.allocation === b.allocation && a.offset === b.offset && a.bytes === b.bytes;

function sameCommand(a: DeviceCommand, b: DeviceCommand): boolean {
  if (a.kind === 'zero') return b.kind === 'zero' && sameRegion(a.to, b.to);
  if (a.kind === 'copy') return b.kind === 'copy' && sameRegion(a.from, b.from) && sameRegion(a.to, b.to);
  return (
    b.kind === 'launch' &&
    a.kernel === b.kernel &&
    a.groups.every((count, axis) => count === b.groups[axis]) &&
    a.buffers.every((region, n) => sameRegion(region, b.buffers[n])) &&
    Buffer.compare(a.params, b.params) === 0
  );
}

/** The bounds of the longest run of commands that a graph can hold. */
function longestRun(commands: readonly Work[]): [start: number, end: number] {
  let longest: [number, number] = [0, 0];
  for (let start = 0, end = 0; end <= commands.length; end++) {
    if (end < commands.length && isOnDevice(commands[end])) continue;
    if (end - start > longest[1] - longest[0]) longest = [start, end];
    start = end + 1;
  }
  return longest;
}

/**
 * Graphs of the library's recurring work, least recently used first. An entry holds no memory: it is a hit only
 * if the pool has put every buffer where it was before, so a replay always equals the commands that it stands for.
 */
export class GraphCache {
  private readonly support: GraphSupport | undefined;
  private readonly capacity: number;
  private readonly entries: Entry[] = [];
  private readonly counts = { hits: 0, misses: 0, evictions: 0 };

  constructor(support: GraphSupport | undefined, capacity: number) {
    this.support = support;
    this.capacity = support ? capacity : 0;
  }

  stats(): GraphCacheStats {
    return { capacity: this.capacity, size: this.entries.length, ...this.counts };
  }

  /** Puts a replay in place of the job's launches, if they have been seen before. */
  substitute(shape: string, job: Job): void {
    const { support, entries, counts } = this;
    const [start, end] = longestRun(job.commands);
    if (!support || this.capacity === 0 || end - start < 2) return;
    const commands = job.commands.slice(start, end) as DeviceCommand[];
    const place = entries.findLastIndex(
      (entry) =>
        entry.shape === shape &&
        entry.commands.length === commands.length &&
        entry.commands.every((command, n) => sameCommand(command, commands[n])),
    );
    if (place < 0) {
      counts.misses++;
      if (entries.push({ shape, commands }) <= this.capacity) return;
      entries.shift()?.graph?.free();
      counts.evictions++;
      return;
    }
    const [entry] = entries.splice(place, 1);
    entries.push(entry);
    entry.graph ??= new HeldGraph(support, entry.commands);
    entry.graph.uses.claim(job, false);
    job.commands = job.commands.toSpliced(start, end - start, entry.graph.replay);
    counts.hits++;
  }
}
