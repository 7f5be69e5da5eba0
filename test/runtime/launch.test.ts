import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { it, test } from 'node:test';
import { setImmediate } from 'node:timers/promises';
import { MIB } from '../../src/core/sizes.js';
import { atomic, inout, input, kernel, type LaunchOptions, output } from '../../src/index.js';
import { BACKENDS, describeOn, openWith, vulkanMissing } from '../support/devices.js';
import { countUp, failure, invalid, saxpy, transferAway, untyped } from './support.js';

const countThreads = kernel({ args: { count: atomic('i32'), other: input('u8') } }, (_, { count }) => {
  count[0]++;
});

const countFromN = kernel(
  { name: 'countFromN', args: { n: 'f32', count: atomic('i32') } },
  (_, { count }) => {
    count[0]++;
  },
);

const writeBoth = kernel(
  { name: 'writeBoth', args: { a: output('i32'), b: output('i32') }, threads: 1 },
  (_, { a, b }) => {
    a[0] = 1;
    b[1] = 2;
  },
);

const shiftLeft = kernel(
  { name: 'shiftLeft', args: { from: input('i32'), to: output('i32') } },
  (g, { from, to }) => {
    if (g.global.x < to.length) to[g.global.x] = from[g.global.x + 1];
  },
);

const placeInGrid = kernel({ args: { cells: inout('i32') }, threads: [2, 3, 1] }, (g, { cells }) => {
  const [width, height] = [g.groupCount.x * g.groupSize.x, g.groupCount.y * g.groupSize.y];
  const cell = (g.global.z * height + g.global.y) * width + g.global.x;
  cells[cell] += cell + 1;
});

const SCALARS = {
  flag: 'bool',
  i8: 'i8',
  u16: 'u16',
  i32: 'i32',
  u32: 'u32',
  i64: 'i64',
  u64: 'u64',
  f32: 'f32',
  f64: 'f64',
} as const;
const echo = kernel(
  { name: 'echo', args: { ...SCALARS, numbers: output('f64'), bigs: output('u64') }, threads: 1 },
  (g, { flag, i8, u16, i32, u32, i64, u64, f32, f64, numbers, bigs }) => {
    [g.f64(flag), g.f64(i8), g.f64(u16), g.f64(i32), g.f64(u32), g.f64(f32), f64].forEach((value, n) => {
      numbers[n] = value;
    });
    bigs[0] = i64;
    bigs[1] = u64;
  },
);
const echoArgs = () => ({
  ...{
    flag: true,
    i8: -128,
    u16: 65535,
    i32: -(2 ** 31),
    u32: 2 ** 32 - 1,
    i64: -2,
    u64: 2n ** 64n - 1n,
    f32: 0.1,
    f64: 0.1,
  },
  numbers: new Float64Array(7),
  bigs: new BigUint64Array(2),
});

const lacksF64 = { code: 'UNSUPPORTED', message: /needs f64.*never narrowed/ };

const countsUp = (values: Int32Array) => values.every((value, n) => value === n + 1);

describeOn('launch', BACKENDS, (subject) => {
  it('takes host arrays and buffers in any mix, and frees its copies', async () => {
    const { device } = subject;
    const [x, y] = [Float32Array.of(1, 2, 3), Float32Array.of(10, 20, 30)];
    using residentX = device.upload(x);
    using residentY = device.upload(y);
    const { used } = device.memory.usage();
    for (const from of [x, residentX]) {
      for (const to of [y, residentY]) await device.launch(saxpy, { a: 2, x: from, y: to });
    }
    assert.deepEqual([...x, ...y], [1, 2, 3, 14, 28, 42]);
    assert.deepEqual(await residentY.read(), y);
    assert.equal(device.memory.usage().used, used);
  });

  it('touches only the part that a subarray covers, and what an output leaves alone stays', async () => {
    const whole = new Int32Array(9).fill(7);
    await subject.device.launch(
      writeBoth,
      { a: whole.subarray(1, 4), b: whole.subarray(4, 7) },
      { groups: 1 },
    );
    assert.deepEqual([...whole], [7, 1, 7, 7, 7, 2, 7, 7, 7]);
  });

  it('treats the same memory, passed twice, as one buffer', async () => {
    const [array, viewed] = [new Int32Array(2), new Int32Array(2)];
    using buffer = subject.device.alloc('i32', 2);
    for (const [a, b] of [
      [array, array],
      [viewed, viewed.subarray(0)],
      [buffer, buffer],
    ]) {
      await subject.device.launch(writeBoth, { a, b }, { groups: 1 });
    }
    assert.deepEqual([...array, ...viewed, ...(await buffer.read())], [1, 2, 1, 2, 1, 2]);
  });

  it('lets an input overlap an output, but not two outputs each other', async () => {
    const values = Int32Array.of(1, 2, 3, 4);
    await subject.device.launch(shiftLeft, { from: values, to: values.subarray(0, 3) });
    const overlapping = { a: values, b: values.subarray(1) };
    await assert.rejects(
      subject.device.launch(writeBoth, overlapping),
      invalid(/"a" and "b", but they overlap/),
    );
    assert.deepEqual([...values], [2, 3, 4, 4]);
  });

  it('takes empty arrays and buffers, which read as 0', async () => {
    const { device } = subject;
    using empty = device.alloc('i32', 0);
    await device.launch(countUp, { out: empty });
    await device.launch(countUp, { out: new Int32Array() }, { groups: 2 });
    for (const from of [empty, new Int32Array()]) {
      const to = Int32Array.of(5, 5);
      await device.launch(shiftLeft, { from, to });
      assert.deepEqual([...to], [0, 0]);
    }
  });

  it('passes scalars of every kind at the ends of their ranges', async () => {
    const args = echoArgs();
    const launched = subject.device.launch(echo, args, { groups: 1 });
    if (!subject.device.info.f64) return assert.rejects(launched, lacksF64);
    await launched;
    assert.deepEqual([...args.numbers], [1, -128, 65535, -(2 ** 31), 2 ** 32 - 1, Math.fround(0.1), 0.1]);
    assert.deepEqual([...args.bigs], [2n ** 64n - 2n, 2n ** 64n - 1n]);
  });

  it('sizes the grid by groups, size, n or the longest buffer', async () => {
    const count = new Int32Array(1);
    const threadsOf = async (options?: LaunchOptions, n?: number) => {
      count[0] = 0;
      if (n === undefined)
        await subject.device.launch(countThreads, { count, other: new Uint8Array(129) }, options);
      else await subject.device.launch(countFromN, { n, count }, options);
      return count[0];
    };
    assert.equal(await threadsOf(), 192);
    assert.equal(await threadsOf({ size: 64 }), 64);
    assert.equal(await threadsOf({ size: [65, 2, 3] }), 768);
    assert.equal(await threadsOf({ groups: [2, 5] }), 640);
    assert.equal(await threadsOf({ size: 0 }), 0);
    assert.equal(await threadsOf({ groups: [3, 0] }), 0);
    assert.equal(await threadsOf({}, 64.5), 128);
    assert.equal(await threadsOf({}, -3), 0);
    assert.equal(await threadsOf({ size: 1 }, 1000), 64);
    await assert.rejects(threadsOf({}, Number.NaN), invalid(/"n", which is NaN/));
  });

  it('writes all of 5,000,000 elements at 64 to a group', async () => {
    const out = new Int32Array(5_000_000);
    await subject.device.launch(countUp, { out });
    assert.ok(countsUp(out));
  });

  it('names the line, thread and index of a stray access in debug mode', async () => {
    const [from, to] = [new Int32Array(200).fill(1), new Int32Array(200)];
    const lines = readFileSync(new URL(import.meta.url), 'utf8').split('\n');
    const line = lines.findIndex((text) => text.includes('= from[g.global.x + 1]')) + 1;
    const where = new RegExp(
      `thread 7 of group \\(3, 0, 0\\) tried to read index 200 of "from", which has 200 elements[^]*launch.test.ts:${line}\\b`,
    );
    await assert.rejects(
      subject.device.launch(shiftLeft, { from, to }, { debug: true }),
      failure('OUT_OF_BOUNDS', where),
    );
    assert.deepEqual(to, new Int32Array(200));
    await subject.device.launch(shiftLeft, { from, to: to.subarray(1) }, { debug: true });
    assert.deepEqual(to, new Int32Array(200).fill(1, 1));
  });

  it('runs a thousand launches in flight in order', async () => {
    const { device } = subject;
    using y = device.upload(Float32Array.of(1));
    // Doubling and halving only cancel around each addition if nothing is reordered.
    const launches = Array.from({ length: 334 }, () => [
      device.launch(saxpy, { a: 1, x: y, y }),
      device.launch(saxpy, { a: 2, x: Float32Array.of(1), y }),
      device.launch(saxpy, { a: -0.5, x: y, y }),
    ]);
    await device.synchronize();
    assert.deepEqual([...(await y.read())], [335]);
    await Promise.all(launches.flat());
  });

  it('needs room for the host arrays of only one launch, however many are in flight', async () => {
    await using device = await subject.open(MIB);
    const arrays = Array.from({ length: 20 }, (_, n) => new Int32Array(MIB / 4 - 10_000 * (n % 3) ** 3));
    await Promise.all(arrays.map((out) => device.launch(countUp, { out })));
    assert.ok(arrays.every(countsUp));
    const tooLarge = { a: 1, x: new Float32Array(MIB / 8), y: new Float32Array(MIB / 8 + 1) };
    await assert.rejects(device.launch(saxpy, tooLarge), failure('OUT_OF_MEMORY', /poolBytes/));
    assert.equal(device.memory.usage().used, 0);
  });

  it('works on after an array is transferred away during a launch', async () => {
    for (const isUnderWay of [false, true]) {
      const out = new Int32Array(8 * MIB);
      const launched = subject.device.launch(countUp, { out });
      if (isUnderWay) await setImmediate();
      transferAway(out);
      await assert.rejects(launched, invalid(/detached/));
    }
    const next = new Int32Array(100);
    await subject.device.launch(countUp, { out: next });
    assert.ok(countsUp(next));
  });

  it('refuses bad arguments and options, and changes nothing', async () => {
    const { device } = subject;
    const good = { a: 1, x: Float32Array.of(1), y: Float32Array.of(5) };
    using integers = device.alloc('i32', 1);
    const { used } = device.memory.usage();
    const cases: [args: unknown, options: unknown, message: RegExp][] = [
      [undefined, {}, /needs an object of arguments/],
      [{ ...good, x: undefined }, {}, /was not given "x"\. It takes \{ a, x, y \}/],
      [{ ...good, z: 1 }, {}, /has no argument "z"/],
      [{ ...good, a: '1' }, {}, /"a" \(f32\) must be a number/],
      [{ ...good, x: [1] }, {}, /"x" must be a Float32Array or a buffer of f32/],
      [{ ...good, x: new Float64Array(1) }, {}, /but it is Float64Array/],
      [{ ...good, x: integers }, {}, /must hold f32, but this buffer holds i32/],
      [{ ...good, x: transferAway(new Float32Array(1)) }, {}, /detached/],
      [good, 64, /takes an options object/],
      [good, { grid: 1 }, /no option "grid"/],
      [good, { size: 1, groups: 1 }, /not both/],
      ...[-1, 1.5, Number.NaN, [], [1, 1, 1, 1]].map((size): [unknown, unknown, RegExp] => [
        good,
        { size },
        /size must be/,
      ]),
      [good, { size: 2 ** 31 + 1 }, /too large/],
      [good, { groups: [2 ** 16, 2 ** 16] }, /too large/],
      [good, { signal: {} }, /must be an AbortSignal/],
    ];
    for (const [args, options, message] of cases) {
      await assert.rejects(device.launch(saxpy, untyped(args), untyped(options)), invalid(message));
    }
    await assert.rejects(
      device.launch(saxpy, good, { signal: AbortSignal.abort() }),
      failure('CANCELLED', /cancelled/),
    );
    await assert.rejects(
      device.launch(
        untyped(() => {}),
        good,
      ),
      invalid(/what kernel\(\) returns/),
    );
    await assert.rejects(
      device.launch(
        kernel({ args: {} }, () => {}),
        {},
      ),
      invalid(/needs size or groups/),
    );
    assert.deepEqual([good.y[0], device.memory.usage().used], [5, used]);
  });

  it('refuses a scalar that its type cannot hold', async () => {
    const wrong = { flag: 1, i8: 128, u16: -1, i32: 0.5, u32: 2 ** 32, i64: 2 ** 60, u64: -1n, f64: 1n };
    for (const [name, value] of Object.entries(wrong)) {
      await assert.rejects(
        subject.device.launch(echo, { ...echoArgs(), [name]: value }),
        subject.device.info.f64 ? invalid(new RegExp(`"${name}" .* must be`)) : lacksF64,
      );
    }
  });

  it('reads raw bits as f16, but never bf16', async () => {
    const widen = kernel({ args: { half: input('f16'), out: output('f32') } }, (g, { half, out }) => {
      out[g.global.x] = half[g.global.x];
    });
    const [bits, out] = [Uint16Array.of(0x3e00), new Float32Array(1)];
    using raw = subject.device.upload(bits);
    using bfloats = subject.device.upload(bits, 'bf16');
    await subject.device.launch(widen, { half: untyped(raw), out });
    assert.equal(out[0], 1.5);
    await assert.rejects(
      subject.device.launch(widen, { half: untyped(bfloats), out }),
      invalid(/must hold f16, but .* bf16/),
    );
  });
});

test("a grid that is over a GPU's limit on every axis is split", { skip: vulkanMissing }, async () => {
  await using device = await openWith('vulkan', { maxGroups: [3, 2, 2] });
  const cells = new Int32Array(14 * 15 * 3);
  await device.launch(placeInGrid, { cells }, { size: [14, 15, 3] });
  assert.ok(countsUp(cells));
});
