import assert from 'node:assert/strict';
import { createHash } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { before, describe, it } from 'node:test';
import { type Device, inout, input, type Kernel, loadKernel } from '../../../src/index.js';
import { scratchFile, scratchFolder } from '../../cli/processes.js';
import { findCudaTool, runCudaTool } from '../../support/cuda-toolkit.js';
import { interpreterDevice } from '../../support/interpreter-device.js';
import { failure, invalid, untyped } from '../support.js';
import { withModel } from './support.js';

export const sha256Of = (code: Uint8Array | string) => createHash('sha256').update(code).digest('hex');

/** Scalars lie among the buffers, and `n` is not where it would be if they were sorted by size. */
export const AXPY_ARGS = { a: 'f32', x: input('f32'), n: 'u32', y: inout('f32') } as const;

const SOURCE = `
extern "C" __global__ void axpy(float a, const float *x, unsigned n, float *y) {
  unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) y[i] += a * x[i];
}
extern "C" __global__ void wide(int low, long long high, double scale, double *y) { *y = (high + low) * scale; }
extern "C" __global__ void bare(int *y) { *y = 3; }`;

/** Runs a kernel that adds a * x[i] to y[i] for i below n, by every route. */
export async function assertLaunchesLikeAnyOther(device: Device, axpy: Kernel<typeof AXPY_ARGS>) {
  const x = Float32Array.from({ length: 150 }, (_, i) => i);
  const y = new Float32Array(150).fill(1);
  const n = 149;
  await device.prepare(axpy, { cancellable: true });
  await device.launch(axpy, { a: 1, x, n, y }, { timeoutMs: 60_000 });
  await device.batch((batch) => {
    for (const a of [2, 4]) batch.launch(axpy, { a, x, n, y });
  });
  using graph = device.capture((recorder) => recorder.launch(axpy, { a: 8, x, n, y }));
  await graph.replay();
  await graph.replay();
  using arena = device.arena();
  arena.bind('y', y);
  await arena.launch(axpy, { a: 0.5, x, n }).download();
  await device.launch(axpy, { a: 1, x: new Float32Array(), n: 0, y }, { groups: 1 });
  assert.deepEqual(
    y,
    x.map((i) => (i < n ? 1 + 23.5 * i : 1)),
  );
  assert.equal(device.metrics().kernels.compiled, 1);
  await assert.rejects(
    device.launch(axpy, { a: 1, x, n, y }, { debug: true }),
    failure('UNSUPPORTED', /debug/),
  );
  await assert.rejects(
    device.launch(axpy, { a: 1, x, n, y }, { groups: [1, 2 ** 24] }),
    failure('UNSUPPORTED', /1 x 16777216 x 1 groups cannot be split/),
  );
}

export function foreignSuite(): void {
  const load = (code: Uint8Array | string, options: object = {}) =>
    loadKernel({
      id: 'mine',
      format: 'ptx',
      code,
      sha256: sha256Of(code),
      entry: 'axpy',
      args: AXPY_ARGS,
      threads: 64,
      ...options,
    });

  describe('loadKernel', () => {
    it('refuses a wrong checksum, and what cannot be code', async () => {
      const wrong = load('one', { sha256: sha256Of('other') });
      await assert.rejects(
        wrong,
        failure('KERNEL_NOT_VALIDATED', new RegExp(`"mine" has SHA-256 ${sha256Of('one')}`)),
      );
      await assert.rejects(load('one', { sha256: undefined }), invalid(/sha256 must be a SHA-256/));
      await assert.rejects(load(''), invalid(/from 1 byte to 64.0 MiB/));
      await assert.rejects(load('one', { code: new ArrayBuffer(2 ** 26 + 1) }), invalid(/67,108,865 bytes/));
      await assert.rejects(load('one', { format: 'hip' }), invalid(/hip code is binary/));
      await assert.rejects(load(Buffer.from('one', 'utf16le')), invalid(/NUL bytes/));
      await assert.rejects(load('one', { args: { a: 'f16' } }), invalid(/"a" is f16, but a scalar must be/));
      await assert.rejects(load('one', { signal: AbortSignal.abort() }), { code: 'CANCELLED' });
    });

    it("gives a checksum that covers the code and how it is called, and refuses another backend's code", async () => {
      const changes = [{}, { entry: 'b' }, { threads: 32 }, { args: {} }, { format: 'hip' }];
      const kernels = await Promise.all([
        load('b'),
        ...changes.map((change) => load(Buffer.from('a'), change)),
      ]);
      assert.equal(new Set(kernels.map(({ sha256 }) => sha256)).size, kernels.length);
      assert.equal((await load('a')).sha256, kernels[1].sha256);
      await using device = interpreterDevice();
      await assert.rejects(
        device.prepare(kernels[5]),
        failure('UNSUPPORTED', /hip code, which only the hip backend/),
      );
    });
  });

  describe("loadKernel with nvcc's PTX", { skip: findCudaTool('nvcc').skip }, () => {
    let ptx: Buffer;
    before(() => {
      const output = join(scratchFolder(), 'mine.ptx');
      runCudaTool('nvcc', ['-ptx', '-arch=sm_80', '-o', output, scratchFile('mine.cu', SOURCE)]);
      ptx = readFileSync(output);
    });

    it('launches like any other kernel, from a copy of the bytes', () =>
      withModel(async (device) => {
        const code = Uint8Array.from(ptx);
        const loading = load(code);
        code.fill(32);
        await assertLaunchesLikeAnyOther(device, await loading);
      }));

    it('passes 64-bit scalars, or none', () =>
      withModel(async (device) => {
        const args = { low: 'i32', high: 'i64', scale: 'f64', y: inout('f64') };
        const [y, z] = [new Float64Array(1), new Int32Array(1)];
        const wide = await load(String(ptx), { entry: 'wide', args, threads: 1 });
        await device.launch(wide, untyped({ low: -1, high: 2n ** 40n, scale: 0.5, y }));
        const bare = await load(ptx, { entry: 'bare', args: { y: inout('i32') }, threads: 1 });
        await device.launch(bare, untyped({ y: z }));
        assert.deepEqual([y[0], z[0]], [2 ** 39 - 0.5, 3]);
      }));

    it('is held to its declaration, and to the compiler, when it is prepared', () =>
      withModel(async (device) => {
        await assert.rejects(
          device.prepare(await load(ptx, { entry: 'main' })),
          invalid(/no entry named main/),
        );
        await assert.rejects(device.prepare(await load(ptx, { entry: 'wide' })), invalid(/4, 8, 8, 8 bytes/));
        await assert.rejects(device.prepare(await load('not PTX')), { code: 'COMPILE_ERROR' });
      }));
  });
}
