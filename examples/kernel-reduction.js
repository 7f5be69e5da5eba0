// A reduction: each group sums its share in shared memory, and the same kernel then sums the groups' sums.
import assert from 'node:assert/strict';
import { input, kernel, openDevice, output } from 'lanewise';

const THREADS = 128;

const groupSums = kernel(
  { name: 'groupSums', threads: THREADS, args: { values: input('i32'), sums: output('i32') } },
  (g, { values, sums }) => {
    const partial = g.shared('i32', g.groupSize.x);
    const me = g.thread.x;
    // A read past the end gives 0, which is just what a sum needs.
    partial[me] = values[g.global.x];
    for (let half = g.groupSize.x / 2; half > 0; half >>= 1) {
      g.barrier();
      if (me < half) partial[me] += partial[me + half];
    }
    if (me === 0) sums[g.group.x] = partial[0];
  },
);

const numbers = Int32Array.from({ length: 50_000 }, (_, n) => n + 1);
const device = await openDevice();
const [total] = await device.scope((scope) => {
  let values = scope.upload(numbers);
  while (values.length > 1) {
    const sums = scope.alloc('i32', Math.ceil(values.length / THREADS));
    device.launch(groupSums, { values, sums });
    values = sums;
  }
  return values.read();
});
await device.close();

assert.equal(total, (numbers.length * (numbers.length + 1)) / 2);
console.log(`The numbers from 1 to ${numbers.length} add up to ${total}.`);
