import type { Work } from '../../core/backend-extensions.js';
import { LanewiseError } from '../../core/errors.js';
import { memoryOf } from './memory.js';

/**
 * What a copy has to wait for, if anything. The driver makes the calling thread do a copy of host memory that is not
 * yet locked, or one between two places on the host.
 */
export function pinningFor(work: Work): Promise<void> | undefined {
  if (work.kind !== 'copy') return undefined;
  const [from, to] = [memoryOf(work.from), memoryOf(work.to)];
  if (from.kind !== 'pinned' || to.kind !== 'pinned') return from.pinning ?? to.pinning;
  const message = 'A copy has pinned memory on both sides. Copy between their arrays with `set` instead.';
  return Promise.reject(new LanewiseError('UNSUPPORTED', message));
}
