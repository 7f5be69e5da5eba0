import { ceilDiv, roundUp } from '../../core/sizes.js';
import type { PooledBuffer } from '../../runtime/buffer.js';
import type { CommandList } from '../../runtime/command-list.js';
import { pooledBytes } from '../../runtime/memory/slab.js';
import type { Allocator } from '../../runtime/scratch.js';
import type {
  Algorithm,
  Candidates,
  Parameters,
  QueryBatch,
  SavedStructure,
  Structure,
} from '../approximate/structure.js';
import { keeping, Partition, stretchOf } from '../ivf/partition.js';
import { emptyReach, measureGaps, measureUsualDistance, type Reach } from '../ivf/reach.js';
import { eachResiduals } from '../ivf/residuals.js';
import { damaged, restoreArray } from '../ivf/restore.js';
import { codeStrideOf } from '../layout.js';
import { BLOCK } from './blocks.js';
import { codedBytes, TERMS } from './footprint.js';
import { chooseKernels, type Kernels } from './kernel-choice.js';
import { blocksFor, type CodedLists, recordSearch, searchBytes } from './search.js';

const PARTITION_SHARE = 0.95;
/** What a row costs, against one of the exact search: in a list, in a chosen block, and as a centroid. */
const COSTS = { listed: 2, chosen: 10, centroid: 7 };
/** Far above the square of any residual, and far enough below the end of f32 that no distance overflows. */
const MAX_TERM = 2 ** 64;

/** Lists of rows, kept as int8 codes of their offsets from the list's centroid. */
class IvfFlat implements Structure, CodedLists {
  readonly partition: Partition;
  readonly reach: Reach;
  readonly kernels: Kernels;
  readonly codes: PooledBuffer<'i32'>;
  readonly terms: PooledBuffer<'f32'>;
  /** The blocks in the largest list, in the largest two, and so on. */
  private readonly mostBlocks: Int32Array;

  /** It takes over the partition, even if it fails. */
  static async filled(partition: Partition, fill: (structure: IvfFlat) => Promise<void>): Promise<IvfFlat> {
    try {
      return await keeping(partition.space.device, async (kept) => {
        const structure = new IvfFlat(partition, kept);
        await fill(structure);
        return structure;
      });
    } catch (error) {
      partition.dispose();
      throw error;
    }
  }

  private constructor(partition: Partition, allocator: Allocator) {
    const { space, rows, lists } = partition;
    this.partition = partition;
    this.kernels = chooseKernels(space.device.capabilities, space);
    this.mostBlocks = partition
      .sizes()
      .map((size) => ceilDiv(size, BLOCK))
      .sort()
      .reverse();
    for (let n = 1; n < lists; n++) this.mostBlocks[n] += this.mostBlocks[n - 1];
    this.reach = emptyReach(allocator.allocate('f32', lists), lists);
    // One buffer, so that one launch can always reach both.
    const both = allocator.allocate('i32', codedBytes(rows, space.stride) / 4);
    this.codes = both.slice(0, (rows * codeStrideOf(space.stride)) / 4);
    this.terms = both.view('f32', this.codes.byteLength, rows * TERMS);
  }

  get parameters(): Parameters {
    return { lists: this.partition.lists };
  }

  get bytes(): number {
    const { partition, reach, codes, terms } = this;
    return (
      partition.bytes +
      pooledBytes(reach.penalties.byteLength) +
      pooledBytes(codes.byteLength + terms.byteLength)
    );
  }

  blockPitch = (nProbe: number): number => roundUp(this.mostBlocks[nProbe - 1], 4);

  efforts(): readonly [number, number] {
    return [1, this.partition.lists];
  }

  cost(k: number, nProbe: number): number {
    const { rows, lists } = this.partition;
    return (
      (COSTS.listed * rows * nProbe) / lists + COSTS.chosen * BLOCK * blocksFor(k) + COSTS.centroid * lists
    );
  }

  queryBytes(k: number, nProbe: number): number {
    return searchBytes(this, k, nProbe);
  }

  search(commands: CommandList, scratch: Allocator, batch: QueryBatch): Candidates {
    return recordSearch(this, commands, scratch, batch);
  }

  save(commands: CommandList, scratch: Allocator): SavedStructure {
    const { partition, reach, codes, terms } = this;
    const { parameters, arrays } = partition.save();
    const gaps = scratch.allocate('f32', partition.lists);
    commands.write(reach.gaps, gaps);
    return { parameters, arrays: { ...arrays, codes, terms, penalties: reach.penalties, gaps } };
  }

  dispose(): void {
    for (const part of [this.partition, this.reach.penalties, this.codes]) part.dispose();
  }
}

const isTerm = (value: number): boolean => value >= 0 && value <= MAX_TERM;

export const ivfFlat: Algorithm = {
  async build(source, settings, control) {
    const { signal } = control;
    const partition = await Partition.build(source, settings, stretchOf(control, 0, PARTITION_SHARE));
    return IvfFlat.filled(partition, async ({ kernels, reach, codes, terms }) => {
      await eachResiduals(source, partition, stretchOf(control, PARTITION_SHARE, 1), (commands, piece) =>
        commands.launch(
          kernels.codeResiduals,
          { ...piece, codes, terms },
          ceilDiv(piece.rows, kernels.codedPerGroup),
        ),
      );
      const args = { starts: partition.starts, terms, penalties: reach.penalties };
      const commands = source.device.commands().launch(kernels.findPenalties, args, partition.lists);
      await measureUsualDistance(reach, commands, signal);
      if (source.measure === 'l2') await measureGaps(source, partition, reach, signal);
    });
  },

  async restore(space, reader) {
    return IvfFlat.filled(
      await Partition.restore(space, reader),
      async ({ partition, reach, codes, terms }) => {
        if (partition.rows === 0) throw damaged('its lists are empty');
        await restoreArray(reader, 'codes', codes);
        await restoreArray(reader, 'terms', terms, isTerm);
        await restoreArray(reader, 'penalties', reach.penalties, isTerm);
        await measureUsualDistance(reach, space.device.commands());
        for await (const [piece, first] of reader.pieces('gaps', 'f32', partition.lists))
          reach.gaps.set(piece, first);
        if (!reach.gaps.every(isTerm)) throw damaged('a gap between its lists is out of range');
      },
    );
  },
};
