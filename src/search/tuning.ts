import { LanewiseError } from '../core/errors.js';
import type { DeviceRuntime } from '../runtime/device.js';
import { emptyHits } from './hits.js';
import { type TileShape, tileShapesFor } from './kernels/tile-shapes.js';
import { rank, type Scanner } from './ranking.js';
import type { Store } from './store.js';

const MAX_TIMED_QUERIES = 1024;
/** Multiply-adds for each compute unit in one timed run. */
const TIMED_WORK_PER_UNIT = 2 ** 31;
const TIMED_RUNS = 3;
/** Up to this length a tile's time goes to its bound, and past it to its products. */
const SHORT_ROW = 256;

/** A store whose codes are up to date, and a batch to time on it. */
export interface Trial {
  readonly store: Store;
  /** Those of the first shard that the scanners read. */
  readonly rows: number;
  readonly queries: number;
  readonly signal: AbortSignal | undefined;
  scannerWith(shape: TileShape): Scanner;
}

const choices = new WeakMap<DeviceRuntime, Map<string, TileShape>>();

/** The best time of a first pass over the first rows, with limits that no row beats. */
async function time({ store, rows, queries, signal, scannerWith }: Trial, shape: TileShape): Promise<number> {
  const { device, layout } = store;
  const hits = emptyHits(Math.min(queries, MAX_TIMED_QUERIES), 1);
  hits.distances.fill(-Infinity);
  const affordable =
    (device.capabilities.computeUnits * TIMED_WORK_PER_UNIT) / (hits.ids.length * layout.stride);
  const segments = [{ firstId: 0, rows: Math.min(rows, Math.ceil(affordable)) }];
  const times: number[] = [];
  // One more run than is timed, as the first also compiles.
  for (let run = 0; run <= TIMED_RUNS; run++) {
    const start = performance.now();
    await rank({ device, segments, k: 1, hits, signal }, [scannerWith(shape)]);
    times.push(performance.now() - start);
  }
  return Math.min(...times.slice(1));
}

/** A shape that the driver refuses, for want of registers say, is simply not the fastest. */
function refused(error: unknown): number {
  if (error instanceof LanewiseError && (error.code === 'UNSUPPORTED' || error.code === 'COMPILE_ERROR'))
    return Infinity;
  throw error;
}

/** The fastest tile on the store's device: from memory, from the cache folder, or else by timing them all. */
export async function tunedShape(trial: Trial): Promise<TileShape> {
  const { device, layout } = trial.store;
  const topic = layout.stride <= SHORT_ROW ? 'tile-short-rows' : 'tile-long-rows';
  const chosen = choices.get(device) ?? new Map<string, TileShape>();
  choices.set(device, chosen);
  const known = chosen.get(topic);
  if (known) return known;

  const shapes = tileShapesFor(device.capabilities);
  const { DeviceNote } = await import('../runtime/device-notes.js');
  const note = new DeviceNote<TileShape>(topic, device.info, device.capabilities);
  const noted = JSON.stringify(await note.read());
  let shape =
    shapes.length === 1 ? shapes[0] : shapes.find((candidate) => JSON.stringify(candidate) === noted);
  if (!shape) {
    const times: number[] = [];
    for (const candidate of shapes) times.push(await time(trial, candidate).catch(refused));
    shape = shapes[times.indexOf(Math.min(...times))];
    await note.write(shape);
  }
  chosen.set(topic, shape);
  return shape;
}
