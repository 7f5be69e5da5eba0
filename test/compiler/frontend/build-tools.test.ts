import assert from 'node:assert/strict';
import { it } from 'node:test';
import { atomic, fn, input, type Kernel, kernel, output } from '../../../src/index.js';
import { describeOn } from '../../support/devices.js';
import { AGGRESSIVE, type BuildTool, esbuild, istanbul, runScript, terser } from './build-tools.js';

const THREADS = 8;
const RESULTS_EACH = 6;

/** A user's module, with the things that build tools rewrite. */
const SCRIPT = `
const SCALE = 1.0 / 2.0, THREADS = ${THREADS};
function clamp(value, { low = -4, high } = {}) {
  if (value < low) return low;
  return value > (high ?? 4) ? high ?? 4 : value;
}
const total = fn({ uses: { THREADS } }, (g, { THREADS }) => function total(value) {
  const parts = g.shared('f32', THREADS);
  parts[g.thread.x] = value;
  g.barrier();
  let sum = 0.0;
  for (const part of parts) sum += part;
  return sum;
});
deliver(kernel(
  {
    threads: THREADS,
    args: { x: input('i32'), out: output('f32'), count: atomic('i32') },
    uses: { SCALE, clamp, total, shapes: { square(value) { return value ** 2; } } },
  },
  function mixed(g, { x, out, count }, { SCALE, clamp, total, shapes, absent }) {
    const i = g.global.x, value = x[i];
    let next = i * ${RESULTS_EACH};
    const emit = (result) => { out[next++] = result; };
    emit(total(value * SCALE));
    emit(clamp(value) + shapes.square(value) + (absent?.(value) ?? 0));
    let least = Infinity, isOdd = false, k = 0;
    while (true) {
      const other = x[k++];
      if (other > value && other < least) least = other;
      isOdd = !isOdd;
      if (k === x.length) break;
    }
    emit(isOdd ? -1 : least);
    emit(parity(value));
    emit(g.i32((g.i64(value) * 0x100000001n) >> 32n) + (i & 1 ? Math.floor(value / 2) : Math.floor(value / 3)));
    if (value < 0) return;
    if (value !== 0) count[0]++;
    emit(g.vector('f32x4', [1, 2, 3, 4].map((lane) => lane * value)).sum());
    function parity(n) {
      switch (n & 1) {
        case 0: return 10;
        default: return 20;
      }
    }
  },
));`;

const X = [3, -7, 0, 12, -1, 5, 2, -4];
const EXPECTED = X.flatMap((value, i) => [
  5,
  Math.max(-4, Math.min(4, value)) + value * value,
  Math.min(...X.filter((other) => other > value)),
  value % 2 ? 20 : 10,
  Number((BigInt(value) * 0x100000001n) >> 32n) + Math.floor(value / (i & 1 ? 2 : 3)),
  value < 0 ? 0 : 10 * value,
]);

const keepNames = esbuild({ keepNames: true });
const TOOLS: Record<string, BuildTool[]> = {
  nothing: [],
  'esbuild --minify': [esbuild({ minify: true })],
  'esbuild --keep-names': [keepNames],
  'esbuild --minify --keep-names': [esbuild({ minify: true, keepNames: true })],
  'esbuild --minify --target=es2016': [esbuild({ minify: true, target: 'es2016' })],
  'esbuild --target=es2015': [esbuild({ target: 'es2015' })],
  terser: [terser({})],
  'terser with unsafe options': [terser(AGGRESSIVE)],
  'esbuild --keep-names, then terser': [keepNames, terser(AGGRESSIVE)],
  istanbul: [istanbul],
  'esbuild --keep-names, then istanbul': [keepNames, istanbul],
  'istanbul, then esbuild --minify': [istanbul, esbuild({ minify: true })],
};

describeOn('build tools', ['interpreter'], (subject) => {
  for (const [title, tools] of Object.entries(TOOLS)) {
    it(`${title} changes no result`, async () => {
      const script = tools.reduce((text, tool) => tool(text), SCRIPT);
      const built = runScript<Kernel>(script, { kernel, fn, input, output, atomic });
      const [out, count] = [new Float32Array(EXPECTED.length), new Int32Array(1)];
      await subject.device.launch(built, { x: Int32Array.from(X), out, count }, { groups: 1 });
      assert.deepEqual([...out], EXPECTED);
      assert.equal(count[0], 4);
    });
  }
});
