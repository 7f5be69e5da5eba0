import assert from 'node:assert/strict';
import { setImmediate as nextTurn } from 'node:timers/promises';
import { signatureOf } from '../../src/compiler/frontend/signature.js';
import {
  type Allocation,
  type Backend,
  type Command,
  hasLostItsArray,
  type LaunchCommand,
  type Region,
} from '../../src/core/backend.js';
import type { NativeGraph, SubmitOptions, Work } from '../../src/core/backend-extensions.js';
import { LanewiseError } from '../../src/index.js';
import { DeviceRuntime } from '../../src/runtime/device.js';
import type { RuntimeOptions } from '../../src/runtime/device-options.js';
import { CPU_LIKE } from '../support/capabilities.js';
import { bytesIn, hostBackend } from '../support/host-backend.js';
import { mix, mixOnHost } from './support.js';

const K_OFFSET = signatureOf(mix.args).scalars[0].offset;

interface Submission {
  readonly left: Command[];
  readonly stream: object | undefined;
  readonly after: readonly Promise<void>[];
  readonly promise: Promise<void>;
  readonly settle: (error?: unknown) => void;
}

const keyOf = ({ params }: LaunchCommand) =>
  new DataView(params.buffer, params.byteOffset).getInt32(K_OFFSET, true);

function wordsIn(region: Region) {
  const { buffer, byteOffset, length } = bytesIn(region);
  return new Int32Array(buffer, byteOffset, length / 4);
}

function regionsOf(command: Command): readonly Region[] {
  if (command.kind === 'launch') return command.buffers;
  if (command.kind === 'copy') return [command.from, command.to];
  return [command.kind === 'read' ? command.from : command.to];
}

/** A driver that runs `mix` and transfers, one command at a time and only when the test says so. */
export class Script {
  /** The `k` of each launch that has run. */
  readonly ran: number[] = [];
  /** The `k` of launches that are to fail. */
  readonly doomed = new Set<number>();
  readonly pending: Submission[] = [];
  readonly allocations = new Set<Allocation>();
  /** Streams, graphs and flags that have not been given back. */
  readonly handles = new Set<object>();
  readonly backend: Backend;
  private readonly host: Backend;

  /** Without `extended`, it has one queue and no graphs or flags. */
  constructor(extended: boolean) {
    const host = hostBackend('Script', { format: 'wasm', capabilities: CPU_LIKE }, (command) => {
      const [x, y, flag] = command.buffers.map(wordsIn);
      if (flag?.[0]) return;
      this.ran.push(keyOf(command));
      mixOnHost(keyOf(command), x, y);
    });
    this.host = host;
    const allocate = (bytes: number) => {
      const allocation = host.allocate(bytes);
      this.allocations.add(allocation);
      return allocation;
    };
    const hold = <T extends object>(handle: T) => {
      this.handles.add(handle);
      return handle;
    };
    const letGo = (handle: object) => assert.ok(this.handles.delete(handle), 'given back twice');
    const takeFlag = () => {
      const region = hold({ allocation: allocate(4), offset: 0, bytes: 4 });
      wordsIn(region).fill(0);
      const dispose = () => {
        letGo(region);
        this.allocations.delete(region.allocation);
      };
      return { region, raise: () => void wordsIn(region).fill(1), dispose };
    };
    this.backend = {
      ...host,
      ...(extended && {
        streams: { open: () => hold({}), close: letGo },
        graphs: { record: (commands): NativeGraph => hold({ commands }), free: letGo },
        stopFlags: { take: takeFlag },
      }),
      allocate,
      free: (allocation) =>
        void Promise.allSettled(this.pending.map(({ promise }) => promise)).then(() =>
          this.allocations.delete(allocation),
        ),
      submit: (commands, options) => this.submit(commands, options),
      close: async () => assert.equal(this.pending.length, 0),
    };
  }

  get heldBytes() {
    return [...this.allocations].reduce((total, { bytes }) => total + bytes, 0);
  }

  /** The submissions that the contract allows to go on now. */
  get runnable() {
    const { pending } = this;
    return pending.filter(
      (submission) =>
        pending.find(({ stream }) => stream === submission.stream) === submission &&
        !pending.some(({ promise }) => submission.after.includes(promise)),
    );
  }

  /** Runs a submission's next command, or settles it. */
  step(submission: Submission): void {
    const { left, settle } = submission;
    const fails = left.some((command) => command.kind === 'launch' && this.doomed.has(keyOf(command)));
    const command = fails ? undefined : left.shift();
    if (command) {
      for (const { allocation } of regionsOf(command))
        assert.ok(this.allocations.has(allocation), `a ${command.kind} names freed memory`);
      if (!hasLostItsArray(command)) void this.host.submit([command]);
      return;
    }
    this.pending.splice(this.pending.indexOf(submission), 1);
    settle(fails ? new LanewiseError('COMPILE_ERROR', 'The script fails this launch.') : undefined);
  }

  /** Runs until nothing is left. By default the newest work that is allowed goes first. */
  async drain(choose = (runnable: Submission[]) => runnable.at(-1)): Promise<void> {
    for (;;) {
      await nextTurn();
      if (!choose(this.runnable)) return;
      for (let next = choose(this.runnable); next; next = choose(this.runnable)) {
        this.step(next);
        await undefined;
      }
    }
  }

  private submit(work: readonly Work[], options?: SubmitOptions): Promise<void> {
    const { stream, after = [] } = options ?? {};
    assert.ok(!stream || this.handles.has(stream), 'the stream is closed');
    const left = work.flatMap((item): readonly Command[] => {
      if (item.kind !== 'replay') return [item];
      assert.ok(this.handles.has(item.graph), 'the graph is freed');
      return item.graph.commands;
    });
    let settle!: Submission['settle'];
    const promise = new Promise<void>((resolve, reject) => {
      settle = (error) => (error ? reject(error) : resolve());
    });
    this.pending.push({ left, stream, after, promise, settle });
    return promise;
  }
}

export function scriptedDevice(extended: boolean, options?: RuntimeOptions) {
  const script = new Script(extended);
  return { script, device: new DeviceRuntime(script.backend, options) };
}
