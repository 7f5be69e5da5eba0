import { ceilDiv } from '../../core/sizes.js';
import { damaged } from '../ivf/restore.js';
import type { LiveRows } from '../live-rows.js';
import { arrayShaped, BLOCK_BYTES, blocksOf, type SavedArrays } from './saved-array.js';

/** A bit for each id, the lowest first. Even with none removed it is there, so that a file's size bounds its ids. */
export function saveRemovals(live: Uint8Array | undefined, size: number): SavedArrays {
  const length = ceilDiv(size, 8);
  const block = async (start: number): Promise<Uint8Array> => {
    const bits = new Uint8Array(Math.min(BLOCK_BYTES, length - start));
    const mask = live?.subarray(8 * start, 8 * (start + bits.length)) ?? [];
    for (let n = 0; n < mask.length; n++) if (mask[n] === 0) bits[n >> 3] |= 1 << (n & 7);
    return bits;
  };
  return { removed: { dtype: 'u8', length, block } };
}

function* idsIn(bits: Uint8Array, firstId: number, size: number): Generator<number> {
  for (let n = 0; n < bits.length; n++) {
    for (let rest = bits[n]; rest !== 0; rest &= rest - 1) {
      const id = firstId + 8 * n + 31 - Math.clz32(rest & -rest);
      if (id >= size) throw damaged(`it removes id ${id} of ${size}`);
      yield id;
    }
  }
}

export async function restoreRemovals(
  live: LiveRows,
  size: number,
  arrays: SavedArrays,
  signal: AbortSignal | undefined,
): Promise<void> {
  for await (const [bits, start] of blocksOf(arrayShaped(arrays, 'removed', 'u8', ceilDiv(size, 8)), signal))
    if (bits.some(Boolean)) live.remove(idsIn(bits, 8 * start, size), size);
}
