import assert from 'node:assert/strict';
import { getEventListeners } from 'node:events';
import { describe, it, test } from 'node:test';
import { setImmediate as nextTurn } from 'node:timers/promises';
import { KIB, MIB } from '../../src/core/sizes.js';
import { type DeviceBuffer, type JobOptions, LanewiseError } from '../../src/index.js';
import { createRandom } from '../support/random.js';
import { scriptedDevice } from './scripted-device.js';
import {
  cancelled,
  closedEarly,
  failure,
  invalid,
  mix,
  mixOnHost,
  timedOut,
  transferAway,
} from './support.js';

const LENGTH = 4;
const SEEDS = 12;
const STEPS = 250;

interface Pair {
  readonly buffer: DeviceBuffer<'i32'>;
  readonly model: Int32Array;
}

/** Issues random jobs while the script completes them in random order, then repeats on the host those that ran. */
async function randomRun(extended: boolean, seed: number) {
  const random = createRandom(seed);
  const settings = { poolBytes: 16 * KIB, zeroOnFree: seed % 2 === 0, maxInFlight: random.pick([1, 3, 256]) };
  const { device, script } = scriptedDevice(extended, settings);
  const names = ['a', 'b', 'c'];
  const openStream = (name: string) => device.stream(name, { maxInFlight: random.pick([1, 2, 256]) });
  const streams = names.map(openStream);
  const anyStream = () => random.pick([device.stream(), ...streams]);
  const controllers = [new AbortController(), new AbortController()];
  const live: Pair[] = [];
  const graphs: { k: number; x: Pair; y: Pair; graph: ReturnType<typeof device.capture> }[] = [];
  const inOrder: (() => void)[] = [];
  const outcomes: { code?: string }[] = [];

  const start = (job: (options: JobOptions) => Promise<unknown>, canCancel = true) => {
    const signal = canCancel && random.int(3) === 0 ? random.pick(controllers).signal : undefined;
    const outcome: { code?: string; ranBefore?: number } = {};
    job({ stream: anyStream(), signal }).then(
      () => Object.assign(outcome, { code: 'done' }),
      (error) => Object.assign(outcome, { code: error.code, ranBefore: script.ran.length }),
    );
    outcomes.push(outcome);
    return outcome;
  };
  const launch = (k: number, x: Pair, y: Pair | Int32Array) => {
    const onHost = y instanceof Int32Array;
    const [before, fails] = [onHost && y.slice(), random.int(10) === 0];
    if (fails) script.doomed.add(k);
    const outcome = start((options) =>
      device.launch(mix, { k, x: x.buffer, y: onHost ? y : y.buffer }, options),
    );
    inOrder.push(() => {
      const place = script.ran.indexOf(k);
      assert.ok(
        ['CANCELLED', fails ? 'COMPILE_ERROR' : 'done'].includes(outcome.code as string),
        outcome.code,
      );
      if (outcome.code === 'done') assert.ok(place >= 0);
      else if (extended) assert.ok(place < (outcome.ranBefore as number), 'it ran after it was cancelled');
      if (before) assert.deepEqual(y, outcome.code === 'done' ? mixOnHost(k, x.model, before) : before);
      else if (place >= 0) mixOnHost(k, x.model, (y as Pair).model);
    });
  };
  const read = ({ buffer, model }: Pair, canCancel: boolean) => {
    const into = new Int32Array(LENGTH).fill(-1);
    const outcome = start((options) => buffer.read({ ...options, into }), canCancel);
    inOrder.push(() => assert.deepEqual(into, outcome.code === 'done' ? model : model.map(() => -1)));
  };
  const actions: ((k: number, x: Pair, y: Pair) => unknown)[] = [
    launch,
    launch,
    (k, x) => launch(k, x, new Int32Array(LENGTH).fill(k)),
    (_k, x) => read(x, true),
    (k, x) => {
      const outcome = start((options) => x.buffer.write(Int32Array.of(k), 1, options));
      inOrder.push(() => outcome.code === 'done' && x.model.set([k], 1));
    },
    (_k, x) => {
      read(x, false);
      live.splice(live.indexOf(x), 1);
      x.buffer.dispose();
    },
    (k, x, y) => {
      const graph = device.capture((g) => g.launch(mix, { k: -k, x: x.buffer, y: y.buffer }));
      if (graphs.push({ k: -k, x, y, graph }) > 2) graphs.shift()?.graph.dispose();
    },
    () => {
      for (const { k, x, y, graph } of graphs.filter(({ x, y }) => live.includes(x) && live.includes(y))) {
        start((options) => graph.replay(options), false);
        inOrder.push(() => mixOnHost(k, x.model, y.model));
      }
    },
    () => anyStream().wait(anyStream().record()),
    () => random.int(2) === 0 && start(() => device.memory.defragment()),
    () => {
      const n = random.int(controllers.length);
      controllers[n].abort();
      controllers[n] = new AbortController();
    },
    () => {
      const n = random.int(streams.length);
      start(() => streams[n].close());
      streams[n] = openStream(names[n]);
    },
  ];

  const eagerness = random.pick([2, 6, 12]);
  for (let k = 1; k <= STEPS; k++) {
    if (live.length < 2 || (live.length < 9 && random.int(5) === 0)) {
      const model = Int32Array.from({ length: LENGTH }, (_, i) => k + i);
      live.push({ buffer: device.upload(model, undefined, { stream: anyStream() }), model });
    } else random.pick(actions)(k, random.pick(live), random.pick(live));
    for (let n = random.int(eagerness); n > 0; n--) {
      const { runnable } = script;
      await undefined;
      if (runnable.length > 0) script.step(random.pick(runnable));
    }
  }
  for (const pair of live) read(pair, false);
  for (const { buffer } of live) buffer.dispose();
  for (const { graph } of graphs) graph.dispose();
  for (const stream of streams) start(() => stream.close());
  start(() => device.memory.defragment());
  await script.drain((runnable) => random.pick(runnable));

  assert.ok(device.idle && outcomes.every(({ code }) => code !== undefined), 'something hangs');
  for (const check of inOrder) check();
  assert.deepEqual([script.handles.size, script.heldBytes], [0, 0]);
  for (const { signal } of controllers) assert.deepEqual(getEventListeners(signal, 'abort'), []);
  const { submitted, ...ended } = device.metrics().jobs;
  assert.equal(submitted, ended.completed + ended.failed + ended.cancelled);
  await device.close();
  return outcomes.map(({ code }) => code);
}

for (const extended of [true, false]) {
  describe(`the scheduler on a driver ${extended ? 'with streams and stop flags' : 'with one queue'}`, () => {
    const open = (options = {}) => {
      const { device, script } = scriptedDevice(extended, options);
      const launch = (k: number, job?: JobOptions, y: DeviceBuffer<'i32'> | Int32Array = x) =>
        device.launch(mix, { k, x: y, y }, job);
      const x = device.upload(new Int32Array(1));
      return { device, script, launch, x };
    };

    it('equals running in order, whatever completes, fails or is cancelled first', async () => {
      const seen = new Set();
      for (let seed = 0; seed < SEEDS; seed++)
        for (const code of await randomRun(extended, seed)) seen.add(code);
      assert.deepEqual([...seen].sort(), ['CANCELLED', 'COMPILE_ERROR', 'done']);
    });

    it('holds a stream at an event', async () => {
      const { device, script, launch } = open();
      const [a, b] = [device.stream('a', { maxInFlight: 1 }), device.stream('b')];
      for (const k of [1, 2]) launch(k, { stream: a });
      const event = a.record();
      b.wait(event);
      launch(3, { stream: b }, device.alloc('i32', 1, { stream: b }));
      assert.deepEqual([event.reached, a.idle, b.idle, device.idle], [false, false, false, false]);
      await Promise.all([script.drain(), event.synchronize()]);
      assert.deepEqual(script.ran, [1, 2, 3]);
      assert.deepEqual([event.reached, a.idle, b.idle, device.idle], [true, true, true, true]);
    });

    it('gives the driver no more than maxInFlight jobs, and refuses one over maxQueued', async () => {
      const { device, script, launch } = open();
      await script.drain();
      const stream = device.stream('narrow', { maxInFlight: 2, maxQueued: 3 });
      const accepted = [1, 2, 3, 4, 5].map((k) => launch(k, { stream }));
      await assert.rejects(launch(6, { stream }), failure('QUEUE_FULL', /"narrow" has 3 jobs waiting/));
      assert.deepEqual([script.pending.length, stream.inFlight, stream.queued], [2, 2, 3]);
      await script.drain((runnable) => {
        assert.ok(script.pending.length <= 2);
        return runnable[0];
      });
      await Promise.all(accepted);
      assert.deepEqual(script.ran, [1, 2, 3, 4, 5]);
    });

    it('never refuses producers that await ready(), and serves them in turn', async () => {
      const { device, script, launch } = open();
      const stream = device.stream('shared', { maxInFlight: 1, maxQueued: 2 });
      const produce = async (id: number) => {
        const jobs = [];
        for (let n = 0; n < 20; n++) {
          await stream.ready();
          stream.wait(device.stream().record());
          using y = device.alloc('i32', 1, { stream });
          jobs.push(launch(id, { stream }, y));
          assert.ok(stream.queued <= 2);
        }
        await Promise.all(jobs);
      };
      const producers = Promise.all([1, 2, 3, 4].map(produce));
      while (script.ran.length < 80) await Promise.race([script.drain(), producers]);
      await producers;
      assert.equal(new Set(script.ran.slice(0, 8)).size, 4);
    });

    it('drops waiting work at once, which never runs and leaves host arrays alone', async () => {
      const { device, script, launch, x } = open();
      const controller = new AbortController();
      const { signal } = controller;
      const [y, into] = [Int32Array.of(7), Int32Array.of(8)];
      const first = launch(1);
      const graph = device.capture((g) => g.launch(mix, { k: 5, x, y }));
      const dropped = [
        device.batch((batch) => [batch.launch(mix, { k: 4, x, y: x }), batch.zero(x)], { signal }),
        launch(2, { signal }),
        launch(3, { signal }, y),
        graph.replay({ signal }),
        x.write(Int32Array.of(9), 0, { signal }),
        x.read({ signal, into }),
      ];
      const last = x.read();
      controller.abort('enough');
      for (const job of dropped) await assert.rejects(job, { code: 'CANCELLED', cause: 'enough' });
      await Promise.all([script.drain(), first]);
      assert.deepEqual([script.ran, y[0], into[0], ...(await last)], [[1], 7, 8, 1]);
    });

    it('rejects a read whose signal stops the launch before it', async () => {
      const { script, launch, x } = open();
      await script.drain();
      const controller = new AbortController();
      const jobs = [launch(1, { signal: controller.signal }), x.read({ signal: controller.signal })];
      controller.abort();
      await Promise.all([...jobs.map((job) => assert.rejects(job, cancelled)), script.drain()]);
    });

    it('times out jobs and waits, frees their places, and leaves no timer', async (t) => {
      t.mock.timers.enable({ apis: ['setTimeout'] });
      const { device, script, launch } = open();
      const stream = device.stream('slow', { maxInFlight: 1, maxQueued: 1 });
      const first = launch(1, { stream });
      const late = assert.rejects(launch(2, { stream, timeoutMs: 50 }), timedOut);
      const waits = [stream.ready({ timeoutMs: 49 }), device.synchronize({ timeoutMs: 49 })];
      t.mock.timers.tick(49);
      await Promise.all(waits.map((wait) => assert.rejects(wait, timedOut)));
      assert.equal(stream.queued, 1);
      t.mock.timers.tick(1);
      await Promise.all([late, stream.ready()]);
      t.mock.timers.reset();
      const timers = () => process.getActiveResourcesInfo().filter((kind) => kind === 'Timeout').length;
      const before = timers();
      const inTime = [launch(3, { stream, timeoutMs: 1e6 }), stream.synchronize({ timeoutMs: 1e6 })];
      await Promise.all([script.drain(), first, ...inTime]);
      assert.deepEqual([script.ran, device.metrics().jobs.timedOut], [[1, 3], 1]);
      assert.equal(timers(), before);
    });

    it('rejects all that is unfinished at close, though nobody awaits it yet', async () => {
      const { device, script, launch, x } = open({ maxInFlight: 2 });
      const arena = device.arena();
      arena.bind('y', Int32Array.of(1));
      const y = Int32Array.of(7);
      const jobs = [
        launch(1),
        launch(2, {}, y),
        device.launch(mix, { k: 3, x, y }, { debug: true }),
        x.read(),
        x.write(y),
        arena.launch(mix, { k: 4, x }).download(),
        device.synchronize(),
        device.unified('i32', 1).prefetch(),
      ];
      const full = device.stream('full', { maxQueued: 1 });
      jobs.push(launch(5, { stream: full }));
      jobs.push(full.ready());
      await Promise.all([device.close(), script.drain()]);
      await nextTurn();
      for (const job of jobs) await assert.rejects(job, closedEarly);
      assert.deepEqual([script.ran, y[0]], [[], 7]);
    });

    it('notices an input that is detached under a cancellable launch', async () => {
      const { device, script } = open();
      const [x, y] = [Int32Array.of(1), Int32Array.of(2)];
      const job = device.launch(mix, { k: 1, x, y }, { timeoutMs: 1e6 });
      transferAway(x);
      await Promise.all([assert.rejects(job, invalid(/detached/)), script.drain()]);
      assert.equal(y[0], 2);
    });
  });
}

test('streams that share nothing, or only read it, do not wait for each other', async () => {
  const { device, script } = scriptedDevice(true);
  const x = device.upload(new Int32Array(1));
  await script.drain();
  for (const k of [1, 2, 3]) device.launch(mix, { k, x, y: new Int32Array(1) }, { stream: `${k}` });
  await script.drain();
  assert.deepEqual(script.ran, [3, 2, 1]);
});

test('a loop that awaits nothing does not take new memory each time round', async () => {
  for (const [length, stream, most] of [
    [1, 'other', 256 * MIB],
    [130 * MIB, 'main', 520 * MIB],
  ] as const) {
    const { device, script } = scriptedDevice(true, { poolBytes: 2 ** 40 });
    script.backend.allocate = (bytes) => {
      assert.ok(script.allocations.add({ bytes }) && script.heldBytes <= most);
      return { bytes };
    };
    for (let k = 0; k < 50; k++) {
      using y = device.alloc('i32', length);
      device.launch(mix, { k, x: y, y }, { stream });
    }
    await nextTurn();
    assert.equal(device.metrics().jobs.submitted, 50);
  }
});

test('the failure of work that nobody awaits is reported once, by the next call to finish', async (t) => {
  const { device, script } = scriptedDevice(false);
  const lost = failure('DEVICE_LOST', /upload failed/);
  const fail = () => Promise.reject(new LanewiseError('DEVICE_LOST', 'The upload failed.'));
  t.mock.method(script.backend, 'submit', fail, { times: 1 });
  const buffer = device.upload(Int32Array.of(1));
  await Promise.all([assert.rejects(buffer.read(), lost), buffer.read(), script.drain()]);
  t.mock.method(script.backend, 'submit', fail, { times: 1 });
  device.upload(Int32Array.of(1));
  await assert.rejects(device.synchronize({ signal: AbortSignal.abort() }), cancelled);
  await assert.rejects(device.synchronize(), lost);
  await device.synchronize();
});
