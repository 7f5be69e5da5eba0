import assert from 'node:assert/strict';
import { it } from 'node:test';
import { withScratch } from '../../../src/runtime/scratch.js';
import { recordSmallest } from '../../../src/search/ivf/smallest.js';
import { describeOn } from '../../support/devices.js';
import { createRandom } from '../../support/random.js';

const PITCH = 600;

describeOn('choosing the smallest', ['cpu', 'vulkan'], (subject) => {
  it('agrees with sorting, for ties, infinities, any range and any length', async () => {
    const { device } = subject;
    const random = createRandom(8);
    const kinds = [
      random.normal,
      () => random.int(3),
      () => random.pick([0, -0]),
      () => random.normal() * 10 ** (random.int(60) - 30),
      () => 1 + random.int(50) * 2 ** -23,
      () => (random.int(20) === 0 ? random.normal() : Infinity),
      () => Infinity,
    ];
    const rows = kinds.flatMap((kind) =>
      [0, 1, 37, PITCH - 1, PITCH].map((length) => Float32Array.from({ length }, kind)),
    );
    const values = new Float32Array(rows.length * PITCH).fill(-1e38);
    for (const [n, row] of rows.entries()) values.set(row, n * PITCH);
    for (const wanted of [1, 37, PITCH]) {
      const chosen = await withScratch(device, async (scratch) => {
        const choice = {
          values: scratch.allocate('f32', values.length),
          length: scratch.allocate('i32', rows.length),
          pitch: PITCH,
          wanted,
        };
        const commands = device.commands().write(values, choice.values);
        commands.write(
          Int32Array.from(rows, (row) => row.length),
          choice.length,
        );
        const columns = recordSmallest(device.capabilities, commands, scratch, choice);
        await commands.submit();
        return columns.read();
      });
      for (const [n, row] of rows.entries()) {
        const columns = new Set(
          chosen.subarray(n * wanted, (n + 1) * wanted).filter((column) => column !== -1),
        );
        const expected = row
          .map((value) => value + 0)
          .filter(Number.isFinite)
          .sort()
          .slice(0, wanted);
        assert.deepEqual(
          Float32Array.from(columns, (column) => row[column] + 0).sort(),
          expected,
          `row ${n}`,
        );
      }
    }
  });
});
