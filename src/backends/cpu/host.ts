import os from 'node:os';
import type { DeviceInfo } from '../../core/backend.js';
import { invalidArgument } from '../../core/errors.js';
import { maxAllocationBytes } from './heap.js';

/** Each thread takes scratch from every bank, so their number has to end somewhere. */
const MAX_THREADS = 256;
const VENDORS = ['Intel', 'AMD', 'Apple', 'Qualcomm', 'Ampere', 'NVIDIA', 'IBM'];

export function threadCount(): number {
  const setting = process.env.LANEWISE_CPU_THREADS;
  if (!setting) return Math.min(os.availableParallelism(), MAX_THREADS);
  const threads = Number(setting);
  if (Number.isInteger(threads) && threads >= 1 && threads <= MAX_THREADS) return threads;
  throw invalidArgument(
    `LANEWISE_CPU_THREADS must be a whole number from 1 to ${MAX_THREADS}, but it is "${setting}".`,
  );
}

let model: string | undefined;

export function describeHost(): DeviceInfo {
  // os.cpus() reads a file for each core, which is slow on a large machine.
  model ??=
    os
      .cpus()[0]
      ?.model.trim()
      .replace(/^unknown$/, '') || `${os.arch()} CPU`;
  const name = model;
  // Without a container's limit this is 0, undefined or a huge number, depending on the system.
  const memoryBytes = Math.min(os.totalmem(), process.constrainedMemory() || Infinity);
  return {
    name,
    backend: 'cpu',
    index: 0,
    vendor: VENDORS.find((vendor) => name.includes(vendor)) ?? (os.arch() === 'arm64' ? 'Arm' : 'unknown'),
    memoryBytes,
    freeMemoryBytes: Math.min(memoryBytes, process.availableMemory()),
    // However many threads take their scratch from the same bank.
    maxBufferBytes: maxAllocationBytes(MAX_THREADS),
    unifiedMemory: true,
    software: false,
    f16: false,
    f64: true,
    computeCapability: 'Wasm SIMD128',
    driver: `V8 ${process.versions.v8}`,
  };
}
