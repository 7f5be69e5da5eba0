import { ceilDiv } from '../../core/sizes.js';
import type { PooledBuffer } from '../../runtime/buffer.js';
import type { CommandList } from '../../runtime/command-list.js';
import type { Allocator } from '../../runtime/scratch.js';
import { startSelection } from '../approximate/kernels.js';
import type {
  BuildControl,
  Candidates,
  Parameters,
  QueryBatch,
  RowSource,
  SavedStructure,
  Structure,
} from '../approximate/structure.js';
import { probeBytes, recordProbes } from '../ivf/probes.js';
import { mostProbes, recordReachingProbes } from '../ivf/reach.js';
import { selectKernel } from '../kernel-set.js';
import type { CodedLists } from './coded-lists.js';
import { nameCandidates } from './decoding.js';
import { extend } from './extend.js';
import { fastScan } from './fast-scan.js';
import { MAX_CANDIDATES, sizesOf } from './shape.js';
import { lanesSpecFor, scanInLanes, scanInTasks } from './table-scans.js';
import { floatTables, orderProbes, SORTED_RUN } from './tables.js';

/** Candidates for each hit at the least effort, with two bits of code for each value. */
const CANDIDATES_PER_HIT = 3;
/** One more candidate for each so many rows scanned, which keeps re-ranking a steady share of the work. */
const ROWS_PER_CANDIDATE = 256;
/** Final distances come from the decoded rows, and may rank a few differently from the tables. */
const FINAL_CANDIDATES_PER_HIT = 2;
/** On a GPU the first lists are scanned apart, to find a limit. They hold this many rows for each candidate. */
const LEADING_ROWS_PER_CANDIDATE = 16;
const GROUPS_PER_UNIT = 4;
/** Rough times, as multiples of what the exact search takes for one value of a row. */
const COST = { lookUp: { bytes: 1, plain: 12, words: 32 }, centroidValue: 4, candidateValue: 16 };

interface Scan {
  readonly batch: QueryBatch;
  readonly width: number;
  readonly nProbe: number;
  readonly probes: PooledBuffer<'i32'>;
  readonly bases: PooledBuffer<'f32'>;
  /** Slots, until they are named. */
  readonly found: PooledBuffer<'i32'>;
  readonly distances: PooledBuffer<'f32'>;
}

export class PqStructure implements Structure {
  readonly parameters: Parameters;
  readonly bytes: number;
  private readonly coded: CodedLists;
  private readonly rerank: boolean;
  /** The most rows that n lists hold. */
  private readonly mostRows: number[] = [0];

  constructor(coded: CodedLists, rerank: boolean) {
    const { partition, spec, codeWords } = coded;
    const { subVectors, bits } = spec;
    this.coded = coded;
    this.rerank = rerank;
    this.bytes = coded.bytes;
    this.parameters = {
      lists: partition.lists,
      subVectors,
      bits,
      codeBytes: 4 * codeWords,
      rerank: Number(rerank),
    };
    for (const [n, size] of partition.sizes().sort().reverse().entries())
      this.mostRows.push(this.mostRows[n] + size);
  }

  efforts(): readonly [least: number, most: number] {
    return [1, this.coded.partition.lists];
  }

  cost(k: number, effort: number): number {
    const { spec, partition } = this.coded;
    const lookUps = this.rowsScanned(effort) * spec.subVectors;
    const wholeRows = COST.centroidValue * partition.lists + COST.candidateValue * this.widthFor(k, effort);
    return (COST.lookUp[spec.layout] * lookUps) / spec.stride + wholeRows;
  }

  queryBytes(k: number, effort: number): number {
    const { spec, partition } = this.coded;
    const width = this.widthFor(k, effort);
    const table = spec.layout === 'bytes' ? 0 : 4 * sizesOf(spec).tableLength;
    const listing =
      spec.layout === 'words' ? 4 * (this.isSplit ? 3 : 2) * this.roundsFor(width, effort).capacity : 0;
    return probeBytes(partition, mostProbes(partition, effort)) + 8 * width + table + listing + 12;
  }

  search(commands: CommandList, scratch: Allocator, batch: QueryBatch): Candidates {
    const { spec, partition, arrays } = this.coded;
    const { queries, count, k, effort } = batch;
    const width = this.widthFor(k, effort);
    const chosen =
      spec.measure === 'dot'
        ? recordProbes(partition, commands, scratch, batch, effort)
        : recordReachingProbes(partition, this.coded.reach, commands, scratch, batch);
    const { nProbe } = chosen;
    const scan: Scan = {
      batch,
      width,
      nProbe,
      probes: scratch.allocate('i32', count * nProbe),
      bases: scratch.allocate('f32', count * nProbe),
      found: scratch.allocate('i32', count * width),
      distances: scratch.allocate('f32', count * width),
    };
    const args = { ...arrays, ...batch, ...scan };
    commands.launch(orderProbes(spec), { ...args, ...chosen }, [count, ceilDiv(nProbe, SORTED_RUN)]);
    if (spec.layout === 'bytes') commands.launch(fastScan(spec), args, count);
    else {
      const tables = scratch.allocate('f32', count * sizesOf(spec).tableLength);
      commands.launch(floatTables(spec), { ...arrays, queries, tables }, count);
      if (spec.layout === 'plain') commands.launch(scanInTasks(spec), { ...args, tables }, count);
      else this.scanInRounds(commands, scratch, scan, tables);
    }
    commands.launch(nameCandidates({ ...spec, isFinal: !this.rerank }), args, [
      ceilDiv(width, spec.threads),
      count,
    ]);
    return { width, ids: scan.found, distances: scan.distances };
  }

  async extended(source: RowSource, live: Uint8Array | undefined, control: BuildControl): Promise<Structure> {
    return new PqStructure(await extend(this.coded, source, live, control), this.rerank);
  }

  save(commands: CommandList, scratch: Allocator): SavedStructure {
    const { coded, parameters } = this;
    const codes = scratch.allocate('i32', coded.codeWords);
    const gaps = scratch.allocate('f32', coded.partition.lists);
    coded.convert(commands.write(coded.reach.gaps, gaps), 'save', codes);
    return {
      parameters,
      arrays: { ...coded.partition.save().arrays, codebooks: coded.codebooks, codes, gaps },
    };
  }

  dispose(): void {
    this.coded.dispose();
  }

  private get isSplit(): boolean {
    const { spec, partition } = this.coded;
    return lanesSpecFor(partition.space.device.capabilities, spec).partPacks < sizesOf(spec).packs;
  }

  private rowsScanned(effort: number): number {
    const { rows, lists } = this.coded.partition;
    return (rows * effort) / lists;
  }

  /**
   * A neighbour is lost either with its list or to the codes' error, so the candidates grow with the lists. The
   * coarser the codes, the more there are, and as the effort nears all the lists they become as many as can be.
   */
  private widthFor(k: number, effort: number): number {
    if (!this.rerank) return FINAL_CANDIDATES_PER_HIT * k;
    const { spec, partition } = this.coded;
    const coarseness = Math.max(0.5, (2 * spec.dimension) / (spec.subVectors * spec.bits));
    const steady = CANDIDATES_PER_HIT * k + this.rowsScanned(effort) / ROWS_PER_CANDIDATE;
    const lastResort = Math.min(partition.rows, MAX_CANDIDATES) * (effort / partition.lists) ** 4;
    const wanted = Math.ceil(coarseness * steady + lastResort);
    return Math.max(k, Math.min(wanted, this.mostRows[mostProbes(partition, effort)], MAX_CANDIDATES));
  }

  /** Where a GPU's rounds of probes end, and the most rows that one can list. */
  private roundsFor(width: number, effort: number): { ends: number[]; capacity: number } {
    const leading = Math.ceil((LEADING_ROWS_PER_CANDIDATE * width) / this.rowsScanned(1));
    const nProbe = mostProbes(this.coded.partition, effort);
    if (2 * leading > effort) return { ends: [nProbe], capacity: this.mostRows[nProbe] };
    return { ends: [leading, nProbe], capacity: this.mostRows[nProbe - leading] };
  }

  private scanInRounds(
    commands: CommandList,
    scratch: Allocator,
    scan: Scan,
    tables: PooledBuffer<'f32'>,
  ): void {
    const { spec, partition, arrays } = this.coded;
    const { capabilities } = partition.space.device;
    const { batch, width, found } = scan;
    const { count } = batch;
    const { ends, capacity } = this.roundsFor(width, batch.effort);
    const lists = {
      k: width,
      capacity,
      firstId: 0,
      counts: scratch.allocate('i32', count),
      candidateRows: scratch.allocate('i32', count * capacity),
      candidateDistances: scratch.allocate('f32', count * capacity),
      bestIds: found.view('u32', 0, found.length),
      bestDistances: scan.distances,
      limits: scratch.allocate('f32', count),
      overflowed: scratch.allocate('i32', count),
    };
    const partial = scratch.allocate('f32', this.isSplit ? count * capacity : 0);
    commands.launch(startSelection(spec.threads), { ...lists, capacity: 0 }, count);
    const groupsPerQuery = ceilDiv(GROUPS_PER_UNIT * capabilities.computeUnits, count);
    for (const [round, endProbe] of ends.entries()) {
      const firstProbe = ends[round - 1] ?? 0;
      commands.launch(
        scanInLanes(lanesSpecFor(capabilities, spec)),
        { ...arrays, ...batch, ...scan, ...lists, tables, partial, firstProbe, endProbe },
        [count, Math.min(groupsPerQuery, endProbe - firstProbe)],
      );
      commands.launch(selectKernel(capabilities, width, count), lists, count);
    }
  }
}
