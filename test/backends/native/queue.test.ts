import assert from 'node:assert/strict';
import { test } from 'node:test';
import { setImmediate } from 'node:timers/promises';
import { Batch } from '../../../src/backends/native/batch.js';
import { Queue } from '../../../src/backends/native/queue.js';
import type { Command } from '../../../src/core/backend.js';
import { region } from '../cpu/programs.js';

/** It ends when the test says so. Commands are told apart by their sizes. */
class HeldBatch extends Batch {
  sizes: number[] = [];
  waitsFor: number[] = [];
  end: (error?: Error) => void = () => {};
  protected readonly stagingBytes = new Uint8Array(0);
  protected readonly pollMs = 0;
  private ended = Promise.resolve();

  constructor(private readonly sent: HeldBatch[]) {
    super();
  }

  submit(): void {
    this.ended = new Promise((resolve, reject) => {
      this.end = (error) => (error ? reject(error) : resolve());
    });
    this.sent.push(this);
  }

  protected hasRun = () => false;
  protected wait = () => this.ended;
}

const fill = (bytes: number): Command[] => [{ kind: 'zero', to: region({ bytes }) }];

function twoQueues(waitsOnDevice: boolean) {
  const sent: HeldBatch[] = [];
  const newQueue = (sibling?: Queue<HeldBatch>) =>
    new Queue<HeldBatch>(
      {
        newBatch: async () => new HeldBatch(sent),
        record(batch, command) {
          const { bytes } = (command as { to: { bytes: number } }).to;
          batch.sizes.push(bytes);
          return bytes;
        },
        waitFor: waitsOnDevice ? (batch, earlier) => void batch.waitsFor.push(...earlier.sizes) : undefined,
      },
      sibling,
    );
  const main = newQueue();
  const sentSoFar = async () => {
    for (let turn = 0; turn < 3; turn++) await setImmediate();
    return sent.map(({ sizes, waitsFor }) => `${sizes} after ${waitsFor}`).sort();
  };
  return { main, side: newQueue(main), sent, sentSoFar };
}

test('the device waits for the awaited batch and none behind it, and the waiter settles second', async () => {
  const { main, side, sent, sentSoFar } = twoQueues(true);
  const order: string[] = [];
  const awaited = main.submit(fill(1));
  const all = [
    awaited.then(() => order.push('awaited')),
    main.submit(fill(2)),
    side.submit(fill(3), { after: [awaited] }).then(() => order.push('waiter')),
  ];
  assert.deepEqual(await sentSoFar(), ['1 after ', '2 after ', '3 after 1']);
  for (const batch of sent.toReversed()) {
    batch.end();
    await sentSoFar();
  }
  await Promise.all(all);
  assert.deepEqual(order, ['awaited', 'waiter']);
});

test('the host waits where the device cannot, even for a submission that was refused', async () => {
  const { main, side, sent, sentSoFar } = twoQueues(false);
  const awaited = main.submit(fill(1));
  const refused = assert.rejects(side.refuse(new Error('refused'), { after: [awaited] }), /refused/);
  const following = side.submit(fill(2));
  assert.deepEqual(await sentSoFar(), ['1 after ']);
  sent[0].end();
  assert.deepEqual(await sentSoFar(), ['1 after ', '2 after ']);
  sent[1].end();
  await Promise.all([refused, following]);
  assert.ok(main.deviceIsIdle);
});

test('a failure on one stream ends the work of all', async () => {
  const { main, side, sent, sentSoFar } = twoQueues(false);
  const failing = side.submit(fill(1));
  const all = [failing, main.submit(fill(2), { after: [failing] })].map((work) =>
    assert.rejects(work, /lost/),
  );
  await sentSoFar();
  sent[0].end(new Error('lost'));
  await Promise.all(all);
  await assert.rejects(main.submit(fill(3)), /lost/);
  assert.equal(sent.length, 1);
});
