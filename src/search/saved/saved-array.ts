import { setImmediate } from 'node:timers/promises';
import { bytesOf, byteView, type DType, HOST_ARRAYS, type HostArrays } from '../../core/dtypes.js';
import { throwIfCancelled } from '../../core/errors.js';
import { formatCount, MIB } from '../../core/sizes.js';
import type { PooledBuffer } from '../../runtime/buffer.js';
import type { DeviceRuntime } from '../../runtime/device.js';
import { damaged } from '../ivf/restore.js';
import { largestMagnitudeBits } from '../rows.js';

/** Part of the file format, where each block has a checksum. */
export const BLOCK_BYTES = MIB;

/** An array on its way to or from a file, or between devices. Only a block of it is on the host at a time. */
export interface SavedArray {
  readonly dtype: DType;
  readonly length: number;
  /** `BLOCK_BYTES` from a multiple of that, or what is left. They start at an address that suits any dtype. */
  block(start: number): Promise<Uint8Array>;
}

export type SavedArrays = Readonly<Record<string, SavedArray>>;

/** Buffers that make up one array, end to end. */
export type Segments = readonly PooledBuffer[];

export const byteLengthOf = ({ dtype, length }: Omit<SavedArray, 'block'>): number => length * bytesOf(dtype);

export const totalBytes = (arrays: SavedArrays): number =>
  Object.values(arrays).reduce((sum, array) => sum + byteLengthOf(array), 0);

export const elementsOf = <D extends DType>(block: Uint8Array, dtype: D): HostArrays[D] =>
  new HOST_ARRAYS[dtype](block.buffer, block.byteOffset, block.length / bytesOf(dtype));

/** Each block with its first byte's place. The event loop gets a turn between two. */
export async function* blocksOf(
  array: SavedArray,
  signal: AbortSignal | undefined,
): AsyncGenerator<[block: Uint8Array, start: number]> {
  for (let start = 0; start < byteLengthOf(array); start += BLOCK_BYTES) {
    if (start > 0) await setImmediate();
    throwIfCancelled(signal);
    yield [await array.block(start), start];
  }
}

/** The bytes of the segments that a block stands for, each beside its part of the block. */
function* overlaps(
  segments: Segments,
  block: Uint8Array,
  start: number,
): Generator<[PooledBuffer<'u8'>, Uint8Array]> {
  let at = 0;
  for (const segment of segments) {
    const [from, to] = [Math.max(at, start), Math.min(at + segment.byteLength, start + block.length)];
    if (from < to) yield [segment.view('u8', from - at, to - from), block.subarray(from - start, to - start)];
    at += segment.byteLength;
  }
}

export function onDevice(device: DeviceRuntime, dtype: DType, segments: Segments): SavedArray {
  const bytes = segments.reduce((sum, { byteLength }) => sum + byteLength, 0);
  return {
    dtype,
    length: bytes / bytesOf(dtype),
    async block(start) {
      const block = new Uint8Array(Math.min(BLOCK_BYTES, bytes - start));
      const commands = device.commands();
      for (const [from, to] of overlaps(segments, block, start)) commands.read(from, to);
      await commands.submit();
      return block;
    },
  };
}

export function onHost<D extends DType>(dtype: D, values: HostArrays[D]): SavedArray {
  return {
    dtype,
    length: values.length,
    block: async (start) => byteView(values).slice(start, start + BLOCK_BYTES),
  };
}

export async function copyToDevice(
  array: SavedArray,
  device: DeviceRuntime,
  segments: Segments,
  signal: AbortSignal | undefined,
): Promise<void> {
  for await (const [block, start] of blocksOf(array, signal)) {
    const commands = device.commands();
    for (const [to, from] of overlaps(segments, block, start)) commands.write(from, to);
    await commands.submit();
  }
}

export async function copyToHost<D extends DType>(
  array: SavedArray,
  dtype: D,
  signal: AbortSignal | undefined,
): Promise<HostArrays[D]> {
  const bytes = new Uint8Array(byteLengthOf(array));
  for await (const [block, start] of blocksOf(array, signal)) bytes.set(block, start);
  return elementsOf(bytes, dtype);
}

export function arrayNamed(arrays: SavedArrays, name: string): SavedArray {
  if (!Object.hasOwn(arrays, name)) throw damaged(`it has no array ${name}`);
  return arrays[name];
}

export function arrayShaped(arrays: SavedArrays, name: string, dtype: DType, length: number): SavedArray {
  const array = arrayNamed(arrays, name);
  if (array.dtype === dtype && array.length === length) return array;
  throw damaged(
    `${name} has ${formatCount(array.length)} of ${array.dtype}, where ${formatCount(length)} of ${dtype} belong`,
  );
}

/** An array of f32 that refuses, among its first `count` values, NaN and any magnitude above `limit`. */
export function bounded(array: SavedArray, name: string, limit: number, count = array.length): SavedArray {
  const [limitBits] = new Int32Array(Float32Array.of(limit).buffer);
  return {
    ...array,
    async block(start) {
      const block = await array.block(start);
      const bits = elementsOf(block, 'i32').subarray(0, Math.max(0, count - start / bytesOf('f32')));
      if (largestMagnitudeBits(bits) > limitBits) throw damaged(`${name} has a value that is out of range`);
      return block;
    },
  };
}
