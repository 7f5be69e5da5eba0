import assert from 'node:assert/strict';
import { test } from 'node:test';
import { koffi, loadFfi } from '../../../src/backends/native/ffi.js';
import { HostViews } from '../../../src/backends/native/host-views.js';

await loadFfi('test');
const memory = new Uint8Array(new ArrayBuffer(64));
const newViews = () =>
  new HostViews(
    memory.length,
    (offset, bytes) => new Uint8Array(koffi.view(koffi.address(memory) + BigInt(offset), bytes)),
  );

test('revoking a view of native memory empties every array made from it, at once, and spares the others', () => {
  const views = newViews();
  const [view, other] = [views.open(8, 16), views.open(8, 16)];
  const { bytes } = view;
  const derived = [bytes, bytes.subarray(4), new Int32Array(bytes.buffer), Buffer.from(bytes.buffer)];
  bytes[0] = 5;
  assert.equal(memory[8], 5);

  let calls = 0;
  view.revoke(() => calls++);
  assert.equal(calls, 1);
  for (const array of derived) array[0] = 9;
  assert.deepEqual([bytes.buffer.byteLength, ...derived.map(({ length }) => length)], [0, 0, 0, 0, 0]);
  assert.deepEqual([memory[8], memory[12], other.bytes[0]], [5, 0, 5]);

  views.end(() => calls++);
  other.revoke(() => calls++);
  assert.deepEqual([calls, other.bytes.length], [3, 0]);
});

test('memory that the program moved to a buffer of its own is never given up', async () => {
  const views = newViews();
  const view = views.open(0, 4);
  const stream = new ReadableStream({
    type: 'bytes',
    start: (source) => source.enqueue(view.bytes as Uint8Array<ArrayBuffer>),
  });
  const { value: moved } = await stream.getReader().read();
  view.revoke(assert.fail);
  views.end(assert.fail);
  moved?.fill(3);
  assert.deepEqual([views.canReach, memory[0]], [true, 3]);
});
