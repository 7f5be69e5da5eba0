// Feeds a bounded stream, replays a graph, and gives up on a kernel that takes too long.
// node examples/streams.js
import { inout, kernel, openDevice } from 'lanewise';

const add = kernel({ args: { step: 'i32', total: inout('i32') } }, (g, { step, total }) => {
  if (g.global.x === 0) total[0] += step;
});

const device = await openDevice();
const total = device.alloc('i32', 1);

const stream = device.stream('sums', { maxQueued: 4, maxInFlight: 2 });
const jobs = [];
for (let step = 1; step <= 100; step++) {
  await stream.ready();
  jobs.push(device.launch(add, { step, total }, { stream }));
}
// The read is on the main stream, and waits for the other because that writes the buffer.
const [[sum]] = await Promise.all([total.read(), ...jobs]);
console.log(`1 + 2 + ... + 100 = ${sum}`);

await device.batch((batch) => {
  batch.zero(total);
  batch.launch(add, { step: 1000, total });
});
const graph = device.capture((steps) => {
  for (let n = 0; n < 50; n++) steps.launch(add, { step: 1, total });
});
await Promise.all([graph.replay(), graph.replay()]);
console.log(`After a batch and two replays (${graph.native ? 'native' : 'resent'}): ${await total.read()}`);

const churn = kernel({ threads: 1, args: { total: inout('i32') } }, (_g, { total }) => {
  let value = total[0];
  for (let n = 0; n < 2 ** 26; n++) value = (value ^ (value >> 3)) * 31 + n;
  total[0] = value;
});
try {
  await device.launch(churn, { total }, { timeoutMs: 5 });
} catch (error) {
  if (error.code !== 'TIMEOUT') throw error;
  console.log(`${error.code}: ${error.message}`);
}

graph.dispose();
total.dispose();
await device.close();
