import { bytesOf } from '../../core/dtypes.js';
import { ceilDiv, roundUp } from '../../core/sizes.js';
import { groupThreads } from '../../primitives/collectives.js';
import type { PooledBuffer } from '../../runtime/buffer.js';
import type { CommandList } from '../../runtime/command-list.js';
import { pooledBytes } from '../../runtime/memory/slab.js';
import type { Allocator } from '../../runtime/scratch.js';
import type { Partition } from '../ivf/partition.js';
import { emptyReach, measureUsualDistance, type Reach } from '../ivf/reach.js';
import { type CodeSpec, codeType, moveRows } from './codes.js';
import { listPenalties, listsOfSlots, markFarLists, rowTerms } from './decoding.js';
import { BLOCK_ROWS, type CodeShape, layoutFor, sizesOf } from './shape.js';

/** Comparisons of a value with an entry, for each compute unit between two looks at the signal. */
const STEPS_PER_UNIT = 2 ** 27;
/** Decoding a value takes as long as this many. */
const DECODING_STEPS = 8;

/** A partition with a code for each of its places, or *slots*, in the layout that its device scans. */
export class CodedLists {
  readonly partition: Partition;
  readonly spec: CodeSpec;
  /** A value for each column and entry. */
  readonly codebooks: PooledBuffer<'f32'>;
  readonly codes: PooledBuffer<'u8' | 'i32'>;
  /** See `rowTerms`. Both are empty where no scan reads them. */
  readonly terms: PooledBuffer<'f32'>;
  readonly isFar: PooledBuffer<'i32'>;
  /** Used only under `l2`. Its penalties follow from the codes. */
  readonly reach: Reach;

  /** Its own buffers come from `allocator`, unfilled. */
  constructor(partition: Partition, { dimension, subVectors, bits }: CodeShape, allocator: Allocator) {
    const { device, stride, measure } = partition.space;
    const shape = { dimension, subVectors, bits };
    const layout = layoutFor(device.capabilities, shape);
    this.partition = partition;
    this.spec = { ...shape, stride, measure, layout, threads: groupThreads(device.capabilities) };
    this.codebooks = allocator.allocate('f32', dimension * 2 ** bits);
    this.codes = this.allocateCodes(allocator, partition.rows);
    const hasTerms = measure === 'l2';
    this.terms = allocator.allocate('f32', hasTerms ? roundUp(partition.rows, BLOCK_ROWS[layout]) : 0);
    this.isFar = allocator.allocate('i32', hasTerms && layout === 'bytes' ? partition.lists : 0);
    const penalties = allocator.allocate('f32', hasTerms ? partition.lists : 0);
    this.reach = emptyReach(penalties, partition.lists);
  }

  get bytes(): number {
    return this.buffers.reduce((sum, { byteLength }) => sum + pooledBytes(byteLength), this.partition.bytes);
  }

  /** Of the codes as they are saved. */
  get codeWords(): number {
    return this.partition.rows * sizesOf(this.spec).rowWords;
  }

  /** What the kernels read. */
  get arrays(): Pick<CodedLists, 'codebooks' | 'codes' | 'terms' | 'isFar'> &
    Pick<Partition, 'centroids' | 'starts' | 'ids'> {
    const { codebooks, codes, terms, isFar } = this;
    const { centroids, starts, ids } = this.partition;
    return { codebooks, codes, terms, isFar, centroids, starts, ids };
  }

  allocateCodes(allocator: Allocator, rows: number): CodedLists['codes'] {
    const { layout } = this.spec;
    const bytes = 4 * roundUp(rows, BLOCK_ROWS[layout]) * sizesOf(this.spec).rowWords;
    return allocator.allocate(codeType(layout), bytes / bytesOf(codeType(layout)));
  }

  /** Scans read whole blocks, so the end of the last has to hold something. */
  clear(commands: CommandList): CommandList {
    return commands.zero(this.codes).zero(this.terms);
  }

  /** Copies the codes to or from their saved form. */
  convert(commands: CommandList, direction: 'save' | 'restore', plain: PooledBuffer<'i32'>): void {
    const { spec, codes, partition } = this;
    const none = plain.slice(0, 0);
    const [from, to, kernel] =
      direction === 'save'
        ? [codes, plain, moveRows({ ...spec, source: spec.layout, layout: 'plain' })]
        : [plain, codes, moveRows({ ...spec, source: 'plain' })];
    const args = { from, to, count: partition.rows, keys: none, places: none };
    commands.launch(kernel, args, ceilDiv(partition.rows, spec.threads));
  }

  /** Fills `keys` with each slot's list, and -1 past the last slot or where `live` has a 0 for its id. */
  findLists(commands: CommandList, keys: PooledBuffer<'i32'>, live = keys.view('u8', 0, 0)): CommandList {
    const { threads } = this.spec;
    return commands.launch(
      listsOfSlots(threads),
      { ...this.arrays, live, keys },
      ceilDiv(keys.length, threads),
    );
  }

  /** The rows to put in one submission, if each value of a row takes so many steps. */
  rowsAtOnce(stepsPerValue: number, multiple: number): number {
    const { computeUnits } = this.partition.space.device.capabilities;
    return roundUp((computeUnits * STEPS_PER_UNIT) / (stepsPerValue * this.spec.dimension), multiple);
  }

  /** Submits `commands`, and fills what follows from the codes. */
  async derive(commands: CommandList, signal?: AbortSignal): Promise<void> {
    const { spec, arrays, partition } = this;
    if (this.isFar.length > 0) commands.launch(markFarLists(spec), arrays, partition.lists);
    const { penalties } = this.reach;
    if (penalties.length > 0) commands.launch(listPenalties(spec), { ...arrays, penalties }, partition.lists);
    await measureUsualDistance(this.reach, commands, signal);
    const step = this.rowsAtOnce(DECODING_STEPS, spec.threads);
    for (let firstSlot = 0; spec.measure === 'l2' && firstSlot < partition.rows; firstSlot += step) {
      const count = Math.min(step, partition.rows - firstSlot);
      commands.launch(rowTerms(spec), { ...arrays, firstSlot, count }, ceilDiv(count, spec.threads));
      await commands.submit({ signal });
    }
  }

  dispose(): void {
    for (const part of [this.partition, ...this.buffers]) part.dispose();
  }

  private get buffers(): PooledBuffer[] {
    return [this.codebooks, this.codes, this.terms, this.isFar, this.reach.penalties];
  }
}
