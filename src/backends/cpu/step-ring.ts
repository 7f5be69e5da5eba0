import { LanewiseError } from '../../core/errors.js';
import { ceilDiv } from '../../core/sizes.js';
import { PAYLOAD_BYTES } from './bank.js';
import { type Mail, PROTOCOL, ringStart } from './protocol.js';
import { type Step, type StepBatch, type Timing, toMilliseconds } from './steps.js';

const { ring: HEADER, step: FIELDS, kinds, ringSteps, transferUnitBytes } = PROTOCOL;
/** With more batches than this in flight, waking for each would cost the main thread more than submitting them. */
const FEW_BATCHES = 8;
/** How much later than its end such a batch may then settle. */
const LATEST_MS = 1;

/** What a ring needs from the pool. */
export interface RingHost {
  readonly words: Int32Array;
  /** Sends the workers a kernel or a bank that they lack, and gives its id. */
  share(resource: Mail): number;
  wake(workers: number): void;
  /** Passes what the workers have reported to the rings' `fail`. */
  readFailures(): void;
  countBusy(change: 1 | -1): void;
}

interface Entry {
  readonly batch: StepBatch;
  /** The numbers of its first step, and of the one after its last. */
  readonly first: number;
  readonly end: number;
  error: LanewiseError | undefined;
  next: Entry | undefined;
}

const slotOf = (number: number): number => number & (ringSteps - 1);
/** How far step `a` is past step `b`. The numbers wrap. */
const distance = (a: number, b: number): number => (a - b) | 0;

/** The main thread's side of one ring: it feeds batches in, in order, and finishes them. */
export class StepRing {
  private readonly host: RingHost;
  private readonly words: Int32Array;
  private readonly longs: BigInt64Array;
  private readonly start: number;
  private readonly firstPayload: number;
  /** By slot, for the steps in the ring. */
  private readonly timings = new Array<Timing | undefined>(ringSteps).fill(undefined);
  private oldest: Entry | undefined;
  /** The first with steps that are not in the ring yet. */
  private unpublished: Entry | undefined;
  private newest: Entry | undefined;
  private entries = 0;
  private accepted = 0;
  private published = 0;
  /** The workers' `completed`, as last seen. */
  private completed = 0;
  private publishing = false;
  private watching = false;
  private halted = false;

  constructor(index: number, host: RingHost) {
    this.host = host;
    this.words = host.words;
    this.longs = new BigInt64Array(host.words.buffer);
    this.start = ringStart(index);
    this.firstPayload = index * ringSteps * PAYLOAD_BYTES;
  }

  /** Batches that are added together reach the workers together. */
  add(batch: StepBatch): void {
    const first = this.accepted;
    this.accepted = (first + batch.steps.length) | 0;
    const entry: Entry = { batch, first, end: this.accepted, error: undefined, next: undefined };
    if (this.newest) this.newest.next = entry;
    this.newest = entry;
    this.oldest ??= entry;
    this.unpublished ??= entry;
    this.entries++;
    if (this.publishing) return;
    this.publishing = true;
    void Promise.resolve().then(() => {
      this.publishing = false;
      if (!this.watching) void this.watch();
      else if (!this.halted) this.publish();
    });
  }

  fail(number: number, reason: string): void {
    let entry = this.oldest as Entry;
    while (distance(number, entry.end) >= 0) entry = entry.next as Entry;
    const step = entry.batch.steps[distance(number, entry.first)];
    const what = step.kind === 'launch' ? `Kernel ${step.kernel.compiled.name}` : `A ${step.kind}`;
    entry.error ??= new LanewiseError('DEVICE_LOST', `${what} failed on the CPU: ${reason}.`);
  }

  /** The workers are ending. */
  halt(): void {
    this.halted = true;
    Atomics.notify(this.words, this.start + HEADER.wakings);
  }

  /** The workers have ended. */
  abandon(error: LanewiseError): void {
    while (this.oldest) this.finishOldest(error);
  }

  private async watch(): Promise<void> {
    const { words, start, host } = this;
    this.watching = true;
    host.countBusy(1);
    let stalled = false;
    while (!this.halted) {
      const wakings = Atomics.load(words, start + HEADER.wakings);
      this.settle();
      if (!this.oldest) break;
      this.publish();
      // Short steps are left to pile up, until half the ring needs refilling. Long ones are awaited one batch at a time.
      const patient: boolean = this.entries > FEW_BATCHES && !stalled;
      const { completed } = this;
      const wanted = distance(patient ? this.accepted : this.oldest.end, completed);
      const wakeAt = (completed + Math.min(wanted, ringSteps / 2)) | 0;
      Atomics.store(words, start + HEADER.wakeAt, wakeAt);
      if (distance(Atomics.load(words, start + HEADER.completed), wakeAt) >= 0) continue;
      await Atomics.waitAsync(words, start + HEADER.wakings, wakings, patient ? LATEST_MS : Infinity).value;
      stalled = Atomics.load(words, start + HEADER.completed) === completed;
    }
    host.countBusy(-1);
    this.watching = false;
  }

  private settle(): void {
    const completed = Atomics.load(this.words, this.start + HEADER.completed);
    this.host.readFailures();
    for (; this.completed !== completed; this.completed = (this.completed + 1) | 0)
      this.collectTimes(this.completed);
    while (this.oldest && distance(completed, this.oldest.end) >= 0) this.finishOldest(this.oldest.error);
  }

  private collectTimes(number: number): void {
    const timing = this.timings[slotOf(number)];
    if (!timing) return;
    this.timings[slotOf(number)] = undefined;
    const { times, start, end } = timing;
    const at = this.wordsOf(number);
    if (start !== undefined) times[start] = toMilliseconds(this.longs[(at + FIELDS.started) / 2]);
    if (end !== undefined) times[end] = toMilliseconds(this.longs[(at + FIELDS.ended) / 2]);
  }

  private finishOldest(error: LanewiseError | undefined): void {
    const { batch, next } = this.oldest as Entry;
    this.oldest = next;
    if (!next) this.newest = undefined;
    this.entries--;
    batch.finish(error);
  }

  /** Moves as many steps into the ring as it has room for. */
  private publish(): void {
    const { words, start, published: before } = this;
    // The last finished step keeps its slot, as the workers' cursor may not have left it yet.
    while (this.unpublished && distance(this.published, this.completed) < ringSteps - 1) {
      const { batch, first, end, next } = this.unpublished;
      const number = this.published;
      const at = this.wordsOf(number);
      const timing = batch.timings?.[distance(number, first)];
      this.encode(
        batch.steps[distance(number, first)],
        at,
        this.firstPayload + slotOf(number) * PAYLOAD_BYTES,
      );
      this.timings[slotOf(number)] = timing;
      this.published = (number + 1) | 0;
      words[at + FIELDS.timed] = timing ? 1 : 0;
      words[at + FIELDS.endsBatch] = this.published === end ? 1 : 0;
      if (this.published === end) this.unpublished = next;
    }
    if (this.published === before) return;
    Atomics.store(words, start + HEADER.published, this.published);
    // Otherwise the worker that finishes the step before will see these.
    if (Atomics.load(words, start + HEADER.completed) === before)
      this.host.wake(words[this.wordsOf(before) + FIELDS.units]);
  }

  private encode(step: Step, at: number, payload: number): void {
    const { words, host } = this;
    if (step.kind === 'launch') {
      const { kernel, bank, params, addresses } = step;
      const first = (payload + params.length) / Int32Array.BYTES_PER_ELEMENT;
      bank.lowBytes.set(params, payload);
      for (let n = 0; n < addresses.length; n++) bank.lowWords[first + n] = addresses[n];
      words[at + FIELDS.kind] = kinds.launch;
      words[at + FIELDS.bank] = host.share(bank);
      words[at + FIELDS.source] = host.share(kernel);
      words[at + FIELDS.from] = payload;
      words[at + FIELDS.units] = step.groups;
      return;
    }
    const { bank, address } = step.to;
    const from = step.kind === 'copy' ? step.from : { bank, address: payload };
    // A host array that was transferred away meanwhile has no length.
    const bytes = step.kind === 'write' ? step.payload.length : step.bytes;
    if (step.kind === 'write' && bytes > 0) bank.lowBytes.set(step.payload, payload);
    words[at + FIELDS.kind] = step.kind === 'zero' ? kinds.zero : kinds.copy;
    words[at + FIELDS.bank] = host.share(bank);
    words[at + FIELDS.source] = host.share(from.bank);
    words[at + FIELDS.from] = from.address;
    words[at + FIELDS.to] = address;
    words[at + FIELDS.bytes] = bytes;
    words[at + FIELDS.units] = ceilDiv(Math.max(bytes, 1), transferUnitBytes);
  }

  private wordsOf(number: number): number {
    return this.start + HEADER.words + slotOf(number) * FIELDS.words;
  }
}
