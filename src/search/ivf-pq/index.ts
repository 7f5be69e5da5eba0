import { withScratch } from '../../runtime/scratch.js';
import {
  type Algorithm,
  MAX_FRAMED_VALUE,
  type Space,
  type StructureReader,
} from '../approximate/structure.js';
import { keeping, Partition, stretchOf } from '../ivf/partition.js';
import { measureGaps } from '../ivf/reach.js';
import { damaged, restoreArray } from '../ivf/restore.js';
import { CodedLists } from './coded-lists.js';
import { encodeRows, trainCodebooks } from './encoder.js';
import { PqStructure } from './pq-structure.js';
import { type CodeShape, MAX_BITS, MIN_BITS, shapeFor } from './shape.js';

/** The shares of a build's progress at which the lists, and then the codebooks, are done. */
const [PARTITIONED, TRAINED] = [0.8, 0.9];
/** A mean of differences between rows and centroids, with room for its rounding. */
const MAX_ENTRY_VALUE = 4 * MAX_FRAMED_VALUE;

/** Gives a new partition its codes. If that fails, it leaves neither allocated. */
async function withCodes(
  partition: Partition,
  shape: CodeShape,
  fill: (coded: CodedLists) => Promise<void>,
): Promise<CodedLists> {
  try {
    return await keeping(partition.space.device, async (kept) => {
      const coded = new CodedLists(partition, shape, kept);
      await fill(coded);
      return coded;
    });
  } catch (error) {
    partition.dispose();
    throw error;
  }
}

function savedShape({ dimension }: Space, { parameters }: StructureReader): CodeShape {
  const within = (name: string, least: number, most: number): number => {
    const value = parameters[name];
    if (!Number.isInteger(value) || value < least || value > most)
      throw damaged(`${name} cannot be ${value}`);
    return value;
  };
  within('rerank', 0, 1);
  return {
    dimension,
    subVectors: within('subVectors', 1, dimension),
    bits: within('bits', MIN_BITS, MAX_BITS),
  };
}

export const ivfPq: Algorithm = {
  async build(source, settings, control) {
    const { device, dimension } = source;
    const { signal } = control;
    const partition = await Partition.build(source, settings, stretchOf(control, 0, PARTITIONED));
    const built = await withCodes(partition, shapeFor(dimension, settings), async (coded) => {
      await coded.clear(device.commands()).submit({ signal });
      await trainCodebooks(source, coded, settings, stretchOf(control, PARTITIONED, TRAINED));
      await withScratch(device, async (scratch) => {
        const lists = scratch.allocate('i32', partition.rows);
        await coded.findLists(device.commands(), lists).submit({ signal });
        await encodeRows(source, coded, { ...coded.arrays, lists }, stretchOf(control, TRAINED, 1));
      });
      await coded.derive(device.commands(), signal);
      if (source.measure === 'l2') await measureGaps(source, partition, coded.reach, signal);
    });
    return new PqStructure(built, settings.rerank);
  },

  async restore(space, reader) {
    const { device } = space;
    const shape = savedShape(space, reader);
    const restored = await withCodes(await Partition.restore(space, reader), shape, async (coded) => {
      await restoreArray(reader, 'codebooks', coded.codebooks, (value) => Math.abs(value) <= MAX_ENTRY_VALUE);
      await withScratch(device, async (scratch) => {
        const { gaps } = coded.reach;
        await restoreArray(reader, 'gaps', scratch.allocate('f32', gaps.length), (gap, n) => {
          gaps[n] = gap;
          return gap >= 0 && gap < Infinity;
        });
        // Every pattern of bits is a valid code.
        const plain = scratch.allocate('i32', coded.codeWords);
        await restoreArray(reader, 'codes', plain);
        const commands = coded.clear(device.commands());
        coded.convert(commands, 'restore', plain);
        await coded.derive(commands);
      });
    });
    return new PqStructure(restored, reader.parameters.rerank === 1);
  },
};
