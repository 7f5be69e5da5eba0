// Keeps arrays on the device, shares one with it, and tidies the pool.
// node examples/memory.js
import { inout, kernel, openDevice } from 'lanewise';

const KIB = 1024;

const double = kernel({ args: { values: inout('f32') } }, (g, { values }) => {
  const i = g.global.x;
  if (i < values.length) values[i] *= 2;
});

const device = await openDevice({ poolBytes: 4096 * KIB, trackLeaks: true });

await device.scope(async (scope) => {
  const values = Float32Array.of(1, 2, 3);
  const arena = scope.arena();
  arena.bind('values', values);
  await arena.launch(double, {});
  console.log(`An arena leaves the results on the device: ${values}`);
  await arena.launch(double, {}).download();
  console.log(`until they are asked for: ${values}`);

  const shared = scope.unified('f32', 3);
  shared.array.set([4, 5, 6]);
  await device.launch(double, { values: shared });
  console.log(`A unified buffer (${shared.kind}) needs no read: ${shared.array}`);

  const buffers = Array.from({ length: 256 }, () => scope.alloc('u8', 8 * KIB));
  for (const buffer of buffers.filter((_, n) => n % 4 !== 0)) buffer.dispose();
  const { used, held, fragmentation } = device.memory.stats();
  console.log(
    `${used / KIB} KiB are used of ${held / KIB} held; fragmentation is ${fragmentation.toFixed(2)}`,
  );
  const { movedBuffers, freedBytes } = await device.memory.defragment();
  console.log(`Defragmenting moved ${movedBuffers} buffers and freed ${freedBytes / KIB} KiB`);
});

const leaks = await device.close();
console.log(`The scope left ${leaks.buffers.length} buffers behind`);
