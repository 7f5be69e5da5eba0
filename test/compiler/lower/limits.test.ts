import assert from 'node:assert/strict';
import { test } from 'node:test';
import { registerOf } from '../../../src/compiler/ir/types.js';
import { constant, i32 } from '../../../src/compiler/ir/values.js';
import { lower } from '../../../src/compiler/lower/index.js';
import type { Capabilities } from '../../../src/core/capabilities.js';
import { BARE_GPU, CPU_LIKE, GPU_8, GPU_32 } from '../../support/capabilities.js';
import { expectOnDevices, type Sample, sample, shared } from './harness.js';

const at = { locate: () => ({ file: 'app.ts', line: 7, column: 1, length: 4, text: 'x[i] += 1;' }) };

function refuses({ program }: Sample, device: Capabilities, message: RegExp): void {
  assert.throws(() => lower(program, device), { code: 'UNSUPPORTED', message });
}

function increment(x: Float64Array | BigInt64Array): Sample {
  return sample({}, { x }, (b, { x }) => {
    b.at = at;
    const type = registerOf(x.element);
    b.effect({ op: 'atomic', memory: x, kind: 'add' }, [i32(0), constant(type, 1)], [type]);
  });
}

test('a missing 64-bit feature is refused with the kernel, the need and the line', () => {
  const [doubles, longs] = [increment(new Float64Array(1)), increment(new BigInt64Array(1))];
  refuses(doubles, { ...GPU_32, f64: false }, /'sample' needs f64.*app\.ts:7/s);
  refuses(longs, { ...GPU_32, i64: false }, /needs 64-bit atomics.*app\.ts:7/s);
  refuses(longs, { ...GPU_32, atomics64: false }, /needs 64-bit atomics.*app\.ts:7/s);
  refuses(doubles, { ...BARE_GPU, atomics64: false }, /needs 64-bit atomics/);
  refuses(
    sample({}, { unused: new Float64Array(1) }, () => {}),
    { ...GPU_32, f64: false },
    /needs f64/,
  );
});

test('a native f64 atomic add needs no 64-bit integers', () => {
  const devices = { doublesOnly: { ...GPU_32, i64: false, atomics64: false } };
  expectOnDevices(increment(Float64Array.of(2)), { x: [3] }, { devices });
});

test('too many threads are refused, also where they would take turns', () => {
  for (const device of [GPU_32, CPU_LIKE])
    refuses(
      sample({ threads: 2048 }, {}, () => {}),
      device,
      /2,048 threads.*1,024/,
    );
});

test('the shared memory that lowering adds counts toward the limit', () => {
  const full = sample({ threads: 32 }, {}, (b) => {
    b.at = at;
    const [votes] = b.effect({ op: 'ballot', width: 32 }, [b.lt(b.thread(), 3)], ['i32']);
    b.store(shared('i32', 12288), b.thread(), votes);
  });
  assert.equal(lower(full.program, GPU_32).program, full.program);
  refuses(full, GPU_8, /49,280 bytes of shared memory \(staged: 49,152, teamExchange: 128\).*app\.ts:7/s);
});
