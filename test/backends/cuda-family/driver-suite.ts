import assert from 'node:assert/strict';
import { test } from 'node:test';
import { setTimeout as sleep } from 'node:timers/promises';
import * as cuda from '../../../src/backends/cuda/api/constants.js';
import type { SHARED_FUNCTIONS } from '../../../src/backends/cuda-family/functions.js';
import { OVERLAP_BYTES } from '../../../src/backends/cuda-family/lanes.js';
import { addressOf } from '../../../src/backends/cuda-family/memory.js';
import { PREFETCH_BYTES } from '../../../src/backends/cuda-family/recorder.js';
import type { Backend, Region } from '../../../src/core/backend.js';
import { ADVICE } from '../../../src/core/backend-extensions.js';
import { sequence } from '../../compiler/lower/harness.js';
import type { Call, DriverModel } from '../../support/cuda-model/driver/model.js';
import type { Settings } from '../../support/cuda-model/index.js';
import { launch, read, region, write } from '../cpu/programs.js';
import { until } from '../cuda/on-model.js';
import {
  type Extended,
  extensionSuite,
  loadOn,
  readWords,
  replay,
  spinProgram,
} from '../native/extension-suite.js';
import { step, stepProgram } from '../native/step.js';

export type Model = DriverModel<typeof SHARED_FUNCTIONS>;

export interface DriverSubject {
  /** Runs the body on a device of a new model, and closes it. */
  on(body: (backend: Backend, model: Model) => Promise<void>, settings?: Partial<Settings>): Promise<void>;
  open(): Promise<Backend>;
}

const DAY_MS = 86_400_000;
const copy = (from: Region, to: Region) => ({ kind: 'copy', from, to }) as const;

function watch(model: Model): Call[] {
  const calls: Call[] = [];
  model.intercept = (call) => void calls.push(call);
  return calls;
}

/** A word that holds 1, launches of `step` on it, and a kernel that runs until its flag is raised. All are loaded. */
export async function prepare(backend: Extended) {
  const [x, done] = [region(backend.allocate(4)), region(backend.allocate(4))];
  const [stepper, spinner] = [stepProgram(), spinProgram()].map((program) => loadOn(backend, program));
  const [raised, flag] = [backend.stopFlags.take(), backend.stopFlags.take()];
  raised.raise();
  await backend.submit([
    launch(stepper, [x], 1),
    launch(spinner, [done, raised.region], 1),
    write(Int32Array.of(1), x),
  ]);
  return {
    x,
    flag,
    stepBy: (scalar: number) => launch(stepper, [x], 1, scalar),
    spin: launch(spinner, [done, flag.region], 1),
  };
}

/** What the extensions have to ask of a CUDA or HIP driver, beside what every backend's do. */
export function driverSuite({ on, open }: DriverSubject): void {
  const onDevice = (
    name: string,
    body: (backend: Extended, model: Model) => Promise<void>,
    settings?: Partial<Settings>,
  ) => void test(name, () => on(body as Parameters<typeof on>[0], settings));

  extensionSuite({
    test: onDevice,
    open,
    extensions: ['streams', 'graphs', 'timestamps', 'unified', 'pinned', 'stopFlags'],
  });

  onDevice(
    'the device does the waiting between streams, and a third stream runs on',
    async (backend, model) => {
      const { x, flag, stepBy, spin } = await prepare(backend);
      const [waiting, free] = [backend.streams.open(), backend.streams.open()];
      const [launches, waits] = [model.callsTo('cuLaunchKernel'), model.callsTo('cuEventSynchronize')];
      const first = backend.submit([spin, stepBy(2)]);
      await until(() => model.callsTo('cuEventSynchronize') > waits);
      const second = backend.submit([stepBy(3)], { stream: waiting, after: [first] });
      await until(() => model.callsTo('cuLaunchKernel') === launches + 3);
      await backend.submit([{ kind: 'zero', to: region(backend.allocate(4)) }], { stream: free });
      flag.raise();
      await second;
      assert.deepEqual(await readWords(backend, x), [step(step(1, 2), 3)]);
    },
  );

  onDevice(
    'streams that come and go, and graphs that are freed, take nothing more',
    async (backend, model) => {
      const { stepBy } = await prepare(backend);
      const round = async () => {
        const [stream, graph] = [backend.streams.open(), backend.graphs.record([stepBy(1)])];
        const destroyed = model.callsTo('cuGraphExecDestroy');
        await backend.submit([replay(graph)], { stream, times: new Float64Array(2) });
        backend.streams.close(stream);
        backend.graphs.free(graph);
        await until(() => model.callsTo('cuGraphExecDestroy') > destroyed);
        return model.live;
      };
      assert.deepEqual(await round(), await round());
    },
  );

  onDevice('a replay is one call, and waits for a large write on the other lane', async (backend, model) => {
    const { stepBy } = await prepare(backend);
    const large = region(backend.allocate(OVERLAP_BYTES));
    const graph = backend.graphs.record(sequence(50, (n) => ({ ...stepBy(n), buffers: [large] })));
    const words = new Int32Array(OVERLAP_BYTES / 4);
    await backend.submit([replay(graph)]);
    const calls = watch(model);
    await backend.submit([write(words, large), replay(graph), read(large, words)]);
    assert.equal(words[0], sequence(50).reduce(step, 0));
    assert.deepEqual(
      calls.map(({ name }) => name).filter((name) => name.includes('Launch')),
      ['cuGraphLaunch'],
    );
  });

  onDevice(
    'a graph that the driver cannot make loses neither the device nor the next graph',
    async (backend, model) => {
      const { x, stepBy } = await prepare(backend);
      for (const name of ['cuLaunchKernel', 'cuGraphInstantiate'] as const) {
        model.failNext(name, cuda.CUDA_ERROR_OUT_OF_MEMORY);
        await assert.rejects(backend.submit([replay(backend.graphs.record([stepBy(2)]))]), {
          code: 'OUT_OF_MEMORY',
        });
      }
      await backend.submit([replay(backend.graphs.record([stepBy(3)]))]);
      assert.deepEqual(await readWords(backend, x), [step(1, 3)]);
    },
  );

  onDevice('times stay on one clock, and as fine, after a month', async (backend, model) => {
    const { stepBy } = await prepare(backend);
    const times = new Float64Array(60);
    for (const [n, stream] of [undefined, backend.streams.open(), undefined].entries()) {
      await backend.submit(sequence(10, stepBy), { stream, times: times.subarray(20 * n, 20 * n + 20) });
      if (n === 0) model.passTime(30 * DAY_MS);
    }
    // A float of a month's milliseconds moves in steps of 256.
    assert.ok(times.every((time, n) => n === 0 || time > times[n - 1]));
    assert.equal(Math.round((times[59] - times[0]) / DAY_MS), 30);
  });

  onDevice('advice and prefetches reach the driver with their range and side', async (backend, model) => {
    const { unified } = backend;
    const part = region(unified.allocate(256 + PREFETCH_BYTES + 8), 256);
    const calls = watch(model);
    for (const advice of ADVICE)
      for (const isSet of [true, false]) unified.advise?.(part, advice, isSet ? 'device' : 'host', isSet);
    await unified.prefetch?.(part, 'host');
    await unified.prefetch?.({ ...part, bytes: 8 }, 'device');
    const argumentsOf = (wanted: string, count: number) =>
      calls.filter(({ name }) => name === wanted).map(({ args }) => args.slice(0, count));
    // The header numbers them from 1 in this order, each followed by its undoing.
    assert.deepEqual(
      argumentsOf('cuMemAdvise', 4),
      sequence(6, (n) => [addressOf(part), part.bytes, n + 1, n % 2 ? -1 : 0]),
    );
    assert.deepEqual(argumentsOf('cuMemPrefetchAsync', 3), [
      [addressOf(part), PREFETCH_BYTES, -1],
      [addressOf(part, PREFETCH_BYTES), 8, -1],
      [addressOf(part), 8, 0],
    ]);
    assert.deepEqual(model.log, []);
  });

  onDevice(
    'a hint that is malformed or refused is an error, and the device works on',
    async (backend, model) => {
      const { unified } = backend;
      const [memory, plain] = [unified.allocate(8), backend.allocate(8)];
      for (const wrong of [region(plain), region(memory, 4, 8)]) {
        assert.throws(() => unified.advise?.(wrong, 'read-mostly', 'host', true), {
          code: 'INVALID_ARGUMENT',
        });
        await assert.rejects(async () => unified.prefetch?.(wrong, 'host'), { code: 'INVALID_ARGUMENT' });
      }
      model.failNext('cuMemPrefetchAsync', cuda.CUDA_ERROR_INVALID_VALUE);
      await assert.rejects(async () => unified.prefetch?.(region(memory), 'device'), { code: 'UNSUPPORTED' });
      await backend.submit([{ kind: 'zero', to: region(memory) }]);
      backend.free(memory);
      assert.throws(() => unified.advise?.(region(memory), 'read-mostly', 'host', true), {
        code: 'USE_AFTER_CLOSE',
      });
    },
  );

  onDevice(
    'managed memory is not offered where the host may not touch it beside kernels',
    async (backend) => assert.equal(backend.unified, undefined),
    { attributes: { [cuda.CU_DEVICE_ATTRIBUTE_CONCURRENT_MANAGED_ACCESS]: 0 } },
  );

  onDevice('memory is pinned on another thread, and its copies wait for that', async (backend, model) => {
    const { x } = await prepare(backend);
    const calls = watch(model);
    const memory = backend.pinned.allocate(8);
    const { bytes } = memory.view(0, 8);
    const graph = backend.graphs.record([copy(x, region(memory, 4))]);
    await backend.submit([copy(x, region(memory, 0, 4))]);
    await backend.submit([replay(graph)]);
    assert.deepEqual([...bytes], [1, 0, 0, 0, 1, 0, 0, 0]);
    const [first] = calls.filter(({ name }) => /Register|Memcpy/.test(name));
    assert.deepEqual([first.name, first.onMainThread], ['cuMemHostRegister', false]);

    await assert.rejects(backend.submit([copy(region(memory, 0, 4), region(memory, 4))]), {
      code: 'UNSUPPORTED',
    });
    model.failNext('cuMemHostRegister', cuda.CUDA_ERROR_OUT_OF_MEMORY);
    await assert.rejects(backend.submit([copy(region(backend.pinned.allocate(4)), x)]), {
      code: 'OUT_OF_MEMORY',
    });
    assert.deepEqual(await readWords(backend, x), [1]);
  });

  onDevice(
    'a fault during a stoppable kernel rejects the work that waits to be loaded',
    async (backend, model) => {
      const { x, flag, spin } = await prepare(backend);
      const launches = model.callsTo('cuLaunchKernel');
      const running = sequence(2, () =>
        assert.rejects(backend.submit(new Array(256).fill(spin)), { code: 'DEVICE_LOST' }),
      );
      await until(() => model.callsTo('cuLaunchKernel') === launches + 512);
      const waiting = assert.rejects(backend.submit([launch(loadOn(backend, stepProgram()), [x], 1)]), {
        code: 'DEVICE_LOST',
      });
      await sleep(10);
      model.fault();
      await Promise.all([...running, waiting]);
      flag.raise();
      flag.dispose();
    },
  );

  onDevice('free memory is measured anew each time', async (backend) => {
    const before = backend.freeBytes();
    backend.allocate(1024);
    assert.equal(backend.freeBytes(), before - 1024);
  });
}
