import assert from 'node:assert/strict';
import { after, test } from 'node:test';
import { setImmediate, setTimeout as sleep } from 'node:timers/promises';
import type { Span } from '../../../src/backends/cpu/bank.js';
import { cpuDriver } from '../../../src/backends/cpu/index.js';
import { i32 } from '../../../src/compiler/ir/values.js';
import { MIB } from '../../../src/core/sizes.js';
import { sequence } from '../../compiler/lower/harness.js';
import {
  type Extended,
  extensionSuite,
  loadOn,
  readWords,
  replay,
  spinProgram,
} from '../native/extension-suite.js';
import { step, stepProgram } from '../native/step.js';
import { build, launch, read, region, SCALAR, write } from './programs.js';

process.env.LANEWISE_CPU_THREADS = '2';
const open = async () => (await cpuDriver.open(0)) as Extended;
const backend = await open();
after(() => backend.close());

extensionSuite({
  test: (name, body) => void test(name, () => body(backend)),
  open,
  extensions: ['streams', 'graphs', 'timestamps', 'unified', 'stopFlags'],
});

test('a stream finishes, and fails, while another is held up with a full ring behind it', async () => {
  const [x, y] = [region(backend.allocate(4)), region(backend.allocate(4))];
  const kernel = loadOn(backend, stepProgram());
  const stray = loadOn(
    backend,
    build(['i32'], (b, to) => b.store(to, b.param('i32', SCALAR), i32(1))),
  );
  const flag = backend.stopFlags.take();
  const scalars = sequence(400);
  const early = backend.submit([launch(kernel, [x], 1)]);
  const held = [
    launch(loadOn(backend, spinProgram()), [x, flag.region], 1),
    ...scalars.map((n) => launch(kernel, [x], 1, n)),
  ].map((command) => backend.submit([command]));
  const stream = backend.streams.open();
  const result = Int32Array.of(2);
  await early;
  await backend.submit([write(result, y), launch(kernel, [y], 1, 3), read(y, result)], { stream });
  await assert.rejects(backend.submit([launch(stray, [y], 1, 2 ** 29)], { stream }), { code: 'DEVICE_LOST' });
  flag.raise();
  await Promise.all(held);
  assert.deepEqual([result[0], ...(await readWords(backend, x))], [step(2, 3), scalars.reduce(step, 1)]);
  flag.dispose();
  backend.streams.close(stream);
});

test('a flag reaches kernels in any bank, and graphs and times take in launches across banks', async () => {
  const device = await open();
  const near = region(device.allocate(4));
  const far = region(device.allocate(device.target.capabilities.maxAllocationBytes), 0, 16);
  assert.notEqual((near.allocation as Span).bank, (far.allocation as Span).bank);
  const spin = loadOn(device, spinProgram());
  const flag = device.stopFlags.take();
  const spinning = [
    device.submit([launch(spin, [near, flag.region], 1)]),
    device.submit([launch(spin, [far, flag.region], 1)], { stream: device.streams.open() }),
  ];
  assert.equal(await Promise.race([...spinning, sleep(30, 'still running')]), 'still running');
  flag.raise();
  await Promise.all(spinning);

  const add = build(['i32', 'i32', 'i32'], (b, sum, x, raised) =>
    b.store(sum, i32(0), b.add(b.add(b.load(sum, i32(0)), b.load(x, i32(0))), b.load(raised, i32(0)))),
  );
  const across = launch(loadOn(device, add), [near, far, flag.region], 1);
  const graph = device.graphs.record([across, launch(loadOn(device, stepProgram()), [near], 1, 4), across]);
  const times = new Float64Array(4).fill(NaN);
  await device.submit([replay(graph), across], { times });
  assert.deepEqual(await readWords(device, near), [step(1 + 2, 4) + 2 + 2]);
  assert.ok(times.every((time, n) => n === 0 || time >= times[n - 1]));
  await device.close();
});

test('a loop of allocating, viewing and freeing stays within a few collections of memory', async () => {
  const addresses = new Set<number>();
  for (let round = 0; round < 300; round++) {
    const memory = backend.unified.allocate(8 * MIB);
    addresses.add((memory as unknown as Span).address);
    const view = memory.view(0, memory.bytes);
    view.bytes[0] = 1;
    view.revoke(() => backend.free(memory));
    await setImmediate();
  }
  assert.ok(addresses.size < 200, `${addresses.size} allocations were alive at once`);
});
