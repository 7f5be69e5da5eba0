import assert from 'node:assert/strict';
import { it } from 'node:test';
import { allPairs, range } from '../conformance/harness.js';
import { Client, ptx, WAYS } from './client.js';

it('a kernel that has been compiled still loses updates in the first block of each launch', () => {
  const client = new Client({ stepsBeforeCompiling: 1 });
  const entry = client.entry(
    client.load(
      ptx(`mov.u32 %r1, %ctaid.x; mad.wide.u32 %d0, %r1, 4, %out;
        ld.global.u32 %r0, [%d0]; add.u32 %r0, %r0, 1; st.global.u32 [%d0], %r0;`),
    ),
  );
  for (const _ of range(2)) {
    const counts = new Int32Array(5);
    client.succeeds(client.run(entry, { blocks: 5, threads: 32 }, counts));
    assert.deepEqual([...counts.sort()], [2, 32, 32, 32, 32]);
  }
});

for (const [way, settings] of WAYS) {
  it(`a loop that is longer than a piece and outlasts a turn, ${way}`, () => {
    const client = new Client(settings);
    const text = ptx(`mov.u32 %r0, 0; add.u32 %r1, %t, 5000;
      again: ${'add.u32 %r0, %r0, 1;'.repeat(300)}
      sub.u32 %r1, %r1, 1; setp.ne.u32 %p0, %r1, 0; @%p0 bra again;
      mad.wide.u32 %d0, %t, 4, %out; st.global.u32 [%d0], %r0;`);
    const sums = new Int32Array(2);
    client.succeeds(client.run(client.entry(client.load(text)), { threads: 2 }, sums));
    assert.deepEqual([...sums], [300 * 5000, 300 * 5001]);
  });

  for (const [type, extend] of [
    ['s32', BigInt.asIntN],
    ['u32', BigInt.asUintN],
  ] as const) {
    it(`mad.wide.${type} is exact, ${way}`, () => {
      const words = [0, 1, -1, 0xffff, 0x7fff_ffff, -0x8000_0000, 0x6b8b_4567, -0x3501_0f83].map(BigInt);
      const [left, right] = allPairs(words, words);
      // Each thread's two factors are also the halves of its addend.
      const values = BigInt64Array.from(left, (a, n) => (right[n] << 32n) | BigInt.asUintN(32, a));
      const expected = values.map((addend, n) => extend(32, left[n]) * extend(32, right[n]) + addend);
      const client = new Client(settings);
      const text = ptx(`shl.b32 %r2, %t, 3; cvt.u64.u32 %d0, %r2; add.u64 %d0, %d0, %out;
        ld.global.v2.u32 {%r0, %r1}, [%d0]; ld.global.u64 %d1, [%d0];
        mad.wide.${type} %d1, %r0, %r1, %d1; st.global.u64 [%d0], %d1;`);
      client.succeeds(client.run(client.entry(client.load(text)), { threads: values.length }, values));
      assert.deepEqual(values, expected);
    });
  }
}
