import assert from 'node:assert/strict';
import { test } from 'node:test';
import * as cuda from '../../../src/backends/cuda/api/constants.js';
import { GIB, KIB } from '../../../src/core/sizes.js';
import { CudaModel, type Settings } from '../../support/cuda-model/index.js';
import { launch, read, region } from '../cpu/programs.js';
import { assertRuns, driverOn, onModel, stepKernel, until } from './on-model.js';

test('a device is described from its attributes, and listing it makes no context', async () => {
  // One seventh of an A100, as MIG presents it.
  const model = new CudaModel({
    architecture: 80,
    multiprocessors: 14,
    memoryBytes: 5 * GIB,
    driverVersion: 12_040,
  });
  const [info] = await driverOn(model).list();
  assert.equal(model.callsTo('cuDevicePrimaryCtxRetain'), 0);
  assert.deepEqual(
    [info.computeCapability, info.memoryBytes, info.driver, info.unifiedMemory],
    ['sm_80', 5 * GIB, 'NVIDIA driver for CUDA 12.4', false],
  );
  const backend = await driverOn(model).open(0);
  const { architecture, capabilities } = backend.target;
  assert.deepEqual(
    [architecture, capabilities.computeUnits, capabilities.maxSharedBytes, capabilities.maxAllocationBytes],
    [80, 14, 163 * KIB, 5 * GIB],
  );
  backend.allocate(1024);
  const second = await driverOn(model).open(0);
  assert.equal(backend.info.freeMemoryBytes - second.info.freeMemoryBytes, 1024);
  await Promise.all([backend.close(), second.close()]);
  await assert.rejects(driverOn(model).open(1), { code: 'NO_DEVICE', message: /Choose from 0 \(Model/ });
});

test('a machine that cannot be used says why, and what to do', async () => {
  const prohibited = { [cuda.CU_DEVICE_ATTRIBUTE_COMPUTE_MODE]: cuda.CU_COMPUTEMODE_PROHIBITED };
  const cases: [Partial<Settings>, string, RegExp][] = [
    [{ deviceCount: 0 }, 'NO_DEVICE', /CUDA_VISIBLE_DEVICES/],
    [{ driverVersion: 10_020 }, 'UNSUPPORTED', /for CUDA 10\.2.*latest driver/],
    [{ architecture: 61 }, 'UNSUPPORTED', /is sm_61.*vulkan/],
    [{ attributes: prohibited }, 'UNSUPPORTED', /compute-mode/],
  ];
  for (const [settings, code, message] of cases)
    await assert.rejects(driverOn(new CudaModel(settings)).list(), { code, message });
});

test('the oldest card on the oldest driver runs kernels', () =>
  onModel((backend) => assertRuns(backend), { architecture: 70, driverVersion: 11_000 }));

test("two devices work at once, and another library's current context stays current", () =>
  onModel(
    async (first, model) => {
      const second = await driverOn(model).open(1);
      const [theirs, current] = [new BigUint64Array(1), new BigUint64Array(1)];
      model.cu.cuDevicePrimaryCtxRetain(theirs, 2);
      model.cu.cuCtxPushCurrent(theirs[0]);
      await Promise.all([first, second, first, second].map((backend) => assertRuns(backend)));
      await assert.rejects(second.submit([{ kind: 'zero', to: region(first.allocate(4)) }]), {
        code: 'USE_AFTER_CLOSE',
      });
      await second.close();
      assert.deepEqual(model.log, []);
      model.cu.cuCtxPopCurrent(current);
      assert.deepEqual(current, theirs);
      assert.equal(model.cu.cuCtxPopCurrent(current), cuda.CUDA_ERROR_INVALID_CONTEXT);
      model.cu.cuDevicePrimaryCtxRelease(2);
    },
    { deviceCount: 3 },
  ));

test('in a context that lives on, neither closing nor failing to open leaves anything behind', () =>
  onModel(async (_holder, model) => {
    const before = model.live;
    const backend = await driverOn(model).open(0);
    await assertRuns(backend);
    backend.load({ ...stepKernel(), code: Buffer.from('nonsense') });
    await backend.close();
    assert.deepEqual(model.live, before);
    for (const name of ['cuStreamCreateWithPriority', 'cuMemHostAlloc', 'cuEventCreate'] as const) {
      model.failNext(name, cuda.CUDA_ERROR_OUT_OF_MEMORY, 1);
      await assert.rejects(driverOn(model).open(0), { code: 'OUT_OF_MEMORY' });
      assert.deepEqual(model.live, before);
    }
  }));

test('a fault loses all pending and later work, and the device opens again after closing', () =>
  onModel(async (backend, model) => {
    const lost = { code: 'DEVICE_LOST', message: /CUDA_ERROR_ILLEGAL_ADDRESS/ };
    const buffer = region(backend.allocate(4));
    const work = launch(backend.load(stepKernel()), [buffer], 1);
    const resume = model.pause();
    // More than the ring holds, so that some has yet to reach the driver.
    const pending = Array.from({ length: 6 }, () =>
      assert.rejects(backend.submit(new Array(256).fill(work)), lost),
    );
    await until(() => model.callsTo('cuEventQuery') > 0);
    model.fault();
    resume();
    await Promise.all(pending);
    await assert.rejects(backend.submit([read(buffer, new Uint8Array(4))]), lost);
    assert.throws(() => backend.allocate(4), lost);
    backend.free(buffer.allocation);
    await backend.close();

    const reopened = await driverOn(model).open(0);
    await assertRuns(reopened);
    await reopened.close();
  }));

test('a kernel that strays outside all memory loses the device', () =>
  onModel(async (backend) => {
    const stray = launch(backend.load(stepKernel()), [region(backend.allocate(4))], 100);
    await assert.rejects(backend.submit([stray]), { code: 'DEVICE_LOST', message: /ILLEGAL_ADDRESS/ });
  }));

test('after a refused launch, closing waits for the work before it', () =>
  onModel(async (backend, model) => {
    const work = launch(backend.load(stepKernel()), [region(backend.allocate(4))], 1);
    model.failNext('cuLaunchKernel', cuda.CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES, 1);
    await assert.rejects(backend.submit([work, work]), {
      code: 'DEVICE_LOST',
      message: /launch kernel test/,
    });
    await backend.close();
    assert.deepEqual(model.log, []);
  }));
