// A server that runs only the kernels it was given, and compiles them before its first request.
import assert from 'node:assert/strict';
import { inout, kernel, openDevice } from 'lanewise';

const scaleBy = (factor) =>
  kernel({ name: 'scale', args: { y: inout('f32') }, uses: { factor } }, (g, { y }, { factor }) => {
    y[g.global.x] *= factor;
  });

const double = scaleBy(2);
// A real list would come from a reviewed file, with the checksums that `lanewise compile` prints.
const allowKernels = [{ id: double.id, sha256: double.sha256 }];
const device = await openDevice({
  allowKernels,
  logKernels: ({ id, format, code }) => console.log(`Compiled ${id} to ${code.length} bytes of ${format}.`),
});
await device.prepare(double);

const y = Float32Array.of(1, 2, 3);
await device.launch(double, { y });
assert.deepEqual([...y], [2, 4, 6]);

// The same id and source, but another constant.
const refusal = await device.launch(scaleBy(3), { y }).catch((error) => error);
assert.equal(refusal.code, 'KERNEL_NOT_VALIDATED');
console.log(refusal.message);
console.log(device.metrics().kernels);
await device.close();
