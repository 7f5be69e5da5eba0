import assert from 'node:assert/strict';
import { it, test } from 'node:test';
import type { Allocation, Backend } from '../../src/core/backend.js';
import { KIB, MIB } from '../../src/core/sizes.js';
import { type DeviceBuffer, LanewiseError } from '../../src/index.js';
import { Pool } from '../../src/runtime/memory/pool.js';
import { pooledBytes } from '../../src/runtime/memory/slab.js';
import { BACKENDS, describeOn } from '../support/devices.js';
import { createRandom } from '../support/random.js';
import { failure } from './support.js';

const full = failure('OUT_OF_MEMORY', /bytes left\. Dispose buffers, or raise poolBytes/);

describeOn('the pool', BACKENDS, (subject) => {
  it("is capped at 80% of the device's memory", () => {
    const { memory, info } = subject.device;
    assert.deepEqual(memory.usage(), { used: 0, available: Math.floor(0.8 * info.memoryBytes), peak: 0 });
  });

  for (const cap of [1, 1000, MIB, MIB + 1]) {
    it(`holds exactly a cap of ${cap}, refuses a byte more, and works on`, async () => {
      await using device = await subject.open(cap);
      assert.throws(() => device.alloc('u8', cap + 1), full);
      assert.deepEqual(device.memory.usage(), { used: 0, available: cap, peak: 0 });
      const values = new Uint8Array(cap).fill(7);
      const whole = device.upload(values);
      const atTheCap = device.memory.usage();
      assert.equal(atTheCap.available, 0);
      for (const length of [0, 1]) assert.throws(() => device.alloc('u8', length), full);
      assert.deepEqual(device.memory.usage(), atTheCap);
      assert.deepEqual(await whole.read(), values);
      whole.dispose();
      assert.deepEqual(await device.alloc('u8', cap).read(), new Uint8Array(cap));
    });
  }

  it('gives out all that is available, however scattered the live buffers are', async () => {
    await using device = await subject.open(MIB);
    const small = Array.from({ length: KIB }, () => device.alloc('u8', KIB));
    for (const buffer of small.filter((_, n) => n % 2 === 0)) buffer.dispose();
    assert.equal(device.alloc('u8', MIB / 2).length, MIB / 2);
    assert.deepEqual(device.memory.usage(), { used: MIB, available: 0, peak: MIB });
  });

  it("keeps every buffer's contents and its own books through random use", async () => {
    const cap = 2 * MIB;
    await using device = await subject.open(cap);
    const random = createRandom(5);
    const live: { buffer: DeviceBuffer<'u8'>; model: Uint8Array }[] = [];
    const pending: Promise<void>[] = [];
    const noise = (length: number) => {
      const seed = random.int(256);
      return new Uint8Array(length).map((_, n) => seed + n * 31);
    };
    const check = ({ buffer, model }: (typeof live)[number]) => {
      const expected = model.slice();
      pending.push(buffer.read().then((actual) => assert.equal(Buffer.compare(actual, expected), 0)));
    };
    let [peak, refusals] = [0, 0];
    for (let step = 0; step < 2000; step++) {
      const action = live.length === 0 ? 0 : random.int(10);
      const length = Math.floor(2 ** (random.float() * 19)) - 1;
      if (action < 5 && length > device.memory.usage().available) {
        assert.throws(() => device.alloc('u8', length), full);
        refusals++;
      } else if (action < 5 && device.memory.usage().available > 0) {
        const model = action < 2 ? new Uint8Array(length) : noise(length);
        live.push({ buffer: action < 2 ? device.alloc('u8', length) : device.upload(model), model });
      } else if (action < 7) {
        const { buffer, model } = random.pick(live);
        const offset = random.int(model.length);
        const patch = noise(random.int(model.length - offset));
        model.set(patch, offset);
        pending.push(buffer.write(patch, offset));
      } else {
        const [gone] = live.splice(random.int(live.length), 1);
        check(gone);
        gone.buffer.dispose();
      }
      const used = live.reduce((sum, { model }) => sum + pooledBytes(model.length), 0);
      peak = Math.max(peak, used);
      assert.deepEqual(device.memory.usage(), { used, available: cap - used, peak });
    }
    live.forEach(check);
    await Promise.all(pending);
    assert.ok(refusals > 0, 'the walk has to reach the cap');
  });
});

/** A pool over a backend that only counts, and has `memoryBytes` to give. */
function countingPool(capBytes: number, memoryBytes = Infinity, maxAllocationBytes = Infinity) {
  const driver = { allocations: 0, heldBytes: 0 };
  const backend = {
    info: { name: 'Counter', freeMemoryBytes: Infinity },
    target: { capabilities: { maxAllocationBytes } },
    allocate(bytes: number) {
      if (driver.heldBytes + bytes > memoryBytes)
        throw new LanewiseError('OUT_OF_MEMORY', 'The driver is full.');
      driver.allocations++;
      driver.heldBytes += bytes;
      return { bytes };
    },
    free({ bytes }: Allocation) {
      driver.heldBytes -= bytes;
    },
  };
  return { pool: new Pool(backend as Backend, capBytes), driver };
}

test('small buffers share a slab, and both slabs and large allocations are reused', () => {
  const { pool, driver } = countingPool(1024 * MIB);
  for (let round = 0; round < 10; round++) {
    const regions = [...Array(1000).fill(KIB), (100 - round) * MIB].map((bytes) => pool.take(bytes));
    assert.ok(regions.every(({ region }) => region.offset % 256 === 0));
    for (const region of regions) pool.release(region);
  }
  assert.equal(driver.allocations, 2);
});

test('idle memory goes back to the driver, past 512 MiB or to stay under the cap', () => {
  const { pool, driver } = countingPool(1024 * MIB);
  for (const region of [300, 300, 300].map((size) => pool.take(size * MIB))) pool.release(region);
  assert.equal(driver.heldBytes, 300 * MIB);
  pool.take(1024 * MIB);
  assert.equal(driver.heldBytes, 1024 * MIB);
});

test('when the driver runs out first, the pool frees idle memory and otherwise changes nothing', () => {
  const { pool } = countingPool(1024 * MIB, 200 * MIB);
  pool.release(pool.take(100 * MIB));
  pool.take(150 * MIB);
  const before = pool.usage();
  assert.throws(() => pool.take(100 * MIB), failure('OUT_OF_MEMORY', /driver is full/));
  assert.deepEqual(pool.usage(), before);
});

test("a buffer over the device's limit for one allocation is refused by name", () => {
  const { pool } = countingPool(1024 * MIB, Infinity, 128 * MIB);
  assert.equal(pool.take(128 * MIB).region.bytes, 128 * MIB);
  assert.throws(
    () => pool.take(128 * MIB + 1),
    failure('OUT_OF_MEMORY', /one buffer holds at most 128.0 MiB/),
  );
});
