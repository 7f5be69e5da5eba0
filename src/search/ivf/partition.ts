import type { PooledBuffer } from '../../runtime/buffer.js';
import { pooledBytes } from '../../runtime/memory/slab.js';
import { type Allocator, Scratch, withScratch } from '../../runtime/scratch.js';
import {
  type BuildControl,
  MAX_FRAMED_VALUE,
  type RowSource,
  type SavedStructure,
  type Space,
  type StructureReader,
} from '../approximate/structure.js';
import { assign } from '../kmeans/assign.js';
import { recordGrouping } from '../kmeans/grouping.js';
import { kMeans } from '../kmeans/kmeans.js';
import { pickSpread, seededRandom } from '../kmeans/random.js';
import {
  listsFor,
  MAX_LISTS,
  type PartitionSettings,
  paddedLists,
  pieceRowsFor,
  trainingRowsFor,
} from './footprint.js';
import { damaged, restoreArray } from './restore.js';

/** A mean of rows, with room for its rounding. */
const MAX_CENTROID_VALUE = 2 * MAX_FRAMED_VALUE;

/** The part of a control's progress from one share to another. */
export const stretchOf = ({ signal, report }: BuildControl, from: number, to: number): BuildControl => ({
  signal,
  report: (share) => report(from + share * (to - from)),
});

/** Runs `make` with an allocator whose buffers it keeps, unless it fails. */
export async function keeping<T>(device: Allocator, make: (kept: Scratch) => Promise<T>): Promise<T> {
  const kept = new Scratch(device);
  try {
    return await make(kept);
  } catch (error) {
    kept.dispose();
    throw error;
  }
}

/** Fills `centroids` by k-means. A fresh sample for each round costs no more than one for all, and fits better. */
function train(
  source: RowSource,
  centroids: PooledBuffer<'f32'>,
  rows: number,
  settings: PartitionSettings,
  control: BuildControl,
): Promise<void> {
  const { device, stride } = source;
  return withScratch(device, async (scratch) => {
    const [ids, labels] = [scratch.allocate('i32', rows), scratch.allocate('i32', rows)];
    const vectors = scratch.allocate('f32', rows * stride);
    const random = seededRandom(~settings.seed);
    const sample = (): Promise<void> => {
      const commands = device.commands().write(
        pickSpread(source.ids.length, rows, random).map((n) => source.ids[n]),
        ids,
      );
      source.gather(commands, ids, vectors);
      return commands.submit({ signal: control.signal });
    };
    await sample();
    const clustering = {
      device,
      stride,
      vectors,
      rows,
      centroids,
      clusters: centroids.length / stride,
      labels,
    };
    await kMeans(
      clustering,
      { ...settings, resample: rows < source.ids.length ? sample : undefined },
      control,
    );
  });
}

/** Fills `labels` with the nearest centroid, by `l2` under either measure, of each row that `ids` lists. */
export async function labelRows(
  source: RowSource,
  { centroids, lists }: Pick<Partition, 'centroids' | 'lists'>,
  ids: PooledBuffer<'i32'>,
  labels: PooledBuffer<'i32'>,
  { signal, report }: BuildControl,
): Promise<void> {
  const { device, stride } = source;
  const step = pieceRowsFor(ids.length, stride);
  for (let first = 0; first < ids.length; first += step) {
    const rows = Math.min(step, ids.length - first);
    await withScratch(device, async (scratch) => {
      const commands = device.commands();
      const vectors = scratch.allocate('f32', rows * stride);
      source.gather(commands, ids.slice(first, rows), vectors);
      const piece = {
        device,
        stride,
        vectors,
        rows,
        centroids,
        clusters: lists,
        labels: labels.slice(first, rows),
      };
      await assign(piece, commands, scratch, signal);
      await commands.submit({ signal });
    });
    report((first + rows) / ids.length);
  }
}

/** Rows sorted into lists, each around a centroid. A row's index in that order is its *place*. */
export class Partition {
  readonly space: Space;
  readonly lists: number;
  readonly rows: number;
  /** `stride` apart, and padded with zeros to `paddedLists`. */
  readonly centroids: PooledBuffer<'f32'>;
  /** List n has the places from `starts[n]` to `starts[n + 1]`. It may be empty. */
  readonly starts: PooledBuffer<'i32'>;
  /** The same on the host. */
  readonly hostStarts: Int32Array;
  /** The id at each place. A build leaves them rising within each list. */
  readonly ids: PooledBuffer<'i32'>;

  /** Its buffers come from `allocator`, unfilled. */
  constructor(
    { device, dimension, stride, measure }: Space,
    allocator: Allocator,
    lists: number,
    rows: number,
  ) {
    this.space = { device, dimension, stride, measure };
    this.lists = lists;
    this.rows = rows;
    this.centroids = allocator.allocate('f32', paddedLists(lists) * stride);
    this.starts = allocator.allocate('i32', lists + 1);
    this.hostStarts = new Int32Array(lists + 1);
    this.ids = allocator.allocate('i32', rows);
  }

  /** Trains the centroids and sorts all the rows. If it fails, it leaves nothing allocated. */
  static build(source: RowSource, settings: PartitionSettings, control: BuildControl): Promise<Partition> {
    const { device, stride } = source;
    const rows = source.ids.length;
    const lists = listsFor(rows, settings);
    const sampled = trainingRowsFor(rows, stride, settings, device.capabilities.maxAllocationBytes);
    const trainingShare = 1 / (1 + rows / (sampled * (settings.iterations + 1)));
    return keeping(device, async (kept) => {
      const partition = new Partition(source, kept, lists, rows);
      const { signal } = control;
      await device.commands().zero(partition.centroids).submit({ signal });
      await train(source, partition.realCentroids, sampled, settings, stretchOf(control, 0, trainingShare));
      await withScratch(device, async (scratch) => {
        const [names, keys] = [scratch.allocate('i32', rows), scratch.allocate('i32', rows)];
        await device.commands().write(source.ids, names).submit({ signal });
        await labelRows(source, partition, names, keys, stretchOf(control, trainingShare, 1));
        const commands = device.commands();
        const { starts, order } = recordGrouping(device.capabilities, commands, scratch, {
          keys,
          keyCount: lists,
          names,
        });
        commands.copy(starts, partition.starts).copy(order, partition.ids);
        await commands.read(starts, partition.hostStarts).submit({ signal });
      });
      return partition;
    });
  }

  /** Reads what `save` gave, and refuses whatever could lead a kernel astray. */
  static restore(space: Space, reader: StructureReader): Promise<Partition> {
    return keeping(space.device, async (kept) => {
      const { lists } = reader.parameters;
      const rows = reader.lengthOf('ids');
      if (!Number.isInteger(lists) || lists < 1 || lists > MAX_LISTS) throw damaged(`it has ${lists} lists`);
      if (rows > reader.idLimit) throw damaged(`its lists hold ${rows} of ${reader.idLimit} rows`);
      if (reader.lengthOf('centroids') !== lists * space.stride)
        throw damaged('its lists and centroids differ in number');
      const partition = new Partition(space, kept, lists, rows);
      const { hostStarts } = partition;
      await space.device.commands().zero(partition.centroids).submit();
      await restoreArray(
        reader,
        'centroids',
        partition.realCentroids,
        (value) => Math.abs(value) <= MAX_CENTROID_VALUE,
      );
      await restoreArray(reader, 'starts', partition.starts, (start, list) => {
        hostStarts[list] = start;
        return list === 0 ? start === 0 : start >= hostStarts[list - 1] && (list < lists || start === rows);
      });
      const seen = new Uint8Array(reader.idLimit);
      await restoreArray(
        reader,
        'ids',
        partition.ids,
        (id) => id >= 0 && id < seen.length && seen[id]++ === 0,
      );
      return partition;
    });
  }

  get bytes(): number {
    return [this.centroids, this.starts, this.ids].reduce(
      (sum, { byteLength }) => sum + pooledBytes(byteLength),
      0,
    );
  }

  /** Without the padding. */
  get realCentroids(): PooledBuffer<'f32'> {
    return this.centroids.slice(0, this.lists * this.space.stride);
  }

  /** The rows in each list. */
  sizes(): Int32Array {
    return this.hostStarts.subarray(1).map((end, list) => end - this.hostStarts[list]);
  }

  /** An algorithm adds its own parameters and arrays to these. */
  save(): SavedStructure {
    const { lists, realCentroids, starts, ids } = this;
    return { parameters: { lists }, arrays: { centroids: realCentroids, starts, ids } };
  }

  dispose(): void {
    for (const buffer of [this.centroids, this.starts, this.ids]) buffer.dispose();
  }
}
