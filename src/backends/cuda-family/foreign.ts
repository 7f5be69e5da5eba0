import { ADDRESS_BYTES } from '../../compiler/emit/ptx/abi.js';
import type { CompiledKernel } from '../../core/backend.js';
import type { ForeignEntry } from '../../core/backend-extensions.js';
import { invalidArgument } from '../../core/errors.js';

/** Both vendors' limit on a block's third axis is at least this. The other two may take all of its threads. */
const MAX_BLOCK_DEPTH = 64;

/** What a user's code says of one of its entries. */
export interface Signature {
  readonly parameterBytes: readonly number[];
  /** Axes that it leaves out are 1. */
  readonly requiredBlock?: readonly number[];
}

const listOf = (sizes: readonly number[]): string =>
  sizes.length > 0 ? `parameters of ${sizes.join(', ')} bytes` : 'no parameters';

/**
 * A driver reads as many parameters as the code declares, each at its declared size, from wherever the caller's
 * list happens to point. So the two have to agree before any launch.
 */
export function checkForeignEntry(
  { name }: CompiledKernel,
  { entry, threads, parameters }: ForeignEntry,
  signatures: ReadonlyMap<string, Signature>,
): void {
  const signature = signatures.get(entry);
  if (!signature) {
    const present = [...signatures.keys()].join(', ') || 'none';
    throw invalidArgument(
      `The code of kernel ${name} has no entry named ${entry}. It has ${present}. Declare a C++ kernel extern "C" to keep its name.`,
    );
  }
  const given = parameters.map((parameter) => ('buffer' in parameter ? ADDRESS_BYTES : parameter.bytes));
  const { parameterBytes, requiredBlock } = signature;
  if (given.join() !== parameterBytes.join()) {
    throw invalidArgument(
      `Entry ${entry} takes ${listOf(parameterBytes)}, but kernel ${name} declares ${listOf(given)}. Declare the entry's arguments in its order; a buffer takes ${ADDRESS_BYTES} bytes.`,
    );
  }
  const block = threads.join(' x ');
  if (requiredBlock && threads.some((size, axis) => size !== (requiredBlock[axis] ?? 1)))
    throw invalidArgument(
      `Entry ${entry} needs blocks of ${requiredBlock.join(' x ')} threads, but kernel ${name} has ${block}.`,
    );
  if (threads[2] > MAX_BLOCK_DEPTH)
    throw invalidArgument(
      `Kernel ${name} has blocks of ${block} threads, but the third axis takes at most ${MAX_BLOCK_DEPTH}.`,
    );
}
