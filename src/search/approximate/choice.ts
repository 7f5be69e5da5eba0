import type { Capabilities } from '../../core/capabilities.js';
import { type ApproximateName, algorithmNamed } from './algorithms.js';
import { type BuildSettings, largestBufferWithin } from './structure.js';

/** Below either of these, an exact search takes a few milliseconds at most, and a build would not repay itself. */
const MIN_ROWS = { tasks: 200_000, lanes: 1_000_000 };
const MIN_VALUES = { tasks: 2 ** 24, lanes: 2 ** 27 };
/** Past this, a graph's scattered reads of whole rows lose to lists that are read in order. */
const MAX_GRAPH_DIMENSION = 512;

export interface Circumstances {
  readonly rows: number;
  /** Where the rows are a shard, those of the whole index. */
  readonly rowsInAll?: number;
  readonly dimension: number;
  readonly settings: BuildSettings;
  /** Pool bytes beside those of the rows. */
  readonly room: number;
  readonly device: Pick<Capabilities, 'schedule' | 'maxAllocationBytes'>;
}

export function buildFits(
  name: ApproximateName,
  { rows, dimension, settings, room, device }: Circumstances,
): boolean {
  const { building, largestBuffer } = algorithmNamed(name).footprint(rows, dimension, settings);
  return building <= room && largestBuffer <= largestBufferWithin(device.maxAllocationBytes);
}

export const isWorthApproximating = (
  rows: number,
  dimension: number,
  schedule: Capabilities['schedule'],
): boolean => rows >= MIN_ROWS[schedule] && rows * dimension >= MIN_VALUES[schedule];

/** What `auto` means: the fastest algorithm that there is memory to build. */
export function chooseAlgorithm(circumstances: Circumstances): ApproximateName | 'flat' {
  const { rows, rowsInAll = rows, dimension, device } = circumstances;
  if (!isWorthApproximating(rowsInAll, dimension, device.schedule)) return 'flat';
  const suitsGraph = device.schedule === 'lanes' && dimension <= MAX_GRAPH_DIMENSION;
  const preferred: ApproximateName[] = [...(suitsGraph ? ['cagra' as const] : []), 'ivf-flat', 'ivf-pq'];
  return preferred.find((name) => buildFits(name, circumstances)) ?? 'flat';
}
