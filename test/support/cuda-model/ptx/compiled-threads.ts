import type { Kernel, Step } from './assemble.js';
import { namesInFile, OPEN_FILE } from './lane-loop.js';
import { doubtfulRegisters, isJump, readsOf, type Stretch, stretchesOf } from './stretches.js';
import { checkWritten, type Names, type Slot, WARP_SIZE, type Warp } from './warp.js';

/** V8 does not optimise much longer functions. */
const STEPS_PER_PIECE = 256;

/** Runs a thread from the start of a stretch until it leaves the piece, and gives its next step. */
type Piece = (warp: Warp, lane: number, start: number) => number;

/** The 32-bit registers that one stretch alone uses, and only as words. They can be variables. */
function passingRegisters({ steps, symbols }: Kernel, stretches: readonly Stretch[]): Set<Slot> {
  const lasting = new Set<Slot>(symbols.specials.values());
  const homes = new Map<Slot, Stretch>();
  const noting: Names = { word: () => '', object: () => '', element: (slot) => String(lasting.add(slot)) };
  for (const stretch of stretches) {
    for (const step of steps.slice(stretch.start, stretch.end)) {
      const needsFile = !isJump(step) && !step.run?.code;
      step.run?.code?.(noting);
      for (const slot of [...readsOf(step), ...step.writes]) {
        if (needsFile || slot.words === 2 || (homes.get(slot) ?? stretch) !== stretch) lasting.add(slot);
        homes.set(slot, stretch);
      }
    }
  }
  return new Set([...homes.keys()].filter((slot) => !lasting.has(slot)));
}

/** A kernel as JavaScript that runs one thread at a time, from one meeting to the next. It checks all that stepping does. */
export class CompiledThreads {
  /** Backward jumps until the running thread's turn ends. */
  jumpsLeft = 0;
  private readonly stretches: readonly Stretch[];
  /** Those whose writes have to be noted: the doubtful, and what meetings read. */
  private readonly watched: Set<Slot>;
  private readonly passing: Set<Slot>;
  private readonly constants: Map<Slot, bigint>;
  private readonly pieces: Piece[] = [];
  /** For each step, whether a thread has to stop there. */
  private readonly stops: Uint8Array;

  constructor(private readonly kernel: Kernel) {
    const { steps, symbols } = kernel;
    this.stretches = stretchesOf(steps, STEPS_PER_PIECE);
    const met = steps.filter(({ meeting }) => meeting).flatMap(readsOf);
    this.watched = new Set([...doubtfulRegisters(kernel, this.stretches), ...met]);
    this.passing = passingRegisters(kernel, this.stretches);
    for (const slot of this.watched) this.passing.delete(slot);
    this.constants = new Map([...symbols.constants.values()].map(({ slot, bits }) => [slot, bits]));
    this.stops = Uint8Array.of(...steps.map(({ meeting }) => Number(Boolean(meeting))), 1);
    for (let first = 0; first < steps.length; first += STEPS_PER_PIECE) this.pieces.push(this.compile(first));
  }

  /** Says whether the thread came to a meeting or the end within its turn. After a fault, its `next` is the culprit. */
  run(warp: Warp, lane: number, jumps: number): boolean {
    this.jumpsLeft = jumps;
    let at = warp.next[lane];
    while (!this.stops[at] && this.jumpsLeft > 0)
      at = this.pieces[(at / STEPS_PER_PIECE) | 0](warp, lane, at);
    warp.next[lane] = at;
    return this.stops[at] === 1;
  }

  private compile(first: number): Piece {
    const { steps } = this.kernel;
    const objects: object[] = [];
    const names = this.namesWith(objects);
    const inside = this.stretches.filter(
      ({ start }) => start >= first && start < first + STEPS_PER_PIECE && !this.stops[start],
    );
    // Cases are numbered densely, so that the switch becomes a table.
    const cases = new Map(inside.map(({ start }, n) => [start, n]));
    const goTo = (next: number) =>
      cases.has(next) ? `to = ${cases.get(next)}; continue;` : `return ${next};`;
    const stepAt = (at: number) => {
      const { jump } = steps[at];
      const turn = jump <= at ? `if (--${names.object(this)}.jumpsLeft <= 0) return ${jump};` : '';
      return `step = ${at}; ${this.sourceOf(steps[at], names, turn + goTo(jump))}`;
    };
    const bodies = inside.map(({ start, end }, n) => {
      const own = steps.slice(start, end);
      const variables = new Set(own.flatMap(({ writes }) => writes.filter((slot) => this.passing.has(slot))));
      return `case ${n}: {
        ${[...variables].map((slot) => `let ${names.word(slot)};`).join(' ')}
        ${own.map((_, offset) => stepAt(start + offset)).join('\n')}
        ${cases.has(end) ? '' : `return ${end};`}
      }`;
    });
    const caseAt = Int32Array.from({ length: STEPS_PER_PIECE }, (_, n) => cases.get(first + n) ?? -1);
    const body = `return (w, lane, step) => {
      ${OPEN_FILE}
      const { written } = w, own = 1 << lane;
      try {
        for (let to = ${names.object(caseAt)}[step - ${first}]; ; ) switch (to) { ${bodies.join('\n')} }
      } catch (error) {
        w.next[lane] = step;
        throw error;
      }
    }`;
    return new Function(...objects.map((_, n) => `object${n}`), body)(...objects);
  }

  private namesWith(objects: object[]): Names {
    const inFile = namesInFile((value) => {
      if (typeof value === 'number') return String(value);
      if (!objects.includes(value)) objects.push(value);
      return `object${objects.indexOf(value)}`;
    });
    return {
      ...inFile,
      word: (slot, half = 0) => {
        const bits = this.constants.get(slot);
        if (bits !== undefined) return `(${BigInt.asIntN(32, bits >> BigInt(32 * half))})`;
        return this.passing.has(slot) ? `register${slot.at}` : inFile.word(slot, half);
      },
    };
  }

  private sourceOf({ guard, reads, writes, run }: Step, names: Names, jump: string): string {
    const forWatched = (slots: readonly Slot[], statement: (mask: string, slot: Slot) => string) =>
      slots
        .filter((slot) => this.watched.has(slot))
        .map((slot) => statement(`written[${slot.at / WARP_SIZE}]`, slot))
        .join(' ');
    const check = (slots: readonly Slot[]) =>
      forWatched(
        slots,
        (mask, slot) => `if (!(${mask} & own)) ${names.object(checkWritten)}(w, ${names.object(slot)}, own);`,
      );
    const action = run ? (run.code?.(names) ?? `${names.object(run)}(w, own);`) : jump;
    const block = `{ ${check(reads)} ${action} ${forWatched(writes, (mask) => `${mask} |= own;`)} }`;
    if (!guard) return block;
    return `${check([guard.slot])} if (${names.word(guard.slot)} === ${guard.negated ? 0 : 1}) ${block}`;
  }
}
