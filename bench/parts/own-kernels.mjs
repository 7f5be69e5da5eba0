// Kernels as a user would first write them, bounds checks and all, against the same loops in JavaScript.
import { figure, printTable, verdict } from '../report.mjs';
import { alternate, timed, withDevice } from '../timing.mjs';

const LENGTH = 2 ** 22;
const SIDE = 512;
const WARM_UPS = 3;

/** Small whole numbers, on which f32 and JavaScript's doubles agree exactly. */
const pattern = (length, period) => Float32Array.from({ length }, (_, n) => (n % period) - 3);

function saxpyLoop({ a, x, y }) {
  for (let i = 0; i < y.length; i++) y[i] += a * x[i];
}

function productLoop({ side, a, b, y }) {
  for (let row = 0; row < side; row++) {
    for (let column = 0; column < side; column++) {
      let sum = 0;
      for (let k = 0; k < side; k++) sum += a[row * side + k] * b[k * side + column];
      y[row * side + column] = sum;
    }
  }
}

const casesFor = ({ kernel, input, inout, output }) => [
  {
    name: `saxpy, ${LENGTH.toLocaleString('en-US')} elements`,
    loop: saxpyLoop,
    args: { a: 2, x: pattern(LENGTH, 7), y: pattern(LENGTH, 5) },
    kernel: kernel({ args: { a: 'f32', x: input('f32'), y: inout('f32') } }, (g, { a, x, y }) => {
      const i = g.global.x;
      if (i < y.length) y[i] += a * x[i];
    }),
  },
  {
    name: `Matrix product, ${SIDE} x ${SIDE}`,
    loop: productLoop,
    args: { side: SIDE, a: pattern(SIDE ** 2, 7), b: pattern(SIDE ** 2, 11), y: new Float32Array(SIDE ** 2) },
    options: { size: [SIDE, SIDE] },
    kernel: kernel(
      { threads: [8, 8], args: { side: 'i32', a: input('f32'), b: input('f32'), y: output('f32') } },
      (g, { side, a, b, y }) => {
        const [row, column] = [g.global.y, g.global.x];
        if (row >= side || column >= side) return;
        let sum = 0;
        for (let k = 0; k < side; k++) sum += a[row * side + k] * b[k * side + column];
        y[row * side + column] = sum;
      },
    ),
  },
];

const withArrays = (args, convert) =>
  Object.fromEntries(
    Object.entries(args).map(([name, value]) => [name, typeof value === 'number' ? value : convert(value)]),
  );

async function race(device, { name, loop, args, kernel, options }, rounds) {
  const resident = withArrays(args, (array) => device.upload(array));
  const carried = withArrays(args, (array) => array.slice());
  const turns = [
    () => loop(args),
    () => device.launch(kernel, resident, options),
    () => device.launch(kernel, carried, options),
  ];
  const [loopMs, residentMs, carriedMs] = await alternate(
    turns.map((turn) => () => timed(turn)),
    rounds,
    WARM_UPS,
  );
  for (const result of [await resident.y.read(), carried.y])
    if (!result.every((value, n) => value === args.y[n])) throw new Error(`${name}: the results differ.`);
  return { name, loopMs, residentMs, carriedMs };
}

export function measureOwnKernels({ backend, rounds }) {
  return withDevice({ backend }, async (device, lanewise) => {
    const results = [];
    for (const subject of casesFor(lanewise)) results.push(await race(device, subject, rounds));
    printTable(`Plain kernels on ${backend} against the same loops in JavaScript: median ms`, results, {
      Kernel: ({ name }) => name,
      JavaScript: ({ loopMs }) => figure(loopMs),
      'On buffers': ({ loopMs, residentMs }) =>
        `${figure(residentMs)} (${figure(loopMs / residentMs)}x, ${verdict(residentMs < loopMs)})`,
      'On host arrays': ({ loopMs, carriedMs }) => `${figure(carriedMs)} (${figure(loopMs / carriedMs)}x)`,
    });
    return results;
  });
}
