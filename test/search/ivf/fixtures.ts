import { LanewiseError } from '../../../src/core/errors.js';
import { inout, input } from '../../../src/lang/args.js';
import { kernel } from '../../../src/lang/kernel.js';
import type { DeviceRuntime } from '../../../src/runtime/device.js';
import type {
  RowSource,
  SavedStructure,
  Structure,
  StructureReader,
} from '../../../src/search/approximate/structure.js';
import { createRandom } from '../../support/random.js';

export const UNWATCHED = { signal: undefined, report() {} };
export const SETTINGS = { seed: 1, iterations: 3, rerank: true };

/** Rows around `clumps` centres that are `spread` times further apart than a clump is wide. */
export function clumped(seed: number, rows: number, stride: number, clumps: number, spread: number) {
  const random = createRandom(seed);
  const centres = Float32Array.from({ length: clumps * stride }, () => spread * random.normal());
  const values = new Float32Array(rows * stride);
  for (let row = 0; row < rows; row++) {
    const centre = random.int(clumps) * stride;
    for (let column = 0; column < stride; column++)
      values[row * stride + column] = centres[centre + column] + random.normal();
  }
  return values;
}

export const rowOf = (values: Float32Array, row: number, stride: number) =>
  values.subarray(row * stride, (row + 1) * stride);

export function distance(a: Float32Array, b: Float32Array, measure: 'l2' | 'dot' = 'l2') {
  let sum = 0;
  for (let n = 0; n < a.length; n++) sum += measure === 'dot' ? -a[n] * b[n] : (a[n] - b[n]) ** 2;
  return sum;
}

const copyRows = kernel(
  {
    name: 'copyRows',
    threads: 64,
    args: { values: input('f32'), ids: input('i32'), into: inout('f32'), stride: 'i32' },
  },
  (g, { values, ids, into, stride }) => {
    const row = g.global.x;
    if (row >= ids.length) return;
    for (let column = 0; column < stride; column++)
      into[row * stride + column] = values[ids[row] * stride + column];
  },
);

/** Every id but each seventh, as if those had been removed. */
export function sourceOf(
  device: DeviceRuntime,
  rows: Float32Array,
  stride: number,
  measure: 'l2' | 'dot' = 'l2',
): RowSource {
  const values = device.allocate('f32', rows.length);
  device.commands().write(rows, values).post(device.queue.main);
  return {
    device,
    stride,
    dimension: stride,
    measure,
    ids: Int32Array.from({ length: rows.length / stride }, (_, id) => id).filter((id) => id % 7 !== 3),
    gather: (commands, ids, into) =>
      commands.launch(copyRows, { values, ids, into, stride }, Math.ceil(ids.length / 64)),
  };
}

export async function download({ parameters, arrays }: SavedStructure) {
  const entries = await Promise.all(
    Object.entries(arrays).map(async ([name, array]) => [name, await array.read()]),
  );
  return { parameters, arrays: Object.fromEntries(entries) as Record<string, Float32Array | Int32Array> };
}

export async function savedFrom(device: DeviceRuntime, structure: Structure) {
  const commands = device.commands();
  const saved = structure.save(commands, device);
  await commands.submit();
  return download(saved);
}

export function readerOf(
  { parameters, arrays }: Awaited<ReturnType<typeof savedFrom>>,
  idLimit: number,
): StructureReader {
  return {
    parameters,
    idLimit,
    lengthOf: (name) => arrays[name].length,
    async *pieces(name, _, length) {
      if (arrays[name].length !== length)
        throw new LanewiseError('CORRUPT_DATA', `${name} has another length.`);
      for (let first = 0; first < length; first += 1001)
        yield [arrays[name].subarray(first, first + 1001) as never, first];
    },
  };
}
