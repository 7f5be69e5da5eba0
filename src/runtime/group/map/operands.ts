import type { BufferSlot, Signature } from '../../../compiler/frontend/signature.js';
import { byteView, HOST_ARRAYS, overlap, type TypedArray } from '../../../core/dtypes.js';
import { invalidArgument } from '../../../core/errors.js';
import { show } from '../../../core/options.js';
import { formatCount, MAX_LENGTH } from '../../../core/sizes.js';
import type { Kernel } from '../../../lang/kernel.js';
import { isHostArray } from '../../buffer.js';
import type { Use } from './footprint.js';

/** A host array, with every argument that it is passed as. */
export interface Operand {
  readonly array: TypedArray;
  readonly slots: BufferSlot[];
  readonly uses: Set<Use>;
  isWritten: boolean;
}

const coincide = (a: TypedArray, b: TypedArray): boolean =>
  overlap(a, b) && a.byteOffset === b.byteOffset && a.byteLength === b.byteLength && a.length === b.length;

/** Checks the buffer arguments. `uses` are by binding. */
export function operandsOf(
  kernel: Kernel,
  { buffers }: Signature,
  args: Readonly<Record<string, unknown>>,
  uses: readonly Set<Use>[],
): Operand[] {
  const operands: Operand[] = [];
  for (const slot of buffers) {
    const { name, dtype, memory } = slot;
    const array = args[name];
    const label = `Kernel "${kernel.name}": "${name}"`;
    if (!isHostArray(array, dtype)) {
      throw invalidArgument(
        `${label} must be a ${HOST_ARRAYS[dtype].name}, as map splits host arrays, but it is ${show(array)}.`,
      );
    }
    if (byteView(array).length > MAX_LENGTH * array.BYTES_PER_ELEMENT)
      throw invalidArgument(`${label} has more than ${formatCount(MAX_LENGTH)} elements.`);
    const known = operands.find((other) => coincide(other.array, array));
    const operand = known ?? { array, slots: [], uses: new Set<Use>(), isWritten: false };
    if (!known) operands.push(operand);
    operand.slots.push(slot);
    for (const use of uses[memory.binding]) {
      operand.uses.add(use);
      operand.isWritten ||= use !== 'read';
    }
  }
  const written = operands.filter(({ isWritten }) => isWritten);
  for (const { array, slots } of written) {
    const rival = written.find((other) => other.array !== array && overlap(other.array, array));
    if (!rival) continue;
    throw invalidArgument(
      `Kernel "${kernel.name}" writes both "${slots[0].name}" and "${rival.slots[0].name}", but they overlap in part. Pass separate arrays, or one array for both.`,
    );
  }
  return operands;
}
