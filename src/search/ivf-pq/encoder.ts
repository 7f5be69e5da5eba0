import { ceilDiv, roundUp } from '../../core/sizes.js';
import type { PooledBuffer } from '../../runtime/buffer.js';
import type { CommandList } from '../../runtime/command-list.js';
import { type Allocator, withScratch } from '../../runtime/scratch.js';
import type { BuildControl, BuildSettings, RowSource } from '../approximate/structure.js';
import { labelRows, stretchOf } from '../ivf/partition.js';
import { pickSpread, seededRandom } from '../kmeans/random.js';
import {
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

/** Room to set some rows against the codebooks. */
export class Encoder {
  readonly residuals: PooledBuffer<'f32'>;
  readonly labels: PooledBuffer<'i32'>;
  private readonly coded: CodedLists;

  constructor(coded: CodedLists, scratch: Allocator, mostRows: number) {
    this.coded = coded;
    this.residuals = scratch.allocate('f32', roundUp(mostRows, TILE_ROWS) * coded.spec.dimension);
    this.labels = scratch.allocate('i32', roundUp(mostRows, TILE_ROWS) * coded.spec.subVectors);
  }

  /** Takes in rows with their lists, or else residuals. */
  load(commands: CommandList, rows: PooledBuffer<'f32'>, lists = this.labels.slice(0, 0)): void {
    const { spec, partition } = this.coded;
    const count = rows.length / spec.stride;
    const args = { rows, count, lists, centroids: partition.centroids, residuals: this.residuals };
    commands.launch(tileResiduals(spec), args, ceilDiv(count, TILE_ROWS));
  }

  label(commands: CommandList, count: number): void {
    const { spec, codebooks } = this.coded;
    const { residuals, labels } = this;
    const args = { residuals, labels, codebooks, padded: roundUp(count, TILE_ROWS) };
    commands.launch(nearestEntries(spec), args, [spec.subVectors, ceilDiv(count, rowsPerGroup(spec))]);
  }

  /** Writes the codes of what was loaded, in the lists' own layout. */
  encode(commands: CommandList, count: number, codes: CodedLists['codes'], firstSlot: number): void {
    const { spec } = this.coded;
    this.label(commands, count);
    const args = { labels: this.labels, padded: roundUp(count, TILE_ROWS), count, firstSlot, codes };
    commands.launch(packRows(spec), args, ceilDiv(count, spec.threads));
  }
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

    const encoder = new Encoder(coded, scratch, rows);
    const vectors = scratch.allocate('f32', rows * spec.stride);
    source.gather(commands, ids, vectors);
    encoder.load(commands, vectors, lists);
    const { residuals, labels } = encoder;
    const move = (labelled: number): void => {
      const padded = roundUp(rows, TILE_ROWS);
      const args = { residuals, labels, codebooks, padded, rows, labelled, seed: random() * 2 ** 32 };
      if (device.capabilities.schedule === 'tasks')
        commands.launch(moveEntriesInTasks(spec), args, spec.dimension);
      else commands.launch(moveEntriesInLanes(spec), args, ceilDiv(codebooks.length, spec.threads));
    };
    move(0);
    for (let done = 1; done <= iterations; done++) {
      encoder.label(commands, rows);
      move(rows);
      await commands.submit({ signal });
      stretchOf(control, LABELLING_SHARE, 1).report(done / iterations);
    }
  });
}
