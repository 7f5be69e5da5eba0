import assert from 'node:assert/strict';
import { it, test } from 'node:test';
import { compileProgram } from '../../../src/compiler/compile-program.js';
import { buildProgram } from '../../../src/compiler/frontend/index.js';
import { interpret } from '../../../src/compiler/interpreter/index.js';
import type { Program } from '../../../src/compiler/ir/program.js';
import { i32 } from '../../../src/compiler/ir/values.js';
import { optimise } from '../../../src/compiler/opt/index.js';
import { PARAMS } from '../../../src/core/backend.js';
import { byteView } from '../../../src/core/dtypes.js';
import { atomic, kernel, output } from '../../../src/index.js';
import { withDriver } from '../../../src/runtime/drivers.js';
import { read, region, write } from '../../backends/cpu/programs.js';
import { BARE_GPU, CPU_LIKE, GPU_8, GPU_32 } from '../../support/capabilities.js';
import { BACKENDS, describeOn } from '../../support/devices.js';
import { assertSameBuffers, interpretCase, randomProgram } from '../../support/random-program.js';
import { validateSpirv } from '../../support/vulkan.js';
import { instructionsOf, lowerFor, run, sample, sequence } from './harness.js';

const THREADS = 8;
const UNTOUCHED = -7;
const stoppable = { stoppable: true };

/**
 * Each kernel first adds `raise` to `alias`, which may be the flag itself, and then loops `n` times. None is
 * checked, and each would index far outside `out` with what an unfinished loop leaves.
 */
const spec = {
  threads: THREADS,
  checked: false,
  args: { out: output('i32'), alias: atomic('i32'), n: 'i32', raise: 'i32' },
} as const;

const KERNELS = {
  'one loop': kernel(spec, (g, { out, alias, n, raise }) => {
    g.atomicOr(alias, 0, raise);
    let [i, sum] = [0, 0];
    for (; i < n; i++) sum += i ^ g.thread.x;
    out[g.thread.x + (n - i) * 4096] = sum;
  }),
  'short loops inside each other': kernel(spec, (g, { out, alias, n, raise }) => {
    g.atomicOr(alias, 0, raise);
    const side = Math.min(n >> 11, 900);
    let sum = g.thread.x;
    for (let a = 0; a < side; a++)
      for (let b = 0; b < side; b++)
        for (let c = 0; c < side; c++) for (let d = 0; d < side; d++) sum = sum * 3 + d;
    out[g.thread.x] = sum;
  }),
  'while (true) in one thread, before a barrier': kernel(spec, (g, { out, alias, n, raise }) => {
    g.atomicOr(alias, 0, raise);
    const places = g.shared('i32', 8);
    let i = g.thread.x === 3 ? 0 : n;
    while (true) {
      if (i >= n) break;
      i++;
    }
    places[g.thread.x] = g.thread.x + (n - i) * 4096;
    g.barrier();
    out[places[7 - g.thread.x]] = g.thread.x;
  }),
  'a loop of barriers around an uneven loop': kernel(spec, (g, { out, alias, n, raise }) => {
    g.atomicOr(alias, 0, raise);
    const cells = g.shared('i32', 8);
    let sum = 0;
    for (let i = 0; i < n >> 4; i++) {
      for (let k = 0; k < g.thread.x; k++) sum += k ^ i;
      cells[g.thread.x] = sum;
      g.barrier();
      sum += cells[7 - g.thread.x];
      g.barrier();
    }
    out[g.thread.x] = sum;
  }),
  'a loop of team operations': kernel(spec, (g, { out, alias, n, raise }) => {
    g.atomicOr(alias, 0, raise);
    let sum = g.thread.x;
    for (let i = 0; i < n >> 3; i++) sum += g.team(4).sum(sum ^ i);
    out[g.thread.x] = sum;
  }),
  'a loop of tile products': kernel(spec, (g, { out, alias, n, raise }) => {
    g.atomicOr(alias, 0, raise);
    const factors = g.shared('i8', 128);
    for (let k = g.thread.x; k < 128; k += 8) factors[k] = k;
    g.barrier();
    const tile = g.tile('i32', 8, 8);
    for (let i = 0; i < n >> 10; i++) tile.multiplyAdd(factors, factors, { depth: 16 });
    tile.forEach((value, row, column) => {
      if (row === column) out[row] = value;
    });
  }),
};

/** Long enough for some polls, and longer than any test could wait. */
const [SOME, ENDLESS] = [12_288, 2 ** 31 - 1];

interface Run {
  n: number;
  flag: 0 | 1 | 'raised by the kernel';
}

function paramsOf({ paramBytes }: Program, { n, flag }: Run) {
  const words = new Int32Array(paramBytes / 4);
  words.set([1, 1, 1], PARAMS.groupCount / 4);
  words.set([THREADS, 1, n, Number(flag !== 0)], PARAMS.headerBytes / 4);
  return byteView(words);
}

function interpreted(program: Program, run: Run, subgroupWidth?: number) {
  const out = new Int32Array(THREADS).fill(UNTOUCHED);
  const flag = byteView(Int32Array.of(Number(run.flag === 1)));
  const buffers = [byteView(out), flag, flag];
  interpret(program, { buffers, params: paramsOf(program, run), groups: [1, 1, 1], subgroupWidth });
  return [...out];
}

const untouched = sequence(THREADS, () => UNTOUCHED);
const CASES = Object.entries(KERNELS).map(([name, source]) => {
  const program = buildProgram(source);
  return { name, program, expected: interpreted(program, { n: SOME, flag: 0 }) };
});

for (const { name, program, expected } of CASES) {
  test(`${name}: the interpreter sees no fault, wherever it stops`, () => {
    for (const device of [CPU_LIKE, GPU_8]) {
      const lowered = optimise(lowerFor(optimise(program), device, stoppable).program);
      const outcome = (how: Run) => interpreted(lowered, how, device.subgroupWidth);
      assert.deepEqual(outcome({ n: SOME, flag: 0 }), expected);
      assert.deepEqual(outcome({ n: SOME, flag: 1 }), untouched);
      assert.deepEqual(outcome({ n: ENDLESS, flag: 'raised by the kernel' }), untouched);
    }
  });
}

describeOn('a stoppable kernel', BACKENDS, ({ name: backendName }) => {
  it('finishes with the flag down, and otherwise writes nothing more', async (t) => {
    const backend = await withDriver(backendName as 'cpu', (driver) => driver.open(0));
    t.after(() => backend.close());
    const buffers = [region(backend.allocate(4 * THREADS)), region(backend.allocate(4))];
    for (const { name, program, expected } of CASES) {
      const compiled = compileProgram(program, backend.target, stoppable);
      if (compiled.format === 'spirv') validateSpirv(compiled.code);
      const loaded = backend.load(compiled);
      const outcome = async (how: Run) => {
        const out = Int32Array.from(untouched);
        await backend.submit([
          write(out, buffers[0]),
          write(Int32Array.of(Number(how.flag === 1)), buffers[1]),
          {
            kind: 'launch',
            kernel: loaded,
            buffers: [...buffers, buffers[1]],
            params: paramsOf(program, how),
            groups: [1, 1, 1],
          },
          read(buffers[0], out),
        ]);
        return [...out];
      };
      assert.deepEqual(await outcome({ n: SOME, flag: 0 }), expected, name);
      assert.deepEqual(await outcome({ n: SOME, flag: 1 }), untouched, name);
      assert.deepEqual(await outcome({ n: ENDLESS, flag: 'raised by the kernel' }), untouched, name);
    }
  });
});

test('random programs keep their results with the flag down, and do nothing with it up', () => {
  for (const [seed, device] of [CPU_LIKE, GPU_32, BARE_GPU, GPU_8].entries()) {
    const original = randomProgram(seed, { threads: 8, statements: 30 });
    const lowered = optimise(lowerFor(original.program, device, stoppable).program);
    for (const flag of [0, 1]) {
      const buffers = [...original.buffers, byteView(Int32Array.of(flag))];
      const results = interpretCase({ ...original, buffers }, lowered, {
        subgroupWidth: device.subgroupWidth,
      });
      assertSameBuffers(original, results, flag ? original.buffers : undefined);
    }
  }
});

test('a counted loop that runs in stretches makes the same steps, up or down', () => {
  const TOP = 2 ** 31 - 1;
  const counts = [
    { type: 'i32', op: 'lt', step: 1, ends: [-9000, 12_000] },
    { type: 'i32', op: 'lt', step: 3, ends: [5, 5] },
    { type: 'i32', op: 'le', step: 7, ends: [0, 70_000] },
    { type: 'i32', op: 'le', step: -2, ends: [20_001, -3] },
    { type: 'i32', op: 'lt', step: 2 ** 15, ends: [-TOP + 2 ** 30, TOP - 2 ** 30 - 2 ** 29] },
    { type: 'u32', op: 'lt', step: 5, ends: [TOP - 30_000, TOP + 30_000] },
    { type: 'u32', op: 'lt', step: -1, ends: [TOP + 9000, TOP - 9000] },
  ] as const;
  for (const { type, op, step, ends } of counts) {
    const arrays = { ends: Int32Array.from(ends), out: new Int32Array(2) };
    const counting = sample({}, arrays, (b, { ends, out }) => {
      const [start, bound] = [0, 1].map((n) => b.bitcast(b.load(ends, i32(n)), type));
      const results = b.loop([start, i32(0)], [type, 'i32'], ([i, hash]) => {
        b.if(b.not(step > 0 ? b[op](i, bound) : b[op](bound, i)), () => b.break([i, hash]));
        return [b.add(i, step), b.add(b.mul(hash, 31), b.bitcast(i, 'i32'))];
      });
      for (const [n, result] of results.entries()) b.store(out, i32(n), b.bitcast(result, 'i32'));
    });
    const { program } = lowerFor(optimise(counting.program), CPU_LIKE, stoppable);
    assert.equal(instructionsOf(program, 'loop').length, 3);
    assert.deepEqual(run({ program, arrays: { ...arrays, flag: new Int32Array(1) } }).out, run(counting).out);
  }
});

test('short loops are not polled', () => {
  const short = kernel({ args: { out: output('i32') } }, (g, { out }) => {
    for (let i = 0; i < 100; i++) out[g.global.x] += i;
  });
  const { program } = lowerFor(buildProgram(short), GPU_32, stoppable);
  assert.equal(instructionsOf(program, 'atomic').length, 1);
});

test('the flag is the last binding, is not writable, and is read at the scope of the host', () => {
  const target = { format: 'ptx', capabilities: { ...GPU_32, readOnlyLoads: true } } as const;
  const { bindings, code } = compileProgram(CASES[0].program, target, { debug: true, stoppable: true });
  assert.deepEqual(
    bindings.map(({ writable }) => writable),
    [true, true, true, false],
  );
  assert.match(new TextDecoder().decode(code), /ld\.relaxed\.sys\.global/);
});
