// A tiled matrix product, c = a b. A group loads each tile of a and b once, and all its threads read it.
import assert from 'node:assert/strict';
import { input, kernel, openDevice, output } from 'lanewise';

const TILE = 16;

const multiply = kernel(
  {
    name: 'multiply',
    threads: [TILE, TILE],
    args: { a: input('f32'), b: input('f32'), c: output('f32'), rows: 'i32', depth: 'i32', columns: 'i32' },
    uses: { TILE },
  },
  (g, { a, b, c, rows, depth, columns }, { TILE }) => {
    const [tileA, tileB] = [g.shared('f32', TILE * TILE), g.shared('f32', TILE * TILE)];
    const { x, y } = g.thread;
    const [row, column] = [g.global.y, g.global.x];
    let sum = 0;
    for (let start = 0; start < depth; start += TILE) {
      tileA[y * TILE + x] = row < rows && start + x < depth ? a[row * depth + start + x] : 0;
      tileB[y * TILE + x] = column < columns && start + y < depth ? b[(start + y) * columns + column] : 0;
      g.barrier();
      for (let k = 0; k < TILE; k++) sum += tileA[y * TILE + k] * tileB[k * TILE + x];
      // Nobody may load the next tiles until all have read these.
      g.barrier();
    }
    if (row < rows && column < columns) c[row * columns + column] = sum;
  },
);

const [rows, depth, columns] = [50, 70, 30];
const a = Float32Array.from({ length: rows * depth }, (_, n) => (n % 7) - 3);
const b = Float32Array.from({ length: depth * columns }, (_, n) => (n % 11) - 5);
const c = new Float32Array(rows * columns);
const device = await openDevice();
await device.launch(multiply, { a, b, c, rows, depth, columns }, { size: [columns, rows] });
await device.close();

const expected = c.map((_, n) => {
  let sum = 0;
  for (let k = 0; k < depth; k++)
    sum += a[Math.floor(n / columns) * depth + k] * b[k * columns + (n % columns)];
  return sum;
});
assert.deepEqual(c, expected);
console.log(
  `A ${rows} x ${depth} times a ${depth} x ${columns} matrix begins ${c.subarray(0, 5).join(', ')}.`,
);
