import assert from 'node:assert/strict';
import { it } from 'node:test';
import { KIB } from '../../src/core/sizes.js';
import { type Progress, topK } from '../../src/index.js';
import { describeOn } from '../support/devices.js';
import { createRandom } from '../support/random.js';

/** All round to the same f32, and many are equal. */
function closeValues(length: number): Float64Array {
  const random = createRandom(length);
  return Float64Array.from({ length }, () => 1 + random.int(length) * 2 ** -50);
}

function sorted(values: Float64Array, columns: number, k: number) {
  const rows = values.length / columns;
  const [ids, distances] = [new Int32Array(rows * k).fill(-1), new Float64Array(rows * k).fill(Infinity)];
  for (let row = 0; row < rows; row++) {
    const line = values.subarray(row * columns, (row + 1) * columns);
    const order = [...line.keys()].sort((a, b) => line[a] - line[b] || a - b).slice(0, k);
    ids.set(order, row * k);
    distances.set(
      order.map((column) => line[column]),
      row * k,
    );
  }
  return { ids, distances };
}

describeOn('topK of a Float64Array', ['cpu', 'vulkan', 'webgpu', 'interpreter'], (subject) => {
  it('agrees with a sort where f32 would see only ties', async () => {
    const isInterpreted = subject.name === 'interpreter';
    for (const [rows, columns, k] of [
      [1, 1, 1],
      [150, 7, 9],
      [2, 1001, 20],
      ...(isInterpreted ? [] : [[1, 40_001, 2048]]),
    ]) {
      const values = closeValues(rows * columns);
      assert.deepEqual(
        await topK(values, k, { device: subject.device, columns }),
        sorted(values, columns, k),
      );
    }
  });

  it('takes rows and a matrix, and values beyond the range of f32', async () => {
    const { device } = subject;
    const values = Float64Array.of(1e300, Infinity, -1e-300, 1e299, -Infinity, 0, -0, 1e-300);
    const expected = sorted(values, 4, 5);
    assert.deepEqual(await topK([values.subarray(0, 4), values.subarray(4)], 5, { device }), expected);
    assert.deepEqual(await topK({ values, rows: 2, columns: 4 }, 5, { device }), expected);
    assert.deepEqual((await topK(new Float64Array(0), 1, { device })).distances, new Float64Array(0));
    await assert.rejects(topK(values.with(6, NaN), 1, { device, columns: 4 }), {
      code: 'INVALID_ARGUMENT',
      message: /row 1 has NaN at position 2/,
    });
  });

  it('runs on the CPU, and says so, only where the device has no f64', async () => {
    await using device = await subject.open();
    await topK(closeValues(10), 3, { device });
    assert.deepEqual(device.metrics().cpuFallback.operations, device.capabilities.f64 ? {} : { topK: 1 });
  });
});

describeOn('topK of a Float64Array that is larger than the pool', ['cpu', 'vulkan'], (subject) => {
  it('goes in pieces, with progress, and can be cancelled between them', async () => {
    await using device = await subject.open(32 * KIB);
    const values = closeValues(2 * 5003);
    const reports: Progress[] = [];
    const onProgress = (progress: Progress) => void reports.push(progress);
    assert.deepEqual(await topK(values, 40, { device, columns: 5003, onProgress }), sorted(values, 5003, 40));
    assert.ok(reports.length > 2);
    assert.deepEqual(reports.at(-1), { done: values.length, total: values.length });

    const stop = new AbortController();
    await assert.rejects(topK(values, 40, { device, signal: stop.signal, onProgress: () => stop.abort() }), {
      code: 'CANCELLED',
    });
    assert.equal(device.pool.usage().used, 0);
  });
});
