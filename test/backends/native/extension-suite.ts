import assert from 'node:assert/strict';
import { setImmediate, setTimeout as sleep } from 'node:timers/promises';
import { setFlagsFromString } from 'node:v8';
import { runInNewContext } from 'node:vm';
import { compileProgram } from '../../../src/compiler/compile-program.js';
import type { Program } from '../../../src/compiler/ir/program.js';
import { i32 } from '../../../src/compiler/ir/values.js';
import type { Backend, Region } from '../../../src/core/backend.js';
import type { BackendExtensions, HostView, NativeGraph, Work } from '../../../src/core/backend-extensions.js';
import { sequence } from '../../compiler/lower/harness.js';
import { createRandom } from '../../support/random.js';
import { build, launch, read, region, write } from '../cpu/programs.js';
import { step, stepProgram } from './step.js';

/** A backend as a test sees it, which names only the extensions that it was declared for. */
export type Extended = Backend & Required<BackendExtensions>;

export interface ExtensionSubject {
  /** Declares a test whose body gets an open device. */
  test(name: string, body: (backend: Backend) => Promise<void>): void;
  /** Another device, for the test to close. */
  open(): Promise<Backend>;
  /** Exactly those that the backend has. */
  extensions: readonly (keyof BackendExtensions)[];
  /** False for a driver model that runs each kernel to its end on the calling thread. */
  runsBesideHost?: boolean;
}

const EXTENSIONS = ['streams', 'graphs', 'timestamps', 'unified', 'pinned', 'stopFlags'] as const;
const GONE = { code: 'USE_AFTER_CLOSE' };

export const replay = (graph: NativeGraph): Work => ({ kind: 'replay', graph });
export const loadOn = (backend: Backend, program: Program) =>
  backend.load(compileProgram(program, backend.target));
const wordsOf = ({ bytes }: HostView) => new Int32Array(bytes.buffer, bytes.byteOffset, bytes.length / 4);

/** Waits for the flag, and then stores 1 in x[0]. */
export const spinProgram = (): Program =>
  build(['i32', 'i32'], (b, x, memory) => {
    b.loop([], [], () => {
      const [flag] = b.effect({ op: 'atomic', memory, kind: 'load' }, [i32(0)], ['i32']);
      b.if(b.ne(flag, 0), () => b.break());
      return [];
    });
    b.store(x, i32(0), i32(1));
  });

export async function collectUntil(done: () => boolean): Promise<boolean> {
  setFlagsFromString('--expose-gc');
  const collect: () => void = runInNewContext('gc');
  for (let attempt = 0; attempt < 200 && !done(); attempt++) {
    await sleep(20);
    collect();
  }
  return done();
}

export async function readWords(backend: Backend, from: Region): Promise<number[]> {
  const words = new Int32Array(from.bytes / 4);
  await backend.submit([read(from, words)]);
  return [...words];
}

/** A word of device memory that holds `value`, and launches of `step` on it. */
async function counter(backend: Backend, value: number) {
  const x = region(backend.allocate(4));
  await backend.submit([write(Int32Array.of(value), x)]);
  const kernel = loadOn(backend, stepProgram());
  return {
    x,
    stepBy: (scalar: number) => launch(kernel, [x], 1, scalar),
    now: async () => (await readWords(backend, x))[0],
  };
}

type Test = (name: string, body: (backend: Extended) => Promise<void>) => void;
type Open = () => Promise<Extended>;

function graphTests(test: Test, open: Open): void {
  test('a graph recorded while its kernel compiles replays among other commands, many at a time', async (backend) => {
    const { stepBy, now } = await counter(backend, 1);
    const commands = [stepBy(2), stepBy(3)];
    const graph = backend.graphs.record(commands);
    for (const { params } of commands) params.fill(0xff);
    const rounds = sequence(150);
    await Promise.all(rounds.map((n) => backend.submit([stepBy(n), replay(graph), replay(graph)])));
    assert.equal(await now(), rounds.flatMap((n) => [n, 2, 3, 2, 3]).reduce(step, 1));
    backend.graphs.free(graph);
  });

  test('a graph copies and zeroes at any offset and size, and may be empty', async (backend) => {
    const allocation = backend.allocate(32);
    const bytes = Uint8Array.from(sequence(32, (n) => n + 1));
    const expected = bytes.slice().fill(0, 1, 11).fill(0, 13, 15).copyWithin(25, 10, 17);
    const graphs = [
      backend.graphs.record([
        { kind: 'zero', to: region(allocation, 1, 10) },
        { kind: 'zero', to: region(allocation, 13, 2) },
        { kind: 'zero', to: region(allocation, 20, 0) },
        { kind: 'copy', from: region(allocation, 0, 0), to: region(allocation, 32, 0) },
        { kind: 'copy', from: region(allocation, 10, 7), to: region(allocation, 25, 7) },
      ]),
      backend.graphs.record([]),
    ];
    await backend.submit([
      write(bytes, region(allocation)),
      ...graphs.map(replay),
      read(region(allocation), bytes),
    ]);
    assert.deepEqual(bytes, expected);
  });

  test('a freed graph, or one with freed memory, serves the replays already submitted and no more', async (backend) => {
    const { x, stepBy } = await counter(backend, 4);
    const [first, second, unused] = [5, 6, 7].map((scalar) => backend.graphs.record([stepBy(scalar)]));
    const result = new Int32Array(1);
    const pending = backend.submit([replay(first), replay(second), read(x, result)]);
    backend.graphs.free(first);
    backend.graphs.free(first);
    const refused = [backend.submit([replay(first)])];
    backend.free(x.allocation);
    refused.push(backend.submit([replay(second)]));
    await Promise.all([pending, ...refused.map((submission) => assert.rejects(submission, GONE))]);
    assert.equal(result[0], step(step(4, 5), 6));
    backend.graphs.free(second);
    backend.graphs.free(unused);
  });

  test('a graph whose kernel is refused rejects its replays, and no others', async (backend) => {
    const { x, stepBy, now } = await counter(backend, 9);
    const broken = backend.load({ ...stepBy(0).kernel.compiled, code: Uint8Array.of(1, 2, 3) });
    const graph = backend.graphs.record([stepBy(1), launch(broken, [x], 1)]);
    await assert.rejects(backend.submit([replay(graph)]), { code: 'COMPILE_ERROR' });
    assert.equal(await now(), 9);
    backend.graphs.free(graph);
  });

  test('graphs may lose their memory or their device before they are built', async () => {
    const device = await open();
    const { x, stepBy } = await counter(device, 0);
    device.graphs.record([{ kind: 'zero', to: x }, stepBy(1)]);
    device.free(x.allocation);
    const kept = device.graphs.record([(await counter(device, 0)).stepBy(1)]);
    await device.close();
    device.graphs.free(kept);
    assert.throws(() => device.graphs.record([]), GONE);
  });
}

function timestampTests(test: Test, hasGraphs: boolean): void {
  test('each launch and replay gets a start and an end, in order, within the time that it took', async (backend) => {
    const { x, stepBy } = await counter(backend, 0);
    await backend.submit([stepBy(0)]);
    const graphs = hasGraphs ? [[stepBy(1), stepBy(2), stepBy(3)], [stepBy(4)], []] : [];
    const replays = graphs.map((commands) => replay(backend.graphs.record(commands)));
    const timed = [...replays, ...sequence(300, stepBy)];
    const times = new Float64Array(2 * timed.length + 2).fill(NaN);
    const before = performance.now();
    await backend.submit([{ kind: 'zero', to: x }, ...timed], { times: times.subarray(0, -2) });
    await sleep(20);
    await backend.submit([stepBy(1), read(x, new Int32Array(1))], { times: times.subarray(-2) });
    const elapsed = performance.now() - before;
    assert.ok(times.every(Number.isFinite));
    assert.deepEqual(times, times.toSorted());
    const [first, paused, resumed, last] = [0, -3, -2, -1].map((n) => times.at(n) as number);
    assert.ok(paused > first && resumed - paused >= 15 && last - first <= elapsed + 1);
  });
}

function streamTests(test: Test, open: Open): void {
  test('work that hops between streams keeps the order that `after` gives it', async (backend) => {
    const { stepBy, now } = await counter(backend, 1);
    const streams = [undefined, backend.streams.open(), backend.streams.open()];
    const random = createRandom(1);
    const scalars = sequence(120);
    const submitted = [backend.submit([])];
    for (const scalar of scalars) {
      // An empty submission has to pass its wait on.
      if (random.int(3) === 0)
        submitted.push(backend.submit([], { stream: random.pick(streams), after: submitted.slice(-1) }));
      submitted.push(
        backend.submit([stepBy(scalar)], { stream: random.pick(streams), after: submitted.slice(-1) }),
      );
    }
    for (const stream of streams) if (stream) backend.streams.close(stream);
    await Promise.all(submitted);
    assert.equal(await now(), scalars.reduce(step, 1));
    await assert.rejects(backend.submit([], { stream: streams[1] }), GONE);
  });

  test('a stream follows work that failed, and sees what an awaited read put in its array', async (backend) => {
    const { x, stepBy } = await counter(backend, 2);
    const stream = backend.streams.open();
    const y = region(backend.allocate(4));
    const relay = new Int32Array(1);
    const broken = backend.load({ ...stepBy(0).kernel.compiled, code: Uint8Array.of(1, 2, 3) });
    const reading = backend.submit([stepBy(3), read(x, relay)]);
    const failing = backend.submit([launch(broken, [x], 1)]);
    const following = backend.submit([write(relay, y)], { stream, after: [failing] });
    await Promise.all([reading, assert.rejects(failing, { code: 'COMPILE_ERROR' }), following]);
    assert.deepEqual(await readWords(backend, y), [step(2, 3)]);
    backend.streams.close(stream);
  });

  test('freeing and closing wait for every stream', async () => {
    const device = await open();
    const { x, stepBy } = await counter(device, 3);
    const result = new Int32Array(1);
    const stream = device.streams.open();
    const pending = device.submit([stepBy(1), stepBy(2), read(x, result)], { stream });
    device.free(x.allocation);
    const reuse = device.submit([{ kind: 'zero', to: region(device.allocate(4)) }]);
    await device.close();
    assert.equal(result[0], step(step(3, 1), 2));
    await Promise.all([pending, reuse]);
    device.streams.close(stream);
    assert.throws(() => device.streams.open(), GONE);
  });
}

/** What a view that was kept may show: nothing, or else the memory as it was. */
function assertIntact(words: Int32Array, value: number): void {
  assert.equal(words[0], words.length > 0 ? value : undefined);
}

function viewTests(test: Test, open: Open, kind: 'unified' | 'pinned'): void {
  test(`a view of ${kind} memory has a buffer of its own, and calls back when that is out of reach`, async (backend) => {
    const memory = backend[kind].allocate(1024);
    const other = memory.view(256, 4);
    let calls = 0;
    (() => {
      const view = memory.view(256, 4);
      const words = wordsOf(view);
      assert.notEqual(words.buffer, other.bytes.buffer);
      words[0] = 7;
      view.revoke(() => calls++);
      assert.equal(calls, words.length === 0 ? 1 : 0);
    })();
    assert.ok(await collectUntil(() => calls === 1));
    assert.deepEqual([...wordsOf(other)], [7]);
    assert.equal(memory.view(1024, 0).bytes.length, 0);
    assert.throws(() => memory.view(1021, 4), { code: 'INVALID_ARGUMENT' });
    backend.free(memory);
    assert.throws(() => memory.view(0, 4), GONE);
  });

  test(`a view kept after ${kind} memory is freed, or its device closed, touches nothing else`, async () => {
    const device = await open();
    const [freed, kept] = [1, 2].map((value) => {
      const memory = device[kind].allocate(4);
      return { memory, words: wordsOf(memory.view(0, 4)).fill(value) };
    });
    device.free(freed.memory);
    wordsOf(device[kind].allocate(4).view(0, 4)).fill(3);
    assertIntact(freed.words, 1);
    await device.close();
    assertIntact(freed.words, 1);
    assertIntact(kept.words, 2);
  });
}

function unifiedTests(test: Test): void {
  test('kernels and transfers work on the unified memory that the host sees', async (backend) => {
    const memory = backend.unified.allocate(512);
    const words = wordsOf(memory.view(256, 12));
    const kernel = loadOn(backend, stepProgram());
    for (const round of [1, 2]) {
      words.set([round, 20, 30]);
      await backend.submit([launch(kernel, [region(memory, 256)], 2, 9)]);
      assert.deepEqual([...words], [step(round, 9), step(20, 9), 30]);
    }
    await backend.submit([
      write(Int32Array.of(5), region(memory, 256, 4)),
      { kind: 'zero', to: region(memory, 260, 4) },
    ]);
    assert.deepEqual([...words], [5, 0, 30]);
    backend.free(memory);
  });
}

function pinnedTests(test: Test): void {
  test('copies reach pinned memory, and no other command may name it', async (backend) => {
    const { x, stepBy } = await counter(backend, 0);
    const memory = backend.pinned.allocate(8);
    const words = wordsOf(memory.view(0, 8));
    words.set([6, 0]);
    await backend.submit([
      { kind: 'copy', from: region(memory, 0, 4), to: x },
      stepBy(1),
      { kind: 'copy', from: x, to: region(memory, 4, 4) },
    ]);
    assert.deepEqual([...words], [6, step(6, 1)]);
    await assert.rejects(backend.submit([launch(stepBy(0).kernel, [region(memory)], 1)]), {
      code: 'INVALID_ARGUMENT',
    });
    backend.free(memory);
  });
}

function flagTests(test: Test, runsBesideHost: boolean): void {
  test('a kernel sees its own flag raised, and flags come back lowered', async (backend) => {
    const kernel = loadOn(
      backend,
      build(['i32', 'i32'], (b, x, flag) => b.store(x, i32(0), b.load(flag, i32(0)))),
    );
    const x = region(backend.allocate(4));
    const isRaised = async (flag: Region) => {
      await backend.submit([launch(kernel, [x, flag], 1)]);
      return (await readWords(backend, x))[0] !== 0;
    };
    const flags = sequence(300, () => backend.stopFlags.take());
    flags[0].raise();
    assert.deepEqual([await isRaised(flags[0].region), await isRaised(flags[299].region)], [true, false]);
    flags[0].dispose();
    flags[0].dispose();
    const [next, another] = [backend.stopFlags.take(), backend.stopFlags.take()];
    flags[0].raise();
    another.raise();
    assert.equal(await isRaised(next.region), false);
    for (const flag of [...flags, next, another]) flag.dispose();
  });

  if (!runsBesideHost) return;
  test('a flag reaches a kernel that is running, which holds up neither earlier work nor the host', async (backend) => {
    const { x, now } = await counter(backend, 0);
    const kernel = loadOn(backend, spinProgram());
    const [raised, flag] = [backend.stopFlags.take(), backend.stopFlags.take()];
    raised.raise();
    await backend.submit([launch(kernel, [x, raised.region], 1), { kind: 'zero', to: x }]);
    const times = backend.timestamps ? new Float64Array(2) : undefined;
    const earlier = backend.submit([launch(kernel, [x, raised.region], 1), { kind: 'zero', to: x }], {
      times,
    });
    // Submissions of one turn may share a batch.
    await setImmediate();
    const running = backend.submit([launch(kernel, [x, flag.region], 1)]);
    await earlier;
    backend.free(backend.allocate(4));
    backend.graphs?.free(backend.graphs.record([{ kind: 'zero', to: x }]));
    const first = await Promise.race([running, sleep(30, 'still running')]);
    flag.raise();
    await running;
    assert.deepEqual([first, await now()], ['still running', 1]);
    raised.dispose();
    flag.dispose();
  });
}

/** What every backend has to do with the extensions that it offers. */
export function extensionSuite(subject: ExtensionSubject): void {
  const { extensions, runsBesideHost = true } = subject;
  const test = subject.test as Test;
  const open = subject.open as Open;
  test('the backend offers the extensions that are tested', async (backend) => {
    assert.deepEqual(new Set(EXTENSIONS.filter((name) => backend[name])), new Set(extensions));
  });
  const suites = {
    streams: () => streamTests(test, open),
    graphs: () => graphTests(test, open),
    timestamps: () => timestampTests(test, extensions.includes('graphs')),
    unified: () => [unifiedTests(test), viewTests(test, open, 'unified')],
    pinned: () => [pinnedTests(test), viewTests(test, open, 'pinned')],
    stopFlags: () => flagTests(test, runsBesideHost),
  };
  for (const name of extensions) suites[name]();
}
