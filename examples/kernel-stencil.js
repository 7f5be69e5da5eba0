// A 2-D stencil: heat spreads from the top edge of a plate. Each step reads one grid and writes the other.
import assert from 'node:assert/strict';
import { input, kernel, openDevice, output } from 'lanewise';

const relax = kernel(
  {
    name: 'relax',
    threads: [16, 8],
    args: { from: input('f32'), to: output('f32'), width: 'i32', height: 'i32' },
  },
  (g, { from, to, width, height }) => {
    const { x, y } = g.global;
    // The edges keep their temperature.
    if (x < 1 || y < 1 || x >= width - 1 || y >= height - 1) return;
    const at = y * width + x;
    to[at] = (from[at - 1] + from[at + 1] + from[at - width] + from[at + width]) * 0.25;
  },
);

const [width, height] = [41, 41];
const start = new Float32Array(width * height).fill(100, 0, width);
const device = await openDevice();
const plate = await device.scope((scope) => {
  const [even, odd] = [scope.upload(start), scope.upload(start)];
  const twoSteps = scope.capture((graph) => {
    graph.launch(relax, { from: even, to: odd, width, height }, { size: [width, height] });
    graph.launch(relax, { from: odd, to: even, width, height }, { size: [width, height] });
  });
  for (let step = 0; step < 2400; step += 2) twoSteps.replay();
  return even.read();
});
await device.close();

// By symmetry, each of a square's four edges gives its centre a quarter of that edge's temperature.
const centre = plate[(plate.length - 1) / 2];
assert.ok(Math.abs(centre - 25) < 0.1);
for (let y = 0; y < height; y += 4) {
  const row = plate.subarray(y * width, (y + 1) * width);
  console.log(Array.from(row, (heat) => ' .:-=+*#%@'[Math.floor(heat * 0.099)]).join(''));
}
console.log(`The centre is at ${centre.toFixed(1)} degrees.`);
