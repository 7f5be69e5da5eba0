import assert from 'node:assert/strict';
import { execFile } from 'node:child_process';
import { once } from 'node:events';
import { mkdtemp, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { after, type TestContext, test } from 'node:test';
import { setTimeout as sleep } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import { MessagePort, Worker } from 'node:worker_threads';
import { build as bundle } from 'esbuild';
import { cpuDriver } from '../../../src/backends/cpu/index.js';
import type { Mail } from '../../../src/backends/cpu/protocol.js';
import type { Backend } from '../../../src/core/backend.js';
import { MIB } from '../../../src/core/sizes.js';
import { collectUntil } from '../native/extension-suite.js';
import { build, emit, launch, mix, read, region, runOn, write } from './programs.js';

process.env.LANEWISE_CPU_THREADS = '2';
const folder = await mkdtemp(join(tmpdir(), 'lanewise-cpu-'));
after(() => rm(folder, { recursive: true }));

/** Opens the only backend of this process, and gives the workers that it starts. */
async function openWatched(t: TestContext): Promise<{ backend: Backend; workers: Worker[] }> {
  const workers: Worker[] = [];
  const collect = (worker: Worker): unknown => workers.push(worker);
  process.on('worker', collect);
  const backend = await cpuDriver.open(0);
  t.after(() => process.off('worker', collect));
  t.after(() => backend.close());
  await runOn(backend, mix(), [new Int32Array(1)]);
  return { backend, workers };
}

test('minified and bundled, a program runs and ends by itself, in a worker thread too', async () => {
  const outfile = join(folder, 'bundle.mjs');
  const entryPoints = [fileURLToPath(new URL('one-launch.ts', import.meta.url))];
  await bundle({
    entryPoints,
    outfile,
    bundle: true,
    minify: true,
    keepNames: true,
    platform: 'node',
    format: 'esm',
  });
  const { stdout, stderr } = await promisify(execFile)(process.execPath, [outfile], { timeout: 60_000 });
  assert.deepEqual([stdout, stderr], ['3,6,9\n', '']);

  const worker = new Worker(outfile, { stdout: true, execArgv: [] });
  assert.deepEqual(await Promise.all([text(worker.stdout), once(worker, 'exit')]), ['3,6,9\n', [0]]);
});

test('idle workers sleep, and end when the last backend closes', async (t) => {
  const { backend, workers } = await openWatched(t);
  // Start-up and the compiler's threads take a while to go quiet. A spinning worker never would.
  let busyMicroseconds = Infinity;
  for (let attempt = 0; attempt < 100 && busyMicroseconds > 2000; attempt++) {
    const before = process.cpuUsage();
    await sleep(100);
    const { user, system } = process.cpuUsage(before);
    busyMicroseconds = user + system;
  }
  assert.ok(busyMicroseconds <= 2000, `an idle pool used ${busyMicroseconds} µs of 100 ms`);

  const other = await cpuDriver.open(0);
  await backend.close();
  assert.deepEqual(
    workers.map(({ threadId }) => threadId > 0),
    [true, true],
  );
  await other.close();
  assert.deepEqual(
    workers.map(({ threadId }) => threadId),
    [-1, -1],
  );
});

test('a dead worker rejects the work in flight, and a new pool takes over', async (t) => {
  const { backend, workers } = await openWatched(t);
  const endless = backend.load(emit(build([], (b) => b.loop([], [], () => []))));
  const x = Int32Array.of(4);
  const buffer = region(backend.allocate(4));
  const stuck = backend.submit([write(x, buffer), launch(endless, [], 100)]);
  await sleep(10);
  await Promise.all([
    workers[1].terminate(),
    assert.rejects(stuck, { code: 'DEVICE_LOST', message: /worker/ }),
  ]);
  await backend.submit([launch(backend.load(mix()), [buffer], 1, 1), read(buffer, x)]);
  assert.equal(x[0], 13);
});

test('a kernel is posted to the workers once, and taken back when nothing refers to it', async (t) => {
  const { backend } = await openWatched(t);
  const buffer = region(backend.allocate(4));
  // A mock would not do: it keeps each call's stack, and through that the kernel.
  const mail: Mail[] = [];
  const { postMessage } = MessagePort.prototype;
  MessagePort.prototype.postMessage = function (message: Mail) {
    mail.push(message);
    postMessage.call(this, message);
  };
  t.after(() => Object.assign(MessagePort.prototype, { postMessage }));
  await (async () => {
    const kernel = backend.load(mix());
    for (let n = 0; n < 20; n++) await backend.submit([launch(kernel, [buffer], 1)]);
  })();
  const sent = mail.filter(({ module, memory }) => module ?? memory);
  assert.equal(sent.length, 2);

  assert.ok(await collectUntil(() => mail.some(({ id, module }) => id === sent[0].id && !module)));
});

test('an emptied bank goes back to the system while the workers live', async (t) => {
  const { backend } = await openWatched(t);
  const { maxAllocationBytes } = backend.target.capabilities;
  backend.allocate(maxAllocationBytes);
  const resident = await (async () => {
    const second = backend.allocate(128 * MIB);
    await backend.submit([{ kind: 'zero', to: region(second) }]);
    const filled = process.memoryUsage.rss();
    backend.free(second);
    return filled;
  })();
  assert.ok(await collectUntil(() => process.memoryUsage.rss() < resident - 100 * MIB));
});
