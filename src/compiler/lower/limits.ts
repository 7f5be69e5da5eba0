import type { Capabilities } from '../../core/capabilities.js';
import { bytesOf } from '../../core/dtypes.js';
import { LanewiseError } from '../../core/errors.js';
import { formatCount, roundUp } from '../../core/sizes.js';
import type { Instruction, Memory, Program } from '../ir/program.js';
import { bitsOf, type ElementType, isFloat, isLong, type Type, VECTOR_BYTES } from '../ir/types.js';
import { memoriesOf, walk } from '../ir/walk.js';
import { excerpt, type SourceSpan } from '../source-span.js';

function unsupported(program: Program, need: string, at?: SourceSpan): LanewiseError {
  const message = `Kernel '${program.name}' needs ${need}`;
  return new LanewiseError('UNSUPPORTED', at ? `${message}\n${excerpt(at)}` : message);
}

const NO_F64 =
  "f64, which this device lacks. It is never narrowed for you: use f32, or open the 'cpu' backend.";
const NO_ATOMICS_64 =
  "64-bit atomics, which this device lacks. Keep the atomic values in 32-bit elements, or open the 'cpu' backend.";

const isDouble = (type: Type | ElementType): boolean => isFloat(type) && bitsOf(type) === 64;

function missingFeature(instruction: Instruction, { f64, i64, atomics64 }: Capabilities): string | undefined {
  if (!f64 && [...instruction.results, ...instruction.args].some(({ type }) => isDouble(type))) return NO_F64;
  // A float atomic that survived lowering is one that the device has.
  const isLongAtomic = instruction.op === 'atomic' && isLong(instruction.memory.element);
  return isLongAtomic && !(i64 && atomics64) ? NO_ATOMICS_64 : undefined;
}

/** Refuses the types that no lowering supplies. It runs while 64-bit integers are still whole. */
export function checkFeatures(program: Program, capabilities: Capabilities): Program {
  if (capabilities.f64 && capabilities.i64 && capabilities.atomics64) return program;
  walk(program.body, (instruction) => {
    const missing = missingFeature(instruction, capabilities);
    if (missing) throw unsupported(program, missing, instruction.at);
  });
  if (!capabilities.f64 && program.buffers.some(({ element }) => isDouble(element)))
    throw unsupported(program, NO_F64);
  return program;
}

function checkSharedMemory(program: Program, { maxSharedBytes }: Capabilities): void {
  const arrays = new Map<Memory, { name: string; bytes: number; at: SourceSpan | undefined }>();
  walk(program.body, (instruction) => {
    for (const memory of memoriesOf(instruction)) {
      if (memory.space !== 'shared' || arrays.get(memory)?.at) continue;
      const bytes = roundUp(memory.length * bytesOf(memory.element), VECTOR_BYTES);
      arrays.set(memory, { name: memory.name, bytes, at: instruction.at });
    }
  });
  const largestFirst = [...arrays.values()].sort((a, b) => b.bytes - a.bytes);
  const total = largestFirst.reduce((sum, { bytes }) => sum + bytes, 0);
  if (total <= maxSharedBytes) return;
  const parts = largestFirst.map(({ name, bytes }) => `${name}: ${formatCount(bytes)}`).join(', ');
  throw unsupported(
    program,
    `${formatCount(total)} bytes of shared memory (${parts}), but this device has ` +
      `${formatCount(maxSharedBytes)}. Use smaller shared arrays.`,
    largestFirst[0].at,
  );
}

/** Refuses what is too large. It sees the lowered program, so what lowering added counts. */
export function checkLimits(program: Program, capabilities: Capabilities): void {
  if (program.threads > capabilities.maxThreads) {
    throw unsupported(
      program,
      `${formatCount(program.threads)} threads in a group, but this device allows ` +
        `${formatCount(capabilities.maxThreads)}. Lower its \`threads\`.`,
    );
  }
  checkSharedMemory(program, capabilities);
}
