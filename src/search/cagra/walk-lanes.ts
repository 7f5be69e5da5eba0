import type { Capabilities } from '../../core/capabilities.js';
import { kernel } from '../../lang/kernel.js';
import { GROUP_THREADS } from '../../primitives/collectives.js';
import { specialise } from '../../primitives/specialise.js';
import { type Hit, nearer } from '../kernels/select.js';
import { codeWordsOf, HASH_FACTOR, recordWordsOf } from './shape.js';
import { MAX_EFFORT, WALK_ARGS, walker } from './walk.js';

/** Eight lanes of 16 bytes read one whole cache line. */
const TEAM = 8;
/** Each lane has loads in flight from this many records. */
const NODES_AT_ONCE = 4;
/** A step expands no more than this share of the list, as the rest may never deserve it. */
const PARENTS_PER_ENTRY = 1 / 8;
/** Shared memory for the counters and what lowering adds, beside a word for each thread. */
const SPARE_BYTES = 256;

export interface GroupShape {
  readonly threads: number;
  /** The most edges that a step follows. It decides the answer, which the other numbers do not. */
  readonly stepEdges: number;
  /** The longest list. */
  readonly capacity: number;
  /** Of the visited table, which has to hold the list and two steps at three quarters full. */
  readonly slots: number;
}

/** Small groups keep the most walks in flight. */
const BATCH_SHAPES: readonly GroupShape[] = [
  { threads: GROUP_THREADS, capacity: 256, slots: 2048 },
  { threads: GROUP_THREADS, capacity: 512, slots: 4096 },
  { threads: GROUP_THREADS, capacity: 512, slots: 2048 },
  { threads: GROUP_THREADS, capacity: 1024, slots: 4096 },
  { threads: 2 * GROUP_THREADS, capacity: MAX_EFFORT / 2, slots: 4096 },
].map((shape) => ({ ...shape, stepEdges: shape.threads }));
/** With most of the GPU idle, a larger group scores a step's nodes all at once. Its steps are those of a batch. */
const LONE_SHAPE: GroupShape = { threads: 512, stepEdges: GROUP_THREADS, capacity: 512, slots: 4096 };

const fits =
  ({ maxThreads, maxSharedBytes }: Capabilities) =>
  ({ threads, capacity, slots }: GroupShape): boolean =>
    threads <= maxThreads &&
    4 * (2 * capacity + capacity / 32 + slots + 5 * threads) + SPARE_BYTES <= maxSharedBytes;

export const mostEffortInLanes = (capabilities: Capabilities): number =>
  Math.max(...BATCH_SHAPES.filter(fits(capabilities)).map(({ capacity }) => capacity));

export function groupShapeFor(capabilities: Capabilities, effort: number, queries: number): GroupShape {
  const shapes = queries < capabilities.computeUnits ? [LONE_SHAPE, ...BATCH_SHAPES] : BATCH_SHAPES;
  return shapes.filter(fits(capabilities)).find(({ capacity }) => capacity >= effort) as GroupShape;
}

/**
 * The walk on a GPU. In each step a thread takes one edge of the nearest open entries, a team scores each node
 * that is new, and every entry finds its rank in the merged list. Entries are ordered by distance and then by
 * node, so the order in which threads arrive changes nothing.
 */
export const walkInLanes = specialise(
  ({ stride, threads, stepEdges, capacity, slots }: GroupShape & { stride: number }) =>
    kernel(
      {
        name: 'walkInLanes',
        threads,
        checked: false,
        args: WALK_ARGS,
        uses: {
          stepEdges,
          capacity,
          slots,
          codeWords: codeWordsOf(stride),
          recordWords: recordWordsOf(stride),
          walker: walker(stride),
          nearer,
          TEAM,
          NODES_AT_ONCE,
          PARENTS_PER_ENTRY,
          HASH_FACTOR,
        },
      },
      (g, args, uses) => {
        const { capacity, slots, codeWords, recordWords, nearer, TEAM, NODES_AT_ONCE } = uses;
        const { records, plans, edges, degree, effort, samplesPerProbe, width, found } = args;
        const { plan, own, ranges, sampleOf, scorerOf, answerFor } = uses.walker(args);
        const [thread, threads] = [g.thread.x, g.groupSize.x];
        const team = g.team(TEAM);
        const [distances, nodes] = [g.shared('f32', capacity), g.shared('i32', capacity)];
        // A bit for each entry that is still to be expanded.
        const open = g.shared('i32', capacity / 32);
        const visited = g.shared('i32', slots);
        const fresh = g.shared('i32', threads);
        // Fresh nodes that beat the list's last, each with the number of entries that are nearer.
        const [newDistances, newNodes] = [g.shared('f32', threads), g.shared('i32', threads)];
        const newPlaces = g.shared('i32', threads);
        const [freshCount, newCount] = [g.shared('i32', 1), g.shared('i32', 1)];
        const entry = (at: number): Hit => ({ distance: distances[at], id: nodes[at] });
        const newcomer = (n: number): Hit => ({ distance: newDistances[n], id: newNodes[n] });
        const placesOfThread = g.unroll(capacity / threads, (n) => n * threads + thread);
        let filled = 0;

        const isFirstVisit = (node: number): boolean => {
          let slot = Math.imul(node, uses.HASH_FACTOR) >>> (32 - Math.log2(slots));
          while (true) {
            const held = g.atomicCompareExchange(visited, slot, -1, node);
            if (held < 0 || held === node) return held < 0;
            slot = (slot + 1) & (slots - 1);
          }
        };
        /** The place of the entry that has `skipped` open ones before it, or the list's end. */
        const openEntry = (skipped: number): number => {
          let left = skipped;
          for (let word = 0; word * 32 < filled; word++) {
            let bits = open[word];
            if (left < g.popcount(bits)) {
              for (; left > 0; left--) bits &= bits - 1;
              return word * 32 + 31 - Math.clz32(bits & -bits);
            }
            left -= g.popcount(bits);
          }
          return filled;
        };
        const offer = (hit: Hit) => {
          if (hit.distance === Infinity || (filled === effort && !nearer(hit, entry(effort - 1)))) return;
          let place = 0;
          for (let end = filled; place < end; ) {
            const middle = (place + end) >> 1;
            if (nearer(entry(middle), hit)) place = middle + 1;
            else end = middle;
          }
          const n = g.atomicAdd(newCount, 0, 1);
          [newDistances[n], newNodes[n], newPlaces[n]] = [hit.distance, hit.id, place];
        };
        const scoreFresh = (count: number) => {
          const teams = threads / TEAM;
          for (let base = 0; base < count; base += teams * NODES_AT_ONCE) {
            const placeOf = (r: number) => base + r * teams + team.index;
            const nodeOf = (r: number) => fresh[Math.min(placeOf(r), count - 1)];
            // The first lanes each finish one node, with terms that are fetched while its codes are.
            const node = nodeOf(team.lane & (NODES_AT_ONCE - 1));
            const score = scorerOf(node);
            const starts = g.unroll(NODES_AT_ONCE, (r) => nodeOf(r) * recordWords);
            const sums = starts.map(() => g.i32(0));
            for (let word = team.lane * 4; word < codeWords; word += TEAM * 4) {
              const targets = [0, 4].map((half) => g.load('i32x4', plans, plan + 2 * word + half));
              starts.forEach((start, r) => {
                const codes = g.load('i32x4', records, start + word);
                const [high, low] = targets.map((target) =>
                  [0, 1, 2, 3].reduce((sum, n) => g.dot4(codes.lane(n), target.lane(n), sum), g.i32(0)),
                );
                sums[r] += 256 * high + low;
              });
            }
            const distance = score(sums.map((sum) => team.sum(sum))[team.lane]);
            if (team.lane < NODES_AT_ONCE && placeOf(team.lane) < count) offer({ distance, id: node });
          }
        };
        const keep = (at: number, { distance, id }: Hit, isOpen: boolean) => {
          if (at >= effort) return;
          [distances[at], nodes[at]] = [distance, id];
          if (isOpen) g.atomicOr(open, at >> 5, 1 << at);
        };
        const closeAll = () => {
          if (thread < open.length) open[thread] = 0;
        };

        const parents = Math.min(
          Math.floor(uses.stepEdges / degree),
          Math.ceil(effort * uses.PARENTS_PER_ENTRY),
        );
        const parent = Math.floor(thread / degree);
        const samples = ranges * samplesPerProbe;
        if (thread === 0) freshCount[0] = 0;
        for (let sampled = 0, remembered = slots; ; ) {
          const isSampling = sampled < samples + g.i32(own >= 0);
          if (!isSampling && (degree === 0 || openEntry(0) === filled)) break;
          // A full table forgets all but the list. What it forgot has lost its place for good.
          if (remembered + threads > (3 * slots) / 4) {
            for (let slot = thread; slot < slots; slot += threads) visited[slot] = -1;
            g.barrier();
            for (let at = thread; at < filled; at += threads) isFirstVisit(nodes[at]);
            g.barrier();
            remembered = filled;
          }

          let node = -1;
          if (isSampling && sampled + thread < samples) {
            const { first, step, end } = sampleOf(Math.floor((sampled + thread) / samplesPerProbe));
            const sample = first + ((sampled + thread) % samplesPerProbe) * step;
            if (sample < end) node = sample;
          } else if (isSampling) {
            if (sampled + thread === samples) node = own;
          } else if (parent < parents) {
            const at = openEntry(parent);
            if (at < filled) node = edges[nodes[at] * degree + thread - parent * degree];
          }
          if (node >= 0 && isFirstVisit(node)) fresh[g.atomicAdd(freshCount, 0, 1)] = node;
          if (thread === 0) newCount[0] = 0;
          const firstLeftOpen = isSampling ? 0 : openEntry(parents);
          const held = placesOfThread.map((at) => ({
            hit: at < filled ? entry(at) : { distance: 0, id: 0 },
            isOpen: at >= firstLeftOpen && at < filled && ((open[at >> 5] >> at) & 1) !== 0,
          }));
          g.barrier();

          const count = freshCount[0];
          closeAll();
          scoreFresh(count);
          g.barrier();

          const entering = newCount[0];
          placesOfThread.forEach((at, n) => {
            if (at >= filled) return;
            let rank = at;
            for (let other = 0; other < entering; other++) rank += g.i32(newPlaces[other] <= at);
            keep(rank, held[n].hit, held[n].isOpen);
          });
          // From the far end of the group, whose threads hold the fewest entries.
          const mine = threads - 1 - thread;
          if (mine < entering) {
            const hit = newcomer(mine);
            let rank = newPlaces[mine];
            for (let other = 0; other < entering; other++) rank += g.i32(nearer(newcomer(other), hit));
            keep(rank, hit, true);
          }
          if (thread === 0) freshCount[0] = 0;
          filled = Math.min(filled + entering, effort);
          remembered += count;
          if (isSampling) sampled += threads;
          g.barrier();
        }

        // The bits now mark the entries that may be given.
        g.barrier();
        closeAll();
        g.barrier();
        for (let at = thread; at < filled; at += threads)
          if (answerFor(nodes[at]) >= 0) g.atomicOr(open, at >> 5, 1 << at);
        g.barrier();
        for (let place = thread; place < width; place += threads) {
          const at = openEntry(place);
          found[g.group.x * width + place] = at < filled ? answerFor(nodes[at]) : -1;
        }
      },
    ),
);
