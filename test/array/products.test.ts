import assert from 'node:assert/strict';
import { it } from 'node:test';
import * as np from '../../src/array/index.js';
import { cudaCapabilities } from '../../src/backends/cuda/capabilities.js';
import { suitsPanels } from '../../src/primitives/matrix-product/index.js';
import { inFull } from '../support/breadth.js';
import { CUDA_MODELS, describeOn, EACH_BACKEND, openWith } from '../support/devices.js';
import { createRandom } from '../support/random.js';
import { at, casesOn, indexesOf, modelOf, sizeOf, transposed } from './model.js';

/** Values of -1, 0 and 1, whose sums even bf16 holds exactly. */
function factor(device, random, shape, dtype, isTransposed = false) {
  const axes = [...shape.keys()];
  if (isTransposed) axes.reverse();
  const stored = axes.map((axis) => shape[axis]);
  const values = Array.from({ length: sizeOf(shape) }, () => random.int(3) - 1);
  return {
    real: np.transpose(np.array(device, values, { shape: stored, dtype }), axes),
    model: transposed(modelOf(values, stored), axes),
  };
}

async function check(device, [shapeA, shapeB, shape], dtype, isTransposed = false) {
  const random = createRandom(sizeOf(shape));
  const [a, b] = [shapeA, shapeB].map((extents) => factor(device, random, extents, dtype, isTransposed));
  const product = np.matmul(a.real, b.real);
  const expected = indexesOf(shape).map((index) => {
    const stack = [...index];
    const column = shapeB.length > 1 ? [stack.pop()] : [];
    const row = shapeA.length > 1 ? [stack.pop()] : [];
    let sum = 0;
    for (let k = 0; k < shapeA.at(-1); k++)
      sum += at(a.model, [...stack, ...row, k]) * at(b.model, [...stack, k, ...column]);
    return sum;
  });
  assert.deepEqual([product.shape, product.dtype], [shape, dtype]);
  assert.deepEqual([await product.toArray()].flat(9), expected, `${dtype} ${shapeA} by ${shapeB}`);
}

const STACKED = [
  [2, 67, 37],
  [37, 9],
  [2, 67, 9],
];

describeOn(
  'matrix products',
  [...EACH_BACKEND, 'cuda model of sm_70', ...inFull(...CUDA_MODELS)],
  (subject) => {
    const few = subject.name.includes(' of ')
      ? ['f16']
      : subject.name === 'cuda model'
        ? ['f64', 'f32', 'bf16']
        : ['f64', 'f16'];
    for (const dtype of casesOn(subject.name, ['f64', 'f32', 'f16', 'bf16'], few))
      it(`are exact on small whole numbers in ${dtype}`, () =>
        check(subject.device, STACKED, dtype, dtype === 'f16'));
  },
);

describeOn('products with a long inner axis', EACH_BACKEND, (subject) => {
  for (const dtype of casesOn(
    subject.name,
    ['f64', 'f32', 'f16'],
    subject.name === 'vulkan' ? ['f16', 'f64'] : ['f16'],
  ))
    it(`add the runs of each matrix in ${dtype}`, () =>
      check(
        subject.device,
        [
          [2, 8, 4101],
          [4101, 9],
          [2, 8, 9],
        ],
        dtype,
      ));
});

describeOn('products on the tiles of a GPU', ['cpu as a gpu'], (subject) => {
  it('do not drift over many terms', async () => {
    const terms = 200_000;
    const x = np.full(subject.device, [terms, 8], 0.1, { dtype: 'f32' });
    const sums = await np.matmul(np.transpose(x), x).read();
    assert.ok(sums.every((sum) => Math.abs(sum / (terms * Math.fround(0.1) ** 2) - 1) < 5e-5));
  });

  it('give way to a fused sum where the padded factors would not fit', async () => {
    await using device = await openWith('cpu', { schedule: 'lanes', maxAllocationBytes: 2 ** 20 });
    await check(
      device,
      [
        [600, 8, 2],
        [600, 2, 8],
        [600, 8, 8],
      ],
      'f32',
    );
  });
});

it('panels suit a product unless they are large and mostly padding, or too long for a buffer', () => {
  const card = { ...cudaCapabilities(90), maxAllocationBytes: 2 ** 36 };
  const suits = (...shape: [number, number, number]) => suitsPanels(card, 'f32', [shape, shape]);
  assert.deepEqual(
    [suits(1000, 8, 8), suits(2 ** 20, 8, 8), suits(1, 64, 2 ** 24), suits(1, 63, 2 ** 25)],
    [true, false, true, false],
  );
});

describeOn('products of large blocks', ['cuda model'], (subject) => {
  it('take the large tile once each multiprocessor has one', async () => {
    const device = await subject.open();
    Object.assign(device, { capabilities: { ...device.capabilities, computeUnits: 1 } });
    await check(
      device,
      [
        [129, 40],
        [40, 128],
        [129, 128],
      ],
      'f16',
    ).finally(() => device.close());
  });
});

describeOn('products of any shape', ['cpu'], (subject) => {
  it('follow the rules of NumPy', async () => {
    for (const shapes of [
      [[77], [77], []],
      [[9, 77], [77], [9]],
      [[77], [2, 77, 9], [2, 9]],
      [
        [9, 300],
        [300, 70],
        [9, 70],
      ],
      [
        [2, 1, 8, 5],
        [3, 5, 9],
        [2, 3, 8, 9],
      ],
      [
        [5, 3, 3],
        [5, 3, 3],
        [5, 3, 3],
      ],
      [
        [9, 0],
        [0, 9],
        [9, 9],
      ],
    ]) {
      await check(subject.device, shapes, 'f32');
      await check(subject.device, shapes, 'f64', true);
    }
    await check(subject.device, STACKED, 'i16');
  });

  it('sum f16 in f32, and promote mixed factors', async () => {
    const { device } = subject;
    const big = np.array(device, [300, 300, 1], { dtype: 'f16' });
    assert.equal(await np.dot(big, np.array(device, [300, -300, 1], { dtype: 'f16' })).item(), 1);
    for (const dtype of ['bool', 'i64']) {
      const mixed = np.matmul(np.ones(device, [8, 8], { dtype }), np.full(device, [8, 8], 0.1));
      assert.ok(Math.abs((await mixed.read())[0] - 0.8) < 1e-15);
    }
  });

  it('may overwrite a factor, and show both shapes when they do not fit', async () => {
    const x = np.array(subject.device, [
      [1, 2],
      [3, 4],
    ]);
    assert.deepEqual(await np.matmul(x, x, { out: x }).toArray(), [
      [7, 10],
      [15, 22],
    ]);
    assert.throws(() => np.matmul(x, np.zeros(subject.device, [3, 2])), {
      code: 'INVALID_ARGUMENT',
      message: /\[2, 2\] and \[3, 2\]/,
    });
  });
});
