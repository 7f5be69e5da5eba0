import { LanewiseError } from '../../core/errors.js';
import type { PooledBuffer } from '../../runtime/buffer.js';
import type { StructureReader } from '../approximate/structure.js';

export const damaged = (problem: string): LanewiseError =>
  new LanewiseError(
    'CORRUPT_DATA',
    `The saved index is damaged: ${problem}. Build it again, or use another copy.`,
  );

/** Fills a buffer from the saved array of its dtype and length. `isValid` sees each value once, in order. */
export async function restoreArray<D extends 'f32' | 'i32' | 'u32' | 'i8' | 'u8'>(
  reader: StructureReader,
  name: string,
  into: PooledBuffer<D>,
  isValid?: (value: number, index: number) => boolean,
): Promise<void> {
  for await (const [piece, first] of reader.pieces(name, into.dtype, into.length)) {
    for (let n = 0; isValid && n < piece.length; n++)
      if (!isValid(piece[n], first + n)) throw damaged(`${name}[${first + n}] cannot be ${piece[n]}`);
    await into.write(piece, first);
  }
}
