import type { PooledBuffer } from '../../runtime/buffer.js';
import { pooledBytes } from '../../runtime/memory/slab.js';
import { withScratch } from '../../runtime/scratch.js';
import { type ExactSearch, everyQuery, searchExactly } from '../exact-search.js';
import type { Store } from '../store.js';
import { type ApproximateName, algorithmNamed } from './algorithms.js';
import {
  Calibration,
  type InTurn,
  type Measurement,
  type Sample,
  type Tuning,
  takeSample,
} from './calibration.js';
import { type Frame, findFrame, rowSource } from './frame.js';
import { type Proposer, propose } from './propose.js';
import type { BuildControl, BuildSettings, Structure } from './structure.js';

/** The share of a build's progress that the structure takes. Calibration has the rest. */
const STRUCTURE_SHARE = 0.9;
const DEFAULT_K = 10;

/** All that an approximation is made of, in a form that does not depend on the device, bar the structure. */
export interface ApproximationParts {
  readonly algorithm: ApproximateName;
  readonly structure: Structure;
  readonly frame: Frame;
  /** It covers the ids below this that were live when it was built. */
  readonly endId: number;
  /** How many those were. */
  readonly rows: number;
  readonly rerank: boolean;
  readonly sample: Sample;
  readonly measurements?: readonly Measurement[];
}

/** The sealed rows of a store, as they are when a build starts. */
export interface Snapshot {
  readonly store: Store;
  readonly dimension: number;
  readonly endId: number;
  /** One byte for each id below `endId`, unless none was removed. */
  readonly live: Uint8Array | undefined;
}

export interface ApproximateSearch extends ExactSearch {
  readonly largest: number;
  /** How many of the covered ids the filter allows, and the filter itself where it is already on the device. */
  readonly allowedCount: number;
  readonly resident?: PooledBuffer<'u8'>;
  readonly tuning: Pick<Tuning, 'searchK' | 'effort'>;
  readonly onQueries: (count: number) => void;
}

function liveIds({ endId, live }: Snapshot, firstId: number): Int32Array {
  const ids = new Int32Array(endId - firstId);
  let count = 0;
  for (let id = firstId; id < endId; id++) if (!live || live[id]) ids[count++] = id;
  return ids.subarray(0, count);
}

/** A structure over the first rows of a store, and the efforts that it needs. It owns the structure. */
export class Approximation {
  readonly parts: ApproximationParts;
  readonly calibration: Calibration;
  private readonly store: Store;
  private readonly proposer: Proposer;

  /** Others may use the store between the calls that this makes through `inTurn`. */
  static async build(
    snapshot: Snapshot,
    algorithm: ApproximateName,
    settings: BuildSettings & { readonly targetRecall: number },
    { signal, report }: BuildControl,
    inTurn: InTurn,
  ): Promise<Approximation> {
    const { store, dimension, endId, live } = snapshot;
    const { build } = await algorithmNamed(algorithm).load();
    const ids = liveIds(snapshot, 0);
    const frame = await findFrame(store, ids, signal);
    const sample = await takeSample(store, ids, live, inTurn, signal);
    const structure = await withScratch(store.device, async (scratch) => {
      const shift = scratch.allocate('f32', frame.shift.length);
      await store.device.commands().write(frame.shift, shift).submit({ signal });
      const control = { signal, report: (share: number) => report(share * STRUCTURE_SHARE) };
      return build(rowSource(store, dimension, ids, frame.unit, shift), settings, control);
    });
    const { rerank } = settings;
    const built = new Approximation(store, {
      algorithm,
      structure,
      frame,
      endId,
      rows: ids.length,
      rerank,
      sample,
    });
    try {
      if (settings.targetRecall < 1 || !rerank)
        await built.calibration.tune(DEFAULT_K, settings.targetRecall, signal);
      report(1);
    } catch (error) {
      built.dispose();
      throw error;
    }
    return built;
  }

  constructor(store: Store, parts: ApproximationParts) {
    this.store = store;
    this.parts = parts;
    try {
      this.proposer = { ...parts, shift: store.device.upload(parts.frame.shift) as PooledBuffer<'f32'> };
    } catch (error) {
      parts.structure.dispose();
      throw error;
    }
    this.calibration = new Calibration(store, this.proposer, parts.sample, parts.measurements);
  }

  get bytes(): number {
    return this.parts.structure.bytes + pooledBytes(this.proposer.shift.byteLength);
  }

  /** Without raw rows nothing can be trained or measured again, so the codebooks and the efforts carry over. */
  async extended(snapshot: Snapshot, control: BuildControl): Promise<Approximation> {
    const { parts, store, proposer, calibration } = this;
    const { dimension, endId, live } = snapshot;
    const source = rowSource(
      store,
      dimension,
      liveIds(snapshot, parts.endId),
      parts.frame.unit,
      proposer.shift,
    );
    const structure = await (parts.structure as Required<Structure>).extended(source, live, control);
    const rows = liveIds(snapshot, 0).length;
    return new Approximation(store, {
      ...parts,
      structure,
      endId,
      rows,
      measurements: calibration.measurements,
    });
  }

  /** Fills the hits from the covered ids, with k for each query if that many are allowed. */
  async search(search: ApproximateSearch): Promise<void> {
    const { store, parts } = this;
    const { k, hits, filter, allowedCount, tuning } = search;
    const all = everyQuery(search.queries.count);
    const effort = this.effortFor(tuning, allowedCount, filter !== undefined);
    const covered = store.shards.filter(({ firstId }) => firstId < parts.endId);
    if (allowedCount === 0) return search.onQueries(all.length);
    if (effort === undefined) {
      const onPairs = (pairs: number): void => search.onQueries(pairs / parts.endId);
      return searchExactly({ ...search, shards: covered, onPairs });
    }
    await withScratch(store.device, async (scratch) => {
      let allowed = search.resident;
      if (filter && !allowed) {
        allowed = scratch.allocate('u8', parts.endId);
        await store.device
          .commands()
          .write(filter.subarray(0, parts.endId), allowed)
          .submit({ signal: search.signal });
      }
      const proposal = { ...search, searchK: tuning.searchK, effort, allowed };
      await propose(this.proposer, proposal, all);

      const last = Math.min(k, allowedCount) - 1;
      const short = all.filter((query) => hits.ids[query * k + last] < 0);
      if (short.length === 0) return;
      if (!parts.rerank) {
        const [, most] = parts.structure.efforts(tuning.searchK);
        return propose(this.proposer, { ...proposal, effort: most, onQueries: undefined }, short);
      }
      for (const query of short) {
        hits.ids.fill(-1, query * k, (query + 1) * k);
        hits.distances.fill(Infinity, query * k, (query + 1) * k);
      }
      await searchExactly({ ...search, shards: covered, which: short });
    });
  }

  dispose(): void {
    this.parts.structure.dispose();
    this.proposer.shift.dispose();
  }

  /** A filter thins the rows, so the search reaches as much further. Undefined where the exact one is the better buy. */
  private effortFor(
    { searchK, effort }: ApproximateSearch['tuning'],
    allowedCount: number,
    isFiltered: boolean,
  ): number | undefined {
    const { structure, rows, rerank } = this.parts;
    if (effort === undefined || !isFiltered) return effort;
    const [, most] = structure.efforts(searchK);
    const raised = Math.round(effort * Math.max(1, rows / allowedCount));
    if (!rerank) return Math.min(raised, most);
    if (raised === effort) return effort;
    return raised > most || structure.cost(searchK, raised) > allowedCount ? undefined : raised;
  }
}
