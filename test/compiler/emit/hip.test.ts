import assert from 'node:assert/strict';
import { test } from 'node:test';
import { emitHip } from '../../../src/compiler/emit/hip/index.js';
import { hipCapabilities, hipTarget, wavefrontOf } from '../../../src/compiler/emit/hip/target.js';
import { i32 } from '../../../src/compiler/ir/values.js';
import { local, sample } from '../lower/harness.js';
import { hipOf } from './hip-support.js';

const { capabilities } = hipTarget('gfx90a');

test("users' names reach only a comment, which they cannot end or extend", () => {
  const named = (name: string) => {
    const subject = sample({}, { [name]: new Int32Array(1) }, (b, buffers) =>
      b.store(buffers[name], i32(0), i32(1)),
    );
    return hipOf({ ...subject.program, name }, 'gfx90a').split('\n');
  };
  const [comment, ...code] = named('größe\r\n#error\0??/\\');
  assert.equal(comment, '// größe___error_____');
  assert.deepEqual(code, named('plain').slice(1));
});

test('a buffer that is polled is not read as a constant', () => {
  const { program } = sample({}, { flag: new Int32Array(1), x: new Int32Array(1) }, (b, { flag }) => {
    b.effect({ op: 'atomic', memory: flag, kind: 'load' }, [i32(0)], ['i32']);
  });
  const text = new TextDecoder().decode(emitHip({ ...program, unchanging: [0, 1] }, capabilities).code);
  assert.deepEqual(text.match(/(?<=address_space\(4\).*const )buffer\d/g), ['buffer1']);
});

test('local arrays that no GPU holds are refused', () => {
  const { program } = sample({}, {}, (b) => b.store(local('i32', 2 ** 15), b.thread(), i32(1)));
  assert.throws(() => emitHip(program, capabilities), {
    code: 'UNSUPPORTED',
    message: /131,072 bytes of local arrays, but HIP allows 122,880/,
  });
});

test('an architecture gives its wavefront, or is refused', () => {
  const names = ['gfx900', 'gfx90a:sramecc+:xnack-', 'gfx942', 'gfx1030', 'gfx1100', 'gfx1201'];
  assert.deepEqual(names.map(wavefrontOf), [64, 64, 64, 32, 32, 32]);
  for (const name of ['gfx803', 'sm_90', 'gfx', 'gfx90a -O0'])
    assert.throws(() => wavefrontOf(name), { code: 'UNSUPPORTED', message: /gfx900 \(Vega\) and later/ });
});

test("the driver's limits are taken, but no launch has 2^32 threads along an axis", () => {
  const { computeUnits, maxGroups, maxThreads } = hipCapabilities({
    architecture: 'gfx90a',
    wavefront: 64,
    computeUnits: 104,
    maxGroups: [2 ** 31 - 1, 65536, 65536],
  });
  assert.equal(computeUnits, 104);
  assert.ok(maxGroups[0] * maxThreads < 2 ** 32);
});
