import type { PooledBuffer } from '../../runtime/buffer.js';
import type { CommandList } from '../../runtime/command-list.js';
import { withScratch } from '../../runtime/scratch.js';
import type { Store } from '../store.js';
import { MAX_FRAMED_VALUE, type RowSource, type Space } from './structure.js';

const FRAME_SAMPLES = 101;
export const MAX_F32 = 3.4028234663852886e38;
const MAX_UNIT_EXPONENT = 120;
/** A shift stays well within f32, however tightly the rows crowd around their centre. */
const MAX_SHIFT = 2 ** 60;

/** Takes a stored value `v` to `v * unit - shift[column]`, where the origin and the scale of the data no longer matter. */
export interface Frame {
  /** A power of two. */
  readonly unit: number;
  readonly shift: Float32Array;
}

export const spaceOf = ({ device, layout, metric }: Store, dimension: number): Space => ({
  device,
  dimension,
  stride: layout.stride,
  measure: metric === 'dot' ? 'dot' : 'l2',
});

/** The power of two that brings a magnitude to about 1. */
export function inverseScale(magnitude: number): number {
  if (magnitude === 0) return 1;
  return 2 ** Math.max(-MAX_UNIT_EXPONENT, Math.min(MAX_UNIT_EXPONENT, -Math.round(Math.log2(magnitude))));
}

function recordGather(
  store: Store,
  commands: CommandList,
  args: {
    ids: PooledBuffer<'i32'>;
    into: PooledBuffer<'f32'>;
    shift: PooledBuffer<'f32'>;
    factor: number;
    bound: number;
  },
): void {
  for (const shard of store.sealedShards) {
    const { firstId, rows } = shard;
    commands.launch(
      store.kernels.gatherRows(),
      { ...args, ...store.valuesOf(shard), queries: args.shift, unit: 1, firstId, rows },
      store.groupsFor(args.ids.length),
    );
  }
}

/** Sealed rows as they are stored, `stride` apart. */
export function fetchRows(
  store: Store,
  which: Int32Array,
  signal: AbortSignal | undefined,
): Promise<Float32Array> {
  const { device, layout } = store;
  return withScratch(device, async (scratch) => {
    const values = new Float32Array(which.length * layout.stride);
    const ids = scratch.allocate('i32', which.length);
    const [into, shift] = [scratch.allocate('f32', values.length), scratch.allocate('f32', layout.stride)];
    const commands = device.commands().write(which, ids).zero(shift);
    recordGather(store, commands, { ids, into, shift, factor: 1, bound: MAX_F32 });
    await commands.read(into, values).submit({ signal });
    return values;
  });
}

/** `count` of the ids, evenly spread. */
export const spread = (ids: Int32Array, count: number): Int32Array =>
  Int32Array.from(
    { length: Math.min(count, ids.length) },
    (_, n) => ids[Math.floor(((n + 0.5) * ids.length) / Math.min(count, ids.length))],
  );

const median = (values: Float64Array): number => values.sort()[values.length >> 1];

/** From medians of a few rows, which no outlier can drag away. */
export async function findFrame(
  store: Store,
  ids: Int32Array,
  signal: AbortSignal | undefined,
): Promise<Frame> {
  const { stride } = store.layout;
  const sample = await fetchRows(store, spread(ids, FRAME_SAMPLES), signal);
  const length = sample.length / stride;
  const centre = Array.from({ length: stride }, (_, column) =>
    store.metric === 'dot'
      ? 0
      : median(Float64Array.from({ length }, (_, row) => sample[row * stride + column])),
  );
  const deviations = Float64Array.from({ length }, (_, row) => {
    const squares = centre.reduce(
      (sum, middle, column) => sum + (sample[row * stride + column] - middle) ** 2,
      0,
    );
    return Math.sqrt(squares / stride);
  }).filter((deviation) => deviation > 0);
  const furthest = centre.reduce((most, middle) => Math.max(most, Math.abs(middle)), 0);
  const typical = deviations.length > 0 ? median(deviations) : store.largest;
  const unit = inverseScale(Math.max(typical, furthest / MAX_SHIFT));
  return { unit, shift: Float32Array.from(centre, (middle) => middle * unit) };
}

/** Sealed rows of a store, in the frame whose shift is on the device. */
export function rowSource(
  store: Store,
  dimension: number,
  ids: Int32Array,
  factor: number,
  shift: PooledBuffer<'f32'>,
): RowSource {
  return {
    ...spaceOf(store, dimension),
    ids,
    gather: (commands, which, into) =>
      recordGather(store, commands, { ids: which, into, shift, factor, bound: MAX_FRAMED_VALUE }),
  };
}
