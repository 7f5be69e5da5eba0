// Run with --expose-gc and a backend's name: reports memory through 100,000 mixed operations, then closes in mid-work.
import { setImmediate as nextTurn } from 'node:timers/promises';
import type { Allocation, Backend } from '../../src/core/backend.js';
import { type BackendName, createIndex, openDevice } from '../../src/index.js';
import type { DeviceRuntime } from '../../src/runtime/device.js';
import { createRandom } from '../support/random.js';
import { endless, mix } from './support.js';

const OPERATIONS = 100_000;
const SAMPLES = 5;
const ROUND = 250;

/** What the backend has given out and not been given back, whatever the pool's own books say. */
function watchAllocations(backend: Backend): Set<Allocation> {
  const live = new Set<Allocation>();
  for (const source of [backend, backend.unified, backend.pinned] as Pick<Backend, 'allocate'>[]) {
    const allocate = source?.allocate.bind(source);
    if (!allocate) continue;
    source.allocate = (bytes) => {
      const allocation = allocate(bytes);
      live.add(allocation);
      return allocation;
    };
  }
  const free = backend.free.bind(backend);
  backend.free = (allocation) => {
    live.delete(allocation);
    free(allocation);
  };
  return live;
}

const backend = process.argv[2] as BackendName;
const device = await openDevice({ backend, poolBytes: 2 ** 24 });
const held = watchAllocations((device as DeviceRuntime).backend);
const random = createRandom(1);
const { signal } = new AbortController();
const anyLength = () => 1 + random.int(2 ** random.int(12));
const buffers = Array.from({ length: 32 }, () => device.alloc('i32', anyLength()));
const index = await createIndex({ device, dimension: 4 });
await index.add(Float32Array.from({ length: 64 }, random.normal));

function operate(k: number, stream: string): unknown {
  const [x, y] = [random.pick(buffers), random.pick(buffers)];
  const choice = random.int(1000);
  if (choice < 400) {
    y.dispose();
    buffers[buffers.indexOf(y)] = device.alloc('i32', anyLength(), { stream });
    return undefined;
  }
  if (choice < 700) return device.launch(mix, { k, x, y }, { stream, size: 1 });
  if (choice < 800) return y.write(Int32Array.of(k), 0, { stream });
  if (choice < 880) return y.read({ stream });
  if (choice < 940) return device.stream(stream).wait(device.stream().record());
  if (choice < 960)
    return device.launch(mix, { k, x, y: new Int32Array(8) }, { stream, signal, timeoutMs: 1e6 });
  if (choice < 970) {
    const controller = new AbortController();
    const job = y.read({ stream, signal: controller.signal }).catch(() => undefined);
    controller.abort();
    return job;
  }
  using scope = device.scope();
  if (choice < 980) return scope.capture((g) => g.launch(mix, { k, x, y }, { size: 1 })).replay({ stream });
  if (choice < 985) return device.launch(mix, { k, x, y: scope.unified('i32', 8) }, { stream });
  if (choice < 990)
    return y.read({ into: scope.pinned('i32', y.length).array, stream }).catch(() => undefined);
  if (choice < 995) return index.search(new Float32Array(4 * (1 + random.int(3))).fill(k), { k: 2, signal });
  return choice < 998 ? device.stream(stream).close() : device.memory.defragment();
}

const samples = [];
for (let done = 0; done < OPERATIONS; done += ROUND) {
  await Promise.all(Array.from({ length: ROUND }, (_, k) => operate(k, random.pick(['main', 'a', 'b']))));
  if ((done + ROUND) % (OPERATIONS / SAMPLES) !== 0) continue;
  await device.synchronize();
  for (let n = 0; n < 2; n++) await nextTurn(globalThis.gc?.());
  const { heapUsed, rss } = process.memoryUsage();
  samples.push({
    allocations: held.size,
    quarantined: device.memory.stats().unified.quarantinedBytes,
    heapUsed,
    rss,
  });
}
await index.close();

// Nobody awaits these. The process still has to end, with no unhandled rejection and no wait for the timers.
const [y] = buffers;
if (backend !== 'webgpu') device.launch(endless, { y }, { timeoutMs: 1e9, size: 1 });
device.launch(mix, { k: 1, x: y, y: new Int32Array(4) });
y.read({ stream: 'a', timeoutMs: 1e9 });
device.memory.defragment();
device.synchronize({ timeoutMs: 1e9 });
const leaks = await device.close();
console.log(JSON.stringify({ samples, leaked: leaks.buffers.length - buffers.length }));
