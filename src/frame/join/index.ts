import { LanewiseError } from '../../core/errors.js';
import { formatBytes, formatCount, MAX_LENGTH } from '../../core/sizes.js';
import { compact } from '../../primitives/compact.js';
import { gather } from '../../primitives/gather.js';
import type { Recording } from '../../primitives/recording.js';
import type { PooledBuffer } from '../../runtime/buffer.js';
import type { DeviceTable } from '../column.js';
import type { Run } from '../operator.js';
import { widthOf } from './keys.js';
import { flagBuiltRows } from './marks.js';
import { type Flagged, type Matching, matchKeys } from './matching.js';
import { type Pairs, pairRepeated } from './repeats.js';
import { appended, everyRow, noRows } from './row-lists.js';

export type JoinKind = 'inner' | 'left' | 'semi' | 'anti';

export interface JoinedRows {
  readonly rows: number;
  readonly left: PooledBuffer<'i32'>;
  /** -1 where a left join found no match. Absent for semi and anti joins. */
  readonly right?: PooledBuffer<'i32'>;
}

/** A result that has been counted: its pairs, then the left rows that stand alone. */
interface Outcome {
  readonly pairs?: Pairs;
  readonly alone?: PooledBuffer<'i32'>;
}

const MOST_BUILT_ROWS = 2 ** 30 - 1;
const ROW_NUMBER_BYTES = 4;

const tooLarge = (message: string): LanewiseError => new LanewiseError('OUT_OF_MEMORY', message);

function requireIndexable(left: DeviceTable, right: DeviceTable): void {
  const mostRows = Math.floor(MAX_LENGTH / widthOf(left));
  const mostBuilt = Math.min(mostRows, MOST_BUILT_ROWS);
  if (Math.max(left.rows, right.rows) <= mostRows && Math.min(left.rows, right.rows) <= mostBuilt) return;
  throw tooLarge(
    `With these keys a join takes at most ${formatCount(mostRows)} by ${formatCount(mostBuilt)} rows, ` +
      `not ${formatCount(left.rows)} by ${formatCount(right.rows)}. Filter the tables first.`,
  );
}

function requireRoom(rows: bigint, bytesPerRow: number, room: number): void {
  const bytes = Number(rows) * bytesPerRow;
  if (rows <= MAX_LENGTH && bytes <= room) return;
  const lack =
    rows > MAX_LENGTH
      ? `but a table holds at most ${formatCount(MAX_LENGTH)}. Filter`
      : `which need ${formatBytes(bytes)}, but the pool has ${formatBytes(room)} left. Raise poolBytes, filter`;
  throw tooLarge(`The join gives ${formatCount(rows)} rows, ${lack} the tables first, or join on more keys.`);
}

/** The rows whose flags are set. Call the result after the next flush. */
function listFlagged(recording: Recording, flags: PooledBuffer<'bool'>): () => PooledBuffer<'i32'> {
  const { rows, count } = compact(recording, flags);
  const counted = new Int32Array(1);
  recording.commands.read(count, counted);
  return () => rows.slice(0, counted[0]);
}

/** A semi or anti join. */
async function selectRows(run: Run, left: DeviceTable, right: DeviceTable, kept: Flagged): Promise<Outcome> {
  const flags =
    left.rows < right.rows
      ? flagBuiltRows(run, matchKeys(run, left, right, kept), kept)
      : matchKeys(run, right, left, kept).flags;
  const listed = listFlagged(run, flags);
  await run.flush();
  return { alone: listed() };
}

function pairDistinct(recording: Recording, { matches }: Matching, listed: PooledBuffer<'i32'>): Pairs {
  const write = (): PooledBuffer<'i32'>[] => {
    if (listed.length === matches.length) return [listed, matches];
    const partners = recording.scratch.allocate('i32', listed.length);
    gather(recording, matches, listed, partners);
    return [listed, partners];
  };
  return { count: BigInt(listed.length), write };
}

/** An inner join, or with `keepsLeft` a left join. */
async function pairRows(
  run: Run,
  left: DeviceTable,
  right: DeviceTable,
  keepsLeft: boolean,
): Promise<Outcome> {
  const buildsLeft = left.rows < right.rows;
  const matching = buildsLeft
    ? matchKeys(run, left, right, 'matched')
    : matchKeys(run, right, left, 'matched');
  const probing =
    keepsLeft && !buildsLeft ? () => everyRow(run, left.rows) : listFlagged(run, matching.flags);
  const unmatched =
    keepsLeft && buildsLeft ? listFlagged(run, flagBuiltRows(run, matching, 'unmatched')) : undefined;
  const repeats = new Int32Array(1);
  run.commands.read(matching.repeats, repeats);
  await run.flush();

  const [listed, alone] = [probing(), unmatched?.()];
  if (listed.length === 0) return { alone };
  const { count, write } = repeats[0]
    ? await pairRepeated(run, matching, listed)
    : pairDistinct(run, matching, listed);
  return { alone, pairs: { count, write: buildsLeft ? () => write().reverse() : write } };
}

async function countRows(run: Run, left: DeviceTable, right: DeviceTable, how: JoinKind): Promise<Outcome> {
  if (left.rows === 0) return {};
  if (right.rows === 0) return how === 'left' || how === 'anti' ? { alone: everyRow(run, left.rows) } : {};
  requireIndexable(left, right);
  if (how === 'inner' || how === 'left') return pairRows(run, left, right, how === 'left');
  return selectRows(run, left, right, how === 'semi' ? 'matched' : 'unmatched');
}

/**
 * The row numbers of a join, in an order that depends only on the keys. Each pair of key columns has one type.
 * A null key matches nothing, and NaN matches NaN. The caller will need `bytesPerRow` for each row of the result.
 */
export async function joinRows(
  run: Run,
  leftKeys: DeviceTable,
  rightKeys: DeviceTable,
  how: JoinKind,
  bytesPerRow: number,
): Promise<JoinedRows> {
  const { pairs, alone = run.scratch.allocate('i32', 0) } = await countRows(run, leftKeys, rightKeys, how);
  const hasRight = how === 'inner' || how === 'left';
  const total = (pairs?.count ?? 0n) + BigInt(alone.length);
  const lists = (hasRight ? 2 : 1) * (pairs && alone.length > 0 ? 2 : 1);
  requireRoom(total, bytesPerRow + lists * ROW_NUMBER_BYTES, run.room);

  const rows = Number(total);
  if (!hasRight) return { rows, left: alone };
  if (!pairs) return { rows, left: alone, right: noRows(run, rows) };
  const [left, right] = pairs.write();
  if (alone.length === 0) return { rows, left, right };
  return { rows, left: appended(run, left, alone), right: appended(run, right, noRows(run, alone.length)) };
}
