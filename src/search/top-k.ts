import * as z from 'zod/mini';
import { invalidArgument } from '../core/errors.js';
import {
  type LongOperationOptions,
  longOperationFields,
  parseOptions,
  wholeNumber,
} from '../core/options.js';
import { MIB } from '../core/sizes.js';
import type { DeviceRuntime } from '../runtime/device.js';
import { deviceOrShared } from '../runtime/shared-device.js';
import type { DistanceMatrix } from './distances.js';
import { emptyHits, type SearchResult } from './hits.js';
import { matrixScan } from './kernels/select.js';
import { crewFor } from './kernels/specialise.js';
import { inTurnOn } from './one-shot.js';
import { type DeviceOption, deviceField, kField, progressCounter } from './options.js';
import { rank, type Scanner, type Segment } from './ranking.js';
import { Rows, type Vectors } from './rows.js';

const MAX_SEGMENT_BYTES = 16 * MIB;
/** Reading a given distance takes about as long as this many multiply-adds. */
const READ_COST = 64;

export interface TopKOptions extends DeviceOption, LongOperationOptions {
  /** The length of each row of a flat array. Without it, a flat array is one row. */
  columns?: number;
}

const topKOptions = z.strictObject({
  device: deviceField,
  columns: z.optional(wholeNumber(1)),
  ...longOperationFields,
});
const matrixShape = z.object({ rows: wholeNumber(0), columns: wholeNumber(0) });
const kArgument = z.object({ k: kField });

function matrixScanner(device: DeviceRuntime, matrix: Rows, segments: readonly Segment[]): Scanner {
  const kernel = matrixScan(crewFor(device.capabilities, 1).threads);
  return {
    pairCost: READ_COST,
    queryBytes: 4 * segments[0].rows,
    looseness: 1,
    begin(commands, scratch, which) {
      const onDevice = scratch.allocate('f32', which.length * segments[0].rows);
      const lines = which.map((line) => matrix.piece(line, 1));
      return (segment) => {
        const { firstId, rows } = segments[segment];
        const values = new Float32Array(which.length * rows);
        for (const [n, line] of lines.entries()) values.set(line.subarray(firstId, firstId + rows), n * rows);
        commands.write(values, onDevice);
        return (args, blocks) =>
          commands.launch(kernel, { ...args, matrix: onDevice }, [which.length, blocks]);
      };
    },
  };
}

function isMatrix(input: unknown): input is DistanceMatrix {
  return typeof input === 'object' && input !== null && 'columns' in input;
}

/** The k smallest values in each row, with their columns as `ids`. */
export async function topK(
  distances: DistanceMatrix | Vectors,
  k: number,
  options?: TopKOptions,
): Promise<SearchResult> {
  const { signal, onProgress, ...parsed } = parseOptions(topKOptions, options, 'topK');
  parseOptions(kArgument, { k }, 'topK');
  const given = isMatrix(distances) ? distances : undefined;
  if (given) parseOptions(matrixShape, given, 'topK');
  const dimension = given ? given.columns || undefined : parsed.columns;
  const matrix = new Rows(given?.values ?? (distances as Vectors), {
    dimension,
    noun: 'row',
    expectation: 'rows have',
    allowInfinity: true,
  });
  if (given && given.values.length !== given.rows * given.columns) {
    throw invalidArgument(
      `topK: a matrix of ${given.rows} x ${given.columns} cannot have ${given.values.length} values.`,
    );
  }
  const device = await deviceOrShared(parsed.device);
  const hits = emptyHits(given?.rows ?? matrix.count, k);
  if (matrix.count * matrix.dimension === 0) return hits;
  await matrix.check(signal);

  await inTurnOn(
    device,
    () => {
      const step = Math.max(1, Math.floor(Math.min(MAX_SEGMENT_BYTES, device.pool.room / 4) / 4));
      const segments: Segment[] = [];
      for (let firstId = 0; firstId < matrix.dimension; firstId += step)
        segments.push({ firstId, rows: Math.min(step, matrix.dimension - firstId) });
      const onPairs = progressCounter(matrix.count * matrix.dimension, onProgress);
      return rank({ device, segments, k, hits, signal, onPairs }, [matrixScanner(device, matrix, segments)]);
    },
    signal,
  );
  return hits;
}
