import { ceilDiv, roundUp } from '../../core/sizes.js';
import { input, output } from '../../lang/args.js';
import { kernel } from '../../lang/kernel.js';
import { withScratch } from '../../runtime/scratch.js';
import type { BuildControl, RowSource } from '../approximate/structure.js';
import { pieceRowsFor } from '../ivf/footprint.js';
import { keeping, labelRows, Partition, stretchOf } from '../ivf/partition.js';
import { specialise } from '../kernels/specialise.js';
import { runHolding } from '../kmeans/collectives.js';
import { recordGrouping } from '../kmeans/grouping.js';
import { CodedLists } from './coded-lists.js';
import { moveRows } from './codes.js';
import { Encoder } from './encoder.js';

/** The list of each slot whose row is live, and otherwise -1. An empty `live` keeps all. */
export const survivingLists = specialise((threads: number) =>
  kernel(
    {
      name: 'pqSurvivingLists',
      threads,
      checked: false,
      args: { starts: input('i32'), ids: input('i32'), live: input('u8'), keys: output('i32') },
      uses: { runHolding },
    },
    (g, { starts, ids, live, keys }, { runHolding }) => {
      const slot = g.global.x;
      if (slot >= keys.length) return;
      const stays = slot < ids.length && (live.length === 0 || live[ids[slot]] !== 0);
      keys[slot] = stays ? runHolding(starts, 0, starts.length - 1, slot) : -1;
    },
  ),
);

/** New lists with the same centroids and codebooks: the old rows that are live, then the source's. */
export function extend(
  old: CodedLists,
  source: RowSource,
  live: Uint8Array | undefined,
  control: BuildControl,
): Promise<CodedLists> {
  const { device, stride } = source;
  const { spec, partition: before } = old;
  const { signal } = control;
  const added = source.ids.length;
  // A kernel can take the slice that starts here, and there is always at least one key.
  const firstAdded = roundUp(before.rows + 1, 4);
  return withScratch(device, async (scratch) => {
    const [names, keys] = [0, 1].map(() => scratch.allocate('i32', firstAdded + added));
    const [ids, lists] = [names.slice(firstAdded, added), keys.slice(firstAdded, added)];
    const mask = scratch.allocate('u8', live?.length ?? 0);
    const commands = device.commands().copy(before.ids, names).write(source.ids, ids);
    if (live) commands.write(live, mask);
    const oldKeys = keys.slice(0, firstAdded);
    const surviving = { ...old.arrays, live: mask, keys: oldKeys };
    commands.launch(survivingLists(spec.threads), surviving, ceilDiv(firstAdded, spec.threads));
    await commands.submit({ signal });
    await labelRows(source, before, ids, lists, stretchOf(control, 0, 0.5));

    const fresh = old.allocateCodes(scratch, added);
    const step = pieceRowsFor(added, stride);
    const [encoder, room] = [new Encoder(old, scratch, step), scratch.allocate('f32', step * stride)];
    for (let first = 0; first < added; first += step) {
      const count = Math.min(step, added - first);
      const vectors = room.slice(0, count * stride);
      source.gather(commands, ids.slice(first, count), vectors);
      encoder.load(commands, vectors, lists.slice(first, count));
      encoder.encode(commands, count, fresh, first);
      await commands.submit({ signal });
      control.report(0.5 + (0.5 * (first + count)) / added);
    }

    const task = { keys, keyCount: before.lists, names };
    const { starts, order, places } = recordGrouping(device.capabilities, commands, scratch, task);
    const hostStarts = new Int32Array(starts.length);
    await commands.read(starts, hostStarts).submit({ signal });
    return keeping(device, async (kept) => {
      const partition = new Partition(source, kept, before.lists, hostStarts[before.lists]);
      partition.hostStarts.set(hostStarts);
      const coded = new CodedLists(partition, spec, kept);
      coded
        .clear(commands)
        .copy(before.centroids, partition.centroids)
        .copy(old.codebooks, coded.codebooks)
        .copy(starts, partition.starts)
        .copy(order.slice(0, partition.rows), partition.ids);
      const move = (from: CodedLists['codes'], first: number, count: number): void => {
        const args = {
          from,
          count,
          keys: keys.slice(first, count),
          places: places.slice(first, count),
          to: coded.codes,
        };
        commands.launch(moveRows({ ...spec, source: spec.layout }), args, ceilDiv(count, spec.threads));
      };
      move(old.codes, 0, before.rows);
      move(fresh, firstAdded, added);
      await coded.derive(commands).submit({ signal });
      control.report(1);
      return coded;
    });
  });
}
