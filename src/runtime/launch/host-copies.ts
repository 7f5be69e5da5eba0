import { bytesOf, byteView, overlap, type TypedArray } from '../../core/dtypes.js';
import { invalidArgument } from '../../core/errors.js';
import { PooledBuffer } from '../buffer.js';
import type { CommandList } from '../command-list.js';
import type { ReadyKernel } from '../kernel-cache.js';
import type { Allocator } from '../scratch.js';

type Args = Readonly<Record<string, unknown>>;

/** Host memory that a job copies to the device. */
interface HostCopy {
  readonly bytes: Uint8Array;
  readonly buffer: PooledBuffer<'u8'>;
  /** The argument through which it is written, if it is. */
  writer?: string;
}

const coincide = (a: Uint8Array, b: Uint8Array): boolean =>
  a.buffer === b.buffer && a.byteOffset === b.byteOffset && a.length === b.length;

/** The host arrays among the arguments of a job's launches. Those that cover the same bytes share one copy. */
export class HostCopies {
  private readonly scratch: Allocator;
  private readonly copies: HostCopy[] = [];

  constructor(scratch: Allocator) {
    this.scratch = scratch;
  }

  get written(): HostCopy[] {
    return this.copies.filter(({ writer }) => writer !== undefined);
  }

  /** The arguments, with a buffer in place of each host array. */
  resident({ kernel, signature }: ReadyKernel, args: Args): Args {
    const resident = { ...args };
    const earlier = new Set(this.written);
    for (const { name, dtype, access } of signature.buffers) {
      if (args[name] instanceof PooledBuffer) continue;
      const array = args[name] as TypedArray;
      const bytes = byteView(array);
      let copy = this.copies.find((known) => coincide(known.bytes, bytes));
      if (!copy) {
        copy = { bytes, buffer: this.scratch.allocate(dtype, array.length).view('u8', 0, bytes.length) };
        this.copies.push(copy);
      }
      resident[name] = copy.buffer.view(dtype, 0, bytes.length / bytesOf(dtype));
      // Writing back one copy would undo the writes to the other, and a later launch would not see an earlier one's.
      const rivals = access === 'input' ? [...earlier] : this.written;
      const rival = rivals.find((other) => other !== copy && overlap(other.bytes, bytes));
      if (rival) {
        const uses =
          access === 'input'
            ? `reads "${name}" after "${rival.writer}" is written`
            : `writes both "${rival.writer}" and "${name}"`;
        throw invalidArgument(
          `Kernel "${kernel.name}" ${uses}, but they overlap in part. Pass separate arrays, or one array for both.`,
        );
      }
      if (access !== 'input') copy.writer ??= name;
    }
    return resident;
  }

  upload(commands: CommandList): CommandList {
    for (const { bytes, buffer } of this.copies) commands.write(bytes, buffer);
    return commands;
  }

  download(commands: CommandList): CommandList {
    for (const { bytes, buffer } of this.written) commands.read(buffer, bytes);
    return commands;
  }
}
