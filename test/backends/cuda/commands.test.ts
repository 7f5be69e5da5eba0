import assert from 'node:assert/strict';
import { test } from 'node:test';
import { OVERLAP_BYTES } from '../../../src/backends/cuda-family/lanes.js';
import type { Command } from '../../../src/core/backend.js';
import { KIB } from '../../../src/core/sizes.js';
import { sequence } from '../../compiler/lower/harness.js';
import { type Call, CudaModel } from '../../support/cuda-model/index.js';
import { createRandom } from '../../support/random.js';
import { launch, read, region, write } from '../cpu/programs.js';
import { commandSuite } from '../native/command-suite.js';
import { step } from '../native/step.js';
import { assertRuns, driverOn, onModel, stepKernel, until } from './on-model.js';

commandSuite({
  test: (name, body) => void test(name, () => onModel(body)),
  open: () => driverOn(new CudaModel()).open(0),
  stepKernel,
});

for (const seed of [1, 2, 3]) {
  test(`each command sees all before it, whichever stream it takes (seed ${seed})`, () =>
    onModel(
      async (backend, model) => {
        const random = createRandom(seed);
        const slots = 4;
        const allocation = backend.allocate(slots * OVERLAP_BYTES);
        const kernel = backend.load(stepKernel());
        const head = (slot: number, bytes = 4) => region(allocation, slot * OVERLAP_BYTES, bytes);
        // The first word of each slot, as running the commands one by one would leave it.
        const words = new Int32Array(slots);
        const reads: [got: Int32Array, expected: number][] = [];
        const randomCommand = (n: number): Command => {
          const slot = random.pick(sequence(slots));
          const array = new Int32Array(random.pick([1, OVERLAP_BYTES / 4]));
          const place = head(slot, array.byteLength);
          switch (random.pick(['write', 'read', 'read', 'launch', 'copy', 'zero'])) {
            case 'write':
              words[slot] = n;
              return write(array.fill(n, 0, 1), place);
            case 'read':
              reads.push([array, words[slot]]);
              return read(place, array);
            case 'launch':
              words[slot] = step(words[slot], n);
              return launch(kernel, [head(slot)], 1, n);
            case 'copy':
              words[slot] = words[(slot + 1) % slots];
              return { kind: 'copy', from: head((slot + 1) % slots), to: head(slot) };
            default:
              words[slot] = 0;
              return { kind: 'zero', to: place };
          }
        };
        const commands = [
          { kind: 'zero', to: region(allocation) } as const,
          ...sequence(500).map(randomCommand),
        ];
        await Promise.all(commands.map((command) => backend.submit([command])));
        assert.deepEqual(
          reads.map(([got]) => got[0]),
          reads.map(([, expected]) => expected),
        );
        assert.deepEqual(model.log, []);
      },
      { seed },
    ));
}

test('a large write overlaps a kernel, unless the kernel uses its memory', () =>
  onModel(async (backend, model) => {
    const [used, spare] = sequence(2).map(() => region(backend.allocate(OVERLAP_BYTES)));
    const work = launch(backend.load(stepKernel()), [used], 1);
    const streams = new Map<string, unknown>();
    model.intercept = ({ name, args }) => void streams.set(name, args[name === 'cuLaunchKernel' ? 8 : 3]);
    await backend.submit([work, write(new Uint8Array(OVERLAP_BYTES), spare), work]);
    assert.notEqual(streams.get('cuLaunchKernel'), streams.get('cuMemcpyHtoDAsync'));
    await backend.submit([launch(work.kernel, [spare], 1)]);
    assert.equal(model.callsTo('cuStreamWaitEvent'), 0);
    await backend.submit([work, write(new Uint8Array(OVERLAP_BYTES), used), work]);
    assert.equal(model.callsTo('cuStreamWaitEvent'), 2);
  }));

test('a small search stays on one stream, with one event', () =>
  onModel(async (backend, model) => {
    const buffer = region(backend.allocate(4 * KIB));
    const work = launch(backend.load(stepKernel()), [buffer], 1);
    const array = new Uint8Array(buffer.bytes);
    await backend.submit([write(array, buffer), ...new Array(20).fill(work), read(buffer, array)]);
    const counts = (['cuLaunchKernel', 'cuEventRecord', 'cuStreamWaitEvent'] as const).map((name) =>
      model.callsTo(name),
    );
    assert.deepEqual(counts, [20, 1, 0]);
  }));

test('a kernel gets all the shared memory that the device reports, and no more', () =>
  onModel(async (backend) => {
    const { maxSharedBytes } = backend.target.capabilities;
    await assertRuns(backend, { ...stepKernel(), scratchBytes: maxSharedBytes });
    await assert.rejects(assertRuns(backend, { ...stepKernel(), scratchBytes: maxSharedBytes + 1 }), {
      code: 'UNSUPPORTED',
    });
  }));

test('while the device is busy, waiting, compiling and freeing leave the event loop alone', () =>
  onModel(async (backend, model) => {
    const other = await driverOn(model).open(0);
    const [buffer, unused] = [region(backend.allocate(4)), other.allocate(4)];
    const held = model.live.deviceBytes;
    const calls: Call[] = [];
    model.intercept = (call) => void calls.push(call);
    const resume = model.pause();
    const pending = backend.submit([launch(backend.load(stepKernel()), [buffer], 1)]);
    await until(() => model.callsTo('cuEventQuery') > 0);
    backend.free(buffer.allocation);
    // This backend is idle, but the context that it shares is not.
    other.free(unused);
    for (let polls = -1; polls < model.callsTo('cuEventQuery'); ) {
      polls = model.callsTo('cuEventQuery');
      await new Promise(setImmediate);
    }
    const heldMeanwhile = model.live.deviceBytes;
    resume();
    assert.equal(heldMeanwhile, held);
    await pending;
    await until(() => model.live.deviceBytes === 0);
    await other.close();
    const slow = calls.filter(
      ({ name, onMainThread }) => onMainThread && /Synchronize|Link|Module|Primary/.test(name),
    );
    assert.deepEqual(slow, []);
    assert.ok(model.callsTo('cuEventSynchronize') > 0);
    assert.deepEqual(model.log, []);
  }));

test('memory that is freed on an idle device can be allocated again at once', () =>
  onModel(
    async (backend) => {
      const most = backend.allocate(600 * KIB);
      assert.throws(() => backend.allocate(most.bytes), { code: 'OUT_OF_MEMORY' });
      backend.free(most);
      assert.equal(backend.allocate(most.bytes).bytes, most.bytes);
      await assertRuns(backend);
    },
    { memoryBytes: 1024 * KIB },
  ));
