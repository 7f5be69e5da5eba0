import type { Region } from '../../core/backend.js';
import type { HostAllocation, HostView } from '../../core/backend-extensions.js';
import type { Lease } from '../buffer.js';

interface Window {
  readonly lease: Lease;
  /** Where the block starts in the view's buffer. */
  readonly byteOffset: number;
}

/** Arrays that are windows on a driver's memory. The device copies to and from them itself. */
const windows = new WeakMap<ArrayBufferLike, Window>();

export function openWindow(lease: Lease): HostView {
  const { allocation, offset, bytes } = lease.block.region;
  const view = (allocation as HostAllocation).view(offset, bytes);
  windows.set(view.bytes.buffer, { lease, byteOffset: view.bytes.byteOffset });
  return view;
}

/** The live block of this device's that an array lies in, and the part of it that the array covers. */
export function behindWindow(array: Uint8Array, owner: Lease['owner']): [Lease, Region] | undefined {
  const window = windows.get(array.buffer);
  if (window?.lease.owner !== owner || !window.lease.release) return undefined;
  const { allocation, offset, bytes } = window.lease.block.region;
  const skip = array.byteOffset - window.byteOffset;
  if (skip < 0 || skip + array.length > bytes) return undefined;
  return [window.lease, { allocation, offset: offset + skip, bytes: array.length }];
}
