import assert from 'node:assert/strict';
import { test } from 'node:test';
import { KIB, MIB } from '../../src/core/sizes.js';
import { runNode } from '../cli/processes.js';
import { scriptArgs } from '../support/runnable.js';

const SLABS_UNDER_CAP = 16;

test('100,000 mixed operations leave memory flat, and the process ends when closed in mid-work', async () => {
  const { status, stdout, stderr } = await runNode([
    '--expose-gc',
    ...scriptArgs('test/runtime/soak.ts'),
    'cpu',
  ]);
  assert.deepEqual([status, stderr], [0, '']);
  const { samples, leaked } = JSON.parse(stdout) as { samples: Record<string, number>[]; leaked: number };
  // The first fifths warm up. Over the other three, 2 MiB is 35 bytes an operation.
  const [early, late] = [samples[1], samples[4]];
  assert.equal(leaked, 0);
  assert.ok(late.allocations <= SLABS_UNDER_CAP && late.quarantined <= KIB, stdout);
  assert.ok(late.heapUsed - early.heapUsed < 2 * MIB, stdout);
  assert.ok(late.rss - early.rss < 48 * MIB, stdout);
});
