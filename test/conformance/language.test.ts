import assert from 'node:assert/strict';
import { it } from 'node:test';
import { type Context, fn, inout, input, kernel, output } from '../../src/index.js';
import { ALL_DEVICES, describeOn } from '../support/devices.js';
import { checkFormulas, type Formula, hostArray, range, widestFloat } from './harness.js';

/** Each of these is its own oracle: it runs as a kernel, and as JavaScript. */
type Program = (a: number, b: number) => number;

const CONTROL_FLOW: Program[] = [
  (a, b) => {
    if (a < 0) return -1;
    if (a === b) return -2;
    return a > b ? a - b : a * b;
  },
  (a, b) => {
    let sum = 0;
    for (let i = 0; i < a; i++) {
      if (i % 3 === 0) continue;
      if (i > b) break;
      sum += i;
    }
    return sum;
  },
  (a, b) => {
    let visits = 0;
    rows: for (let row = 0; row < a; row++) {
      for (let column = 0; ; column++) {
        if (column > row) continue rows;
        if (row * column === b + 1) break rows;
        visits++;
      }
    }
    return visits;
  },
  (a, b) => {
    let result = 0;
    for (let i = a; i < a + 3; i++) {
      switch (i) {
        case 0:
        case 1:
          result += 1;
          break;
        case b:
          continue;
        case 9:
          return -result;
        default:
          result += 10;
      }
      result *= 2;
    }
    return result;
  },
  (a, b) => {
    let tested = 0;
    switch (a) {
      case tested++:
      case ++tested:
      case 2 * tested++:
        return tested * b;
    }
    return -tested;
  },
  (a) => {
    let [n, steps] = [Math.abs(a) + 1, 0];
    do {
      n = n % 2 ? 3 * n + 1 : n >> 1;
      steps++;
    } while (n !== 1);
    return steps;
  },
  (a, b) => {
    const firstFactor = (n: number) => {
      for (let p = 2; p < n; p++) for (let q = p; p * q <= n; q++) if (p * q === n) return p;
      return n;
    };
    let total = 0;
    for (const n of [a, b, a * b]) total = total * 20 + firstFactor(n);
    return total;
  },
  (a) => {
    let [low, high] = [0, 6];
    while (low <= high) {
      const middle = (low + high) >>> 1;
      if (2 * middle === a) return middle;
      if (2 * middle < a) low = middle + 1;
      else high = middle - 1;
    }
    return ~low;
  },
  (a) => {
    let sum = 0;
    for (let i = 0; i < a; i++) sum += i * 0.25;
    return sum;
  },
];

const VALUES: Program[] = [
  (a, b) => {
    const counter = (start: number) => {
      let count = start;
      return { next: () => count++, peek: () => count };
    };
    const [first, second] = [counter(a), counter(100)];
    for (let i = 0; i < b; i++) if (first.next() % 2) second.next();
    return first.peek() * second.peek();
  },
  (a, b) => {
    const point = { x: a, y: b, tags: [1, 2, 3] };
    const {
      x,
      z = 4,
      tags: [, ...rest],
      ...others
    } = { z: undefined, ...point };
    const sum = (...items: number[]) => items.reduce((total, item, n) => total + item * n);
    return sum(x, z, ...rest.map((tag) => tag * a), others.y);
  },
  (a, b) => {
    const power = (n: number): number => (n === 0 ? 1 : a * power(n - 1));
    const options: { scale?: (value: number) => number } = {};
    return power(3) + (options.scale?.(b) ?? b);
  },
  (a, b) => {
    const counts = [0, 0, 0, 0];
    for (let i = a; i < b; i++) counts[i & 3] += i;
    return (
      counts[a & 3] -
      [
        [1, 2],
        [3, 4],
      ][a & 1][b & 1] *
        counts[1]
    );
  },
  (a, b) => {
    let best = { value: a, at: -1 };
    for (let i = 0; i < 4; i++) if ((b * i) % 5 > best.value) best = { value: (b * i) % 5, at: i };
    return best.value * 10 + best.at;
  },
  (a, b) => {
    const [first, second] = [[1], [2]];
    let chosen = first;
    if (a > b) chosen = second;
    else first[0] = 7;
    return chosen[0];
  },
  (a, b) => {
    const items = [a, 1, 2];
    let sum = 0;
    for (const item of items) {
      sum += item;
      items[2] = b;
    }
    return sum;
  },
  (a, b) => {
    const corner = (n: number) => {
      switch (n & 3) {
        case 0:
          return [a, b];
        case 1:
          return [b, a];
        default:
          return [0, 1];
      }
    };
    const [x, y] = corner(a + b);
    return 16 * x + y;
  },
];

const OPERANDS = {
  dtypes: ['i32', 'i32', 'f32'],
  values: [
    [-3, 0, 1, 2, 4, 7, 9, 12],
    [0, 2, 5, 11],
  ],
} as const;
const asFormulas = (programs: Program[]): Formula<number>[] =>
  programs.map((program) => [program, (a, b) => program(a, b) + 0]);

const twice = fn(
  {},
  () =>
    <T extends number | bigint>(x: T, add: (a: T, b: T) => T) =>
      add(x, x),
);
const scaled = fn(
  { uses: { twice, FACTOR: 3 } },
  (g, { twice, FACTOR }) =>
    (x: number) =>
      twice(x, (a, b) => a + b) * FACTOR + g.thread.x,
);
const square = (x: number) => x * x;
const shapes = {
  cube(x: number) {
    return x * x * x;
  },
};

describeOn('the language', ALL_DEVICES, (subject) => {
  it('follows control flow as JavaScript does', () =>
    checkFormulas(subject.device, OPERANDS, asFormulas(CONTROL_FLOW)));

  it('handles closures, arrays and objects as JavaScript does', () =>
    checkFormulas(subject.device, OPERANDS, asFormulas(VALUES)));

  it('takes constants, tables and helpers through uses', async () => {
    const uses = {
      scaled,
      square,
      shapes,
      chosen: square,
      mode: 'fast',
      table: Float32Array.of(0.5, 1.5),
      big: 1n << 40n,
    };
    const wide = widestFloat(subject.device);
    const all = kernel({ threads: 2, args: { out: output(wide) }, uses }, (g, { out }, u) => {
      const t = g.thread.x;
      const lane = ({ thread }: Context) => thread.x;
      const results = [
        u.scaled(5),
        u.square(t + 2) + u.square(t + 0.5),
        u.shapes.cube(t + 2),
        u.table[t],
        u.mode === 'fast' && u.chosen === u.square ? lane(g) : -1,
        g[out.dtype](u.big + g.i64(t)),
        g.unroll(3, (n) => n * t).reduce((sum, item) => sum + item, 0),
      ];
      for (let n = 0; n < results.length; n++) out[7 * t + n] = results[n];
    });
    const out = hostArray(wide, range(14));
    await subject.device.launch(all, { out }, { size: 2 });
    assert.deepEqual(
      out,
      hostArray(wide, [30, 4.25, 8, 0.5, 0, 2 ** 40, 0, 31, 11.25, 27, 1.5, 1, 2 ** 40 + 1, 3]),
    );
  });

  it('loops over buffers, and sorts in a local array', async () => {
    const sortRows = kernel(
      { threads: 4, args: { x: input('i32'), rows: inout('i32') } },
      (g, { x, rows }) => {
        if (g.global.x === 1) return;
        const sorted = g.local('i32', 100);
        let count = 0;
        for (const value of x) {
          if (value % (g.global.x + 2) === 0) continue;
          let at = count++;
          for (; at > 0 && sorted[at - 1] > value; at--) sorted[at] = sorted[at - 1];
          sorted[at] = value;
        }
        for (let n = 0; n < x.length; n++) rows[g.global.x * x.length + n] = sorted[n];
      },
    );
    const x = Int32Array.from(range(20), (n) => (n * 37) % 101);
    const rows = new Int32Array(80).fill(-1);
    await subject.device.launch(sortRows, { x, rows }, { size: 4 });
    const expected = range(4).flatMap((row) => {
      const kept = x.filter((value) => value % (row + 2) !== 0).sort();
      return range(20).map((n) => (row === 1 ? -1 : (kept[n] ?? 0)));
    });
    assert.deepEqual([...rows], expected);
  });

  it('divides and counts as the host does', async () => {
    const faults = kernel(
      { threads: 1, args: { i: 'i32', big: 'i32', n77: 'i32', out: output('f32'), next: output('i32') } },
      (_, { i, big, n77, out, next }) => {
        out[0] = 1.0 / 2.0;
        out[1] = Math.floor(i / 2);
        out[2] = 77 % 7;
        out[3] = n77 % 7;
        next[0] = big + 1;
      },
    );
    const [out, next] = [new Float32Array(4).fill(9), new Int32Array(1)];
    await subject.device.launch(faults, { i: -3, big: 16_777_216, n77: 77, out, next }, { size: 1 });
    assert.deepEqual([...out, ...next], [0.5, -2, 0, 0, 16_777_217]);
  });
});
