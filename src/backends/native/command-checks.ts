import type { Allocation, Command, CompiledKernel, LaunchCommand, Region } from '../../core/backend.js';
import type { ForeignEntry } from '../../core/backend-extensions.js';
import type { Capabilities } from '../../core/capabilities.js';
import { invalidArgument, LanewiseError } from '../../core/errors.js';
import { requireInside } from './host-views.js';
import { extentOf } from './queue.js';

/* Drivers check little themselves, and a stale handle or a stray range could crash the process. */

/** The allocations that commands may name. */
export type LiveMemory = ReadonlyMap<Allocation, { readonly pinned: boolean }>;

export function freedMemory(): LanewiseError {
  return new LanewiseError(
    'USE_AFTER_CLOSE',
    'A command names memory that has been freed, or that belongs to another device.',
  );
}

export function freedGraph(): LanewiseError {
  return new LanewiseError('USE_AFTER_CLOSE', 'The graph has been freed, or belongs to another device.');
}

export function closedStream(): LanewiseError {
  return new LanewiseError('USE_AFTER_CLOSE', 'The stream is closed, or belongs to another device.');
}

export function checkTransfer(command: Exclude<Command, LaunchCommand>, live: LiveMemory): void {
  const bytes = extentOf(command);
  for (const side of command.kind === 'zero' ? [command.to] : [command.from, command.to]) {
    if ('allocation' in side) checkRegion(side, command.kind, live);
    const size = 'allocation' in side ? side.bytes : side.length;
    if (size !== bytes)
      throw invalidArgument(`A ${command.kind} has ${bytes} bytes on one side and ${size} on the other.`);
  }
}

export function checkLaunch(command: LaunchCommand, live: LiveMemory, capabilities: Capabilities): void {
  const { kernel, buffers, params, groups } = command;
  const { name, bindings, paramBytes, foreign } = kernel.compiled;
  const { maxGroups, maxThreads } = capabilities;
  if (buffers.length !== bindings.length || params.length !== paramBytes)
    throw invalidArgument(
      `Kernel ${name} takes ${bindings.length} buffers and ${paramBytes} bytes of scalars.`,
    );
  for (let axis = 0; axis < maxGroups.length; axis++) {
    if (!(groups[axis] >= 1 && groups[axis] <= maxGroups[axis]))
      throw invalidArgument(
        `A launch takes up to ${maxGroups.join(' x ')} groups, not ${groups.join(' x ')}.`,
      );
  }
  for (const region of buffers) checkRegion(region, 'launch', live);
  if (foreign) checkForeign(kernel.compiled, foreign, maxThreads);
}

function checkForeign(
  compiled: CompiledKernel,
  { threads, parameters }: ForeignEntry,
  maxThreads: number,
): void {
  const { name, bindings, paramBytes } = compiled;
  const [x, y, z] = threads;
  if (!threads.every((count) => Number.isInteger(count) && count >= 1) || x * y * z > maxThreads) {
    throw invalidArgument(
      `Kernel ${name} has groups of ${threads.join(' x ')} threads, but the device takes 1 to ${maxThreads} in all.`,
    );
  }
  const stray = parameters.findIndex((parameter) =>
    'buffer' in parameter
      ? bindings[parameter.buffer] === undefined
      : !(parameter.offset >= 0 && parameter.bytes > 0 && parameter.offset + parameter.bytes <= paramBytes),
  );
  if (stray >= 0) {
    throw invalidArgument(
      `Parameter ${stray} of kernel ${name} lies outside its ${bindings.length} buffers and ${paramBytes} bytes of scalars.`,
    );
  }
}

function checkRegion({ allocation, offset, bytes }: Region, use: Command['kind'], live: LiveMemory): void {
  const memory = live.get(allocation);
  if (!memory) throw freedMemory();
  if (memory.pinned && use !== 'copy')
    throw invalidArgument(`A ${use} names pinned memory. Copy it to or from a buffer instead.`);
  requireInside(offset, bytes, allocation.bytes);
}
