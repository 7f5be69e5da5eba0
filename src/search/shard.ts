import { bytesOf, type DType } from '../core/dtypes.js';
import type { PooledBuffer } from '../runtime/buffer.js';
import type { CommandList } from '../runtime/command-list.js';
import type { Allocator } from '../runtime/scratch.js';
import { type Layout, PARTS, type Part, paddedPartBytes, partBytes, shardBytes } from './layout.js';

/** Consecutive rows of an index. Its arrays lie in one buffer, so one launch can always reach them all. */
export class Shard {
  readonly firstId: number;
  readonly rows: number;
  readonly buffer: PooledBuffer<'u64'>;
  /** Whether the codes beside f32 values match the store's centre. */
  codesCurrent = false;
  private readonly layout: Layout;
  private readonly extents = {} as Record<Part, { readonly start: number; readonly bytes: number }>;

  constructor(device: Allocator, layout: Layout, firstId: number, rows: number) {
    this.firstId = firstId;
    this.rows = rows;
    this.layout = layout;
    // The widest elements, as a buffer holds fewer than 2^31 of them.
    this.buffer = device.allocate('u64', shardBytes(layout, rows) / bytesOf('u64'));
    let start = 0;
    for (const part of PARTS) {
      this.extents[part] = { start, bytes: paddedPartBytes(layout, part, rows) };
      start += this.extents[part].bytes;
    }
  }

  part<D extends DType>(part: Part, dtype: D): PooledBuffer<D> {
    const { start, bytes } = this.extents[part];
    return this.buffer.view(dtype, start, bytes / bytesOf(dtype));
  }

  /** The arrays that the first pass reads. */
  get coded(): { codes: PooledBuffer<'i8'> } & Record<'scales' | 'errors' | 'norms', PooledBuffer<'f32'>> {
    const floats = (part: Part): PooledBuffer<'f32'> => this.part(part, 'f32');
    return {
      codes: this.part('codes', 'i8'),
      scales: floats('scales'),
      errors: floats('errors'),
      norms: floats('norms'),
    };
  }

  /** Copies in the rows of a smaller shard whose ids this one covers. */
  absorb(commands: CommandList, other: Shard): void {
    for (const [part, bytes] of Object.entries(partBytes(this.layout)) as [Part, number][]) {
      const from = other.part(part, 'u8').slice(0, other.rows * bytes);
      if (bytes > 0)
        commands.copy(from, this.part(part, 'u8').slice((other.firstId - this.firstId) * bytes, from.length));
    }
  }
}

export const rowsIn = (shards: readonly Shard[]): number => shards.reduce((sum, { rows }) => sum + rows, 0);
