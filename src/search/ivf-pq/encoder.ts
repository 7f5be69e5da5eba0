import { ceilDiv, roundUp } from '../../core/sizes.js';
import type { PooledBuffer } from '../../runtime/buffer.js';
import type { CommandList } from '../../runtime/command-list.js';
import { type Allocator, withScratch } from '../../runtime/scratch.js';
import type { BuildControl, BuildSettings, RowSource } from '../approximate/structure.js';
import { pieceRowsFor } from '../ivf/footprint.js';
import { labelRows, stretchOf } from '../ivf/partition.js';
import { pickSpread, seededRandom } from '../kmeans/random.js';
import {
  capResiduals,
  moveEntriesInLanes,
  moveEntriesInTasks,
  nearestEntries,
  rowsPerGroup,
  tileResiduals,
} from './codebook-kernels.js';
import type { CodedLists } from './coded-lists.js';
import { packRows } from './codes.js';
import { sampleRowsFor, TILE_ROWS } from './shape.js';

/** The share of the training that goes to finding the sample's lists. */
const LABELLING_SHARE = 0.2;
/** A residual is an outlier past `factor` times the length that `share` of them are within. */
const OUTLIERS = { share: 0.98, factor: 2 };

/** Room to set some rows against the codebooks. */
class Workspace {
  readonly residuals: PooledBuffer<'f32'>;
  readonly labels: PooledBuffer<'i32'>;
  private readonly vectors: PooledBuffer<'f32'>;
  private readonly coded: CodedLists;

  constructor(coded: CodedLists, scratch: Allocator, mostRows: number) {
    const { dimension, stride, subVectors } = coded.spec;
    this.coded = coded;
    this.vectors = scratch.allocate('f32', mostRows * stride);
    this.residuals = scratch.allocate('f32', roundUp(mostRows, TILE_ROWS) * dimension);
    this.labels = scratch.allocate('i32', roundUp(mostRows, TILE_ROWS) * subVectors);
  }

  load(commands: CommandList, source: RowSource, ids: PooledBuffer<'i32'>, lists: PooledBuffer<'i32'>): void {
    const { spec, arrays } = this.coded;
    const count = ids.length;
    const rows = this.vectors.slice(0, count * spec.stride);
    source.gather(commands, ids, rows);
    const args = { ...arrays, rows, count, lists, residuals: this.residuals };
    commands.launch(tileResiduals(spec), args, ceilDiv(count, TILE_ROWS));
  }

  /**
   * A few huge residuals would draw the entries to themselves, and make every table of bytes too coarse for the
   * rest. So for training they are shortened. `lengths` has a place for each row, and `commands` are submitted.
   */
  async capOutliers(
    commands: CommandList,
    lengths: PooledBuffer<'f32'>,
    signal: AbortSignal | undefined,
  ): Promise<void> {
    const { spec } = this.coded;
    const cap = (limit: number): CommandList =>
      commands.launch(
        capResiduals(spec),
        { residuals: this.residuals, limit, lengths },
        ceilDiv(lengths.length, spec.threads),
      );
    const measured = new Float32Array(lengths.length);
    await cap(Infinity).read(lengths, measured).submit({ signal });
    const sorted = measured.filter((length) => length > 0).sort();
    if (sorted.length > 0) cap(OUTLIERS.factor * sorted[Math.floor(OUTLIERS.share * sorted.length)]);
  }

  /** It submits `commands` whenever they are long enough, and leaves the last stretch to the caller. */
  async label(commands: CommandList, count: number, signal: AbortSignal | undefined): Promise<void> {
    const { residuals, labels, coded } = this;
    const { spec, codebooks } = coded;
    const step = coded.rowsAtOnce(2 ** spec.bits, rowsPerGroup(spec));
    for (let firstRow = 0; firstRow < count; firstRow += step) {
      if (firstRow > 0) await commands.submit({ signal });
      const args = { residuals, labels, codebooks, firstRow, padded: roundUp(count, TILE_ROWS) };
      const groups = ceilDiv(Math.min(step, count - firstRow), rowsPerGroup(spec));
      commands.launch(nearestEntries(spec), args, [spec.subVectors, groups]);
    }
  }
}

export interface Encoding {
  readonly ids: PooledBuffer<'i32'>;
  /** The list of each. */
  readonly lists: PooledBuffer<'i32'>;
  /** Gets a slot for each, in the layout of the coded lists. */
  readonly codes: CodedLists['codes'];
}

export function encodeRows(
  source: RowSource,
  coded: CodedLists,
  { ids, lists, codes }: Encoding,
  { signal, report }: BuildControl,
): Promise<void> {
  const { spec } = coded;
  const step = pieceRowsFor(ids.length, spec.stride);
  return withScratch(source.device, async (scratch) => {
    const workspace = new Workspace(coded, scratch, step);
    const commands = source.device.commands();
    for (let firstSlot = 0; firstSlot < ids.length; firstSlot += step) {
      const count = Math.min(step, ids.length - firstSlot);
      workspace.load(commands, source, ids.slice(firstSlot, count), lists.slice(firstSlot, count));
      await workspace.label(commands, count, signal);
      const args = { labels: workspace.labels, padded: roundUp(count, TILE_ROWS), count, firstSlot, codes };
      await commands.launch(packRows(spec), args, ceilDiv(count, spec.threads)).submit({ signal });
      report((firstSlot + count) / ids.length);
    }
  });
}

/** Fills the codebooks by k-means on a sample's residuals, for all the sub-vectors at once. */
export function trainCodebooks(
  source: RowSource,
  coded: CodedLists,
  { seed, iterations }: BuildSettings,
  control: BuildControl,
): Promise<void> {
  const { device } = source;
  const { spec, partition, codebooks } = coded;
  const { signal } = control;
  const rows = sampleRowsFor(source.ids.length, spec);
  const random = seededRandom(seed);
  const sample = pickSpread(source.ids.length, rows, random).map((n) => source.ids[n]);
  return withScratch(device, async (scratch) => {
    const [ids, lists] = [scratch.allocate('i32', rows), scratch.allocate('i32', rows)];
    const commands = device.commands();
    await commands.write(sample, ids).submit({ signal });
    await labelRows(source, partition, ids, lists, stretchOf(control, 0, LABELLING_SHARE));

    const workspace = new Workspace(coded, scratch, rows);
    workspace.load(commands, source, ids, lists);
    // By the dot product, the longest rows are the likeliest hits.
    if (spec.measure === 'l2') await workspace.capOutliers(commands, scratch.allocate('f32', rows), signal);
    const { residuals, labels } = workspace;
    const move = (labelled: number): void => {
      const padded = roundUp(rows, TILE_ROWS);
      const args = { residuals, labels, codebooks, padded, rows, labelled, seed: random() * 2 ** 32 };
      if (device.capabilities.schedule === 'tasks')
        commands.launch(moveEntriesInTasks(spec), args, spec.dimension);
      else commands.launch(moveEntriesInLanes(spec), args, ceilDiv(codebooks.length, spec.threads));
    };
    move(0);
    for (let done = 1; done <= iterations; done++) {
      await workspace.label(commands, rows, signal);
      move(rows);
      await commands.submit({ signal });
      stretchOf(control, LABELLING_SHARE, 1).report(done / iterations);
    }
  });
}
