import { MessageChannel, type MessagePort, receiveMessageOnPort, Worker } from 'node:worker_threads';
import { LanewiseError } from '../../core/errors.js';
import { scratchAddress } from './bank.js';
import { type Failure, type Mail, PROTOCOL, ringStart, type WorkerSetup } from './protocol.js';
import { type RingHost, StepRing } from './step-ring.js';
import type { StepBatch } from './steps.js';
import { WORKER_SOURCE } from './worker.js';

const { header } = PROTOCOL;
const RING_STARTS = Array.from({ length: PROTOCOL.rings }, (_, n) => ringStart(n));
/** Each start holds the calling thread for a moment, so a large pool takes several turns of the loop. */
const STARTS_PER_TURN = 4;

/** Worker threads that run batches of steps in order. `protocol.ts` describes what they share. */
export class WorkerPool implements RingHost {
  /** Set once every worker has ended. */
  ended = false;
  readonly words = new Int32Array(new SharedArrayBuffer(4 * ringStart(PROTOCOL.rings)));
  private readonly rings = RING_STARTS.map((_, n) => new StepRing(n, this));
  private readonly workers: Worker[] = [];
  private readonly ports: MessagePort[];
  private readonly sharedIds = new Set<number>();
  private failuresRead = 0;
  private busyRings = 0;
  private ending: Promise<void> | undefined;

  constructor(size: number) {
    const channels = Array.from({ length: size }, () => new MessageChannel());
    this.ports = channels.map(({ port1 }) => port1);
    try {
      this.start(channels.map(({ port2 }) => port2));
    } catch (error) {
      void this.end();
      throw error;
    }
  }

  run(ring: number, batch: StepBatch): void {
    this.rings[ring].add(batch);
  }

  /** Has the workers let go of a kernel or bank that no pending step uses. */
  forget(id: number): void {
    if (this.ending || !this.sharedIds.delete(id)) return;
    this.post({ id });
    this.wake(Infinity);
  }

  /** Ends the workers. Pending batches reject only once nothing can write to their buffers any more. */
  end(reason = 'the pool was closed', cause?: unknown): Promise<void> {
    this.ending ??= Promise.all(this.workers.map((worker) => worker.terminate())).then(() => {
      this.ended = true;
      for (const port of this.ports) port.close();
      const error = new LanewiseError('DEVICE_LOST', `The CPU's work was abandoned: ${reason}.`, { cause });
      for (const ring of this.rings) ring.abandon(error);
    });
    for (const ring of this.rings) ring.halt();
    return this.ending;
  }

  /** `Atomics.waitAsync` does not keep the process alive, so one worker does while there is work. */
  countBusy(change: 1 | -1): void {
    this.busyRings += change;
    if (this.ending) return;
    if (this.busyRings > 0) this.workers[0].ref();
    else this.workers[0].unref();
  }

  readFailures(): void {
    const failures = Atomics.load(this.words, header.failures);
    if (failures === this.failuresRead) return;
    this.failuresRead = failures;
    for (const port of this.ports) {
      for (let mail = receiveMessageOnPort(port); mail; mail = receiveMessageOnPort(port)) {
        const { ring, step, reason }: Failure = mail.message;
        this.rings[ring].fail(step, reason);
      }
    }
  }

  share({ id, module, memory }: Mail): number {
    if (!this.sharedIds.has(id)) {
      this.post({ id, module, memory });
      this.sharedIds.add(id);
    }
    return id;
  }

  wake(workers: number): void {
    Atomics.add(this.words, header.signal, 1);
    Atomics.notify(this.words, header.signal, workers);
  }

  private start(ports: readonly MessagePort[]): void {
    for (const port of ports.slice(0, STARTS_PER_TURN)) {
      const workerData: WorkerSetup = {
        protocol: PROTOCOL,
        control: this.words.buffer,
        ringStarts: RING_STARTS,
        port,
        workers: this.ports.length,
        scratch: scratchAddress(this.workers.length),
      };
      // An empty environment keeps NODE_OPTIONS from loading the application's hooks into each worker.
      const options = { eval: true, execArgv: [], env: {}, stdout: true, stderr: true };
      const worker = new Worker(WORKER_SOURCE, { ...options, workerData, transferList: [port] });
      worker.on('error', (error) => this.end(`a worker thread failed (${error.message})`, error));
      worker.on('exit', () => this.end('a worker thread stopped'));
      worker.unref();
      this.workers.push(worker);
    }
    if (ports.length <= STARTS_PER_TURN) return;
    setImmediate(() => {
      try {
        if (!this.ending) this.start(ports.slice(STARTS_PER_TURN));
      } catch (error) {
        void this.end(`a worker thread could not start (${error})`, error);
      }
    });
  }

  private post(mail: Mail): void {
    for (const port of this.ports) port.postMessage(mail);
    Atomics.add(this.words, header.mail, 1);
  }
}
