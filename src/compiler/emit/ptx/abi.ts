import { LanewiseError } from '../../../core/errors.js';
import { formatCount } from '../../../core/sizes.js';
import type { Program } from '../../ir/program.js';

/*
 * How a PTX or HIP kernel is launched. Its code is UTF-8 text, with no NUL at the end. It has one entry, which
 * runs in one-dimensional blocks of exactly `threads`, with `scratchBytes` of dynamic shared memory.
 */

export const ENTRY_NAME = 'lanewise_main';
/** The entry's only parameter: an array of bytes laid out as `argumentLayout` says. */
export const ARGUMENTS_NAME = 'args';
/** The dynamic array in which all shared arrays lie. */
export const SHARED_NAME = 'scratch';
export const ADDRESS_BYTES = 8;
/** The most that every driver and architecture passes to a kernel. */
export const MAX_ARGUMENT_BYTES = 4096;
/** A launch with more dynamic shared memory than this needs the function's limit raised first. */
export const DEFAULT_SHARED_BYTES = 48 * 1024;

/** A launch's arguments are the scalar block, then the device address of each buffer. */
export interface ArgumentLayout {
  readonly addressOffset: number;
  readonly bytes: number;
}

export function argumentLayout(bufferCount: number, paramBytes: number): ArgumentLayout {
  return { addressOffset: paramBytes, bytes: paramBytes + bufferCount * ADDRESS_BYTES };
}

/** Refuses a kernel whose arguments or local arrays are larger than a platform allows. */
export function checkSizes(
  program: Program,
  localBytes: number,
  platform: { readonly name: string; readonly maxLocalBytes: number },
): void {
  const check = (what: string, bytes: number, limit: number): void => {
    if (bytes <= limit) return;
    throw new LanewiseError(
      'UNSUPPORTED',
      `Kernel '${program.name}' needs ${formatCount(bytes)} bytes of ${what}, but ${platform.name} allows ` +
        `${formatCount(limit)}. Move some of them into a buffer.`,
    );
  };
  check('arguments', argumentLayout(program.buffers.length, program.paramBytes).bytes, MAX_ARGUMENT_BYTES);
  check('local arrays', localBytes, platform.maxLocalBytes);
}
