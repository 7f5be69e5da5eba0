import { ceilDiv, roundUp } from '../../core/sizes.js';
import { withScratch } from '../../runtime/scratch.js';
import type { BuildControl, RowSource } from '../approximate/structure.js';
import { keeping, labelRows, Partition, stretchOf } from '../ivf/partition.js';
import { recordGrouping } from '../kmeans/grouping.js';
import { CodedLists } from './coded-lists.js';
import { moveRows } from './codes.js';
import { encodeRows } from './encoder.js';

/** New lists with the same centroids and codebooks: the old rows that are live, then the source's. */
export function extend(
  old: CodedLists,
  source: RowSource,
  live: Uint8Array | undefined,
  control: BuildControl,
): Promise<CodedLists> {
  const { device } = source;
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
    old.findLists(commands, keys.slice(0, firstAdded), mask);
    await commands.submit({ signal });
    await labelRows(source, before, ids, lists, stretchOf(control, 0, 0.5));

    const fresh = old.allocateCodes(scratch, added);
    await encodeRows(source, old, { ids, lists, codes: fresh }, stretchOf(control, 0.5, 1));

    const task = { keys, keyCount: before.lists, names };
    const { starts, order, places } = recordGrouping(device.capabilities, commands, scratch, task);
    const hostStarts = new Int32Array(starts.length);
    await commands.read(starts, hostStarts).submit({ signal });
    return keeping(device, async (kept) => {
      const partition = new Partition(source, kept, before.lists, hostStarts[before.lists]);
      partition.hostStarts.set(hostStarts);
      const coded = new CodedLists(partition, spec, kept);
      coded.reach.gaps.set(old.reach.gaps);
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
      await coded.derive(commands, signal);
      control.report(1);
      return coded;
    });
  });
}
