import assert from 'node:assert/strict';
import { test } from 'node:test';
import {
  VK_ERROR_DEVICE_LOST,
  VK_ERROR_OUT_OF_DEVICE_MEMORY,
  VK_ERROR_UNKNOWN,
} from '../../../src/backends/vulkan/api/constants.js';
import type { DeviceFunctions } from '../../../src/backends/vulkan/api/functions.js';
import { VulkanBackend } from '../../../src/backends/vulkan/backend.js';
import { describeDevice } from '../../../src/backends/vulkan/describe.js';
import { createDevice } from '../../../src/backends/vulkan/device.js';
import { usableDevices } from '../../../src/backends/vulkan/index.js';
import { sharedInstance } from '../../../src/backends/vulkan/instance.js';
import { skipFor, skipWithoutVulkan } from '../../support/vulkan.js';
import { launch, read, region, write } from '../cpu/programs.js';
import { stepKernel } from './launch.js';

const skip = await skipWithoutVulkan();
const needsLayer = {
  skip: skip || skipFor(process.env.LANEWISE_VULKAN_VALIDATION !== '1' && 'the validation layer is off'),
};

/** Makes a driver function do nothing and give this result, until the function returned is called. */
type Replace = (name: keyof DeviceFunctions, result?: number) => () => void;

async function openReplaceable(): Promise<{ open: () => Promise<VulkanBackend>; replace: Replace }> {
  const instance = await sharedInstance();
  const [physical] = usableDevices(instance);
  const device = await createDevice(instance, physical);
  const replace: Replace = (name, result) => {
    const real = device.vk[name];
    const async = (...args: ((error: null, result?: number) => void)[]): void => args.at(-1)?.(null, result);
    Object.assign(device.vk, { [name]: Object.assign(() => result, { async }) });
    return () => Object.assign(device.vk, { [name]: real });
  };
  return { open: () => VulkanBackend.open(device, describeDevice(physical, 0)), replace };
}

for (const name of ['vkBeginCommandBuffer', 'vkQueueSubmit', 'vkGetFenceStatus'] as const) {
  test(`a device lost in ${name} fails all pending and later work, and still closes`, { skip }, async () => {
    const { open, replace } = await openReplaceable();
    const backend = await open();
    const buffer = region(backend.allocate(4));
    const x = Int32Array.of(1);
    const restore = replace(name, VK_ERROR_DEVICE_LOST);
    const lost = { code: 'DEVICE_LOST', message: /VK_ERROR_DEVICE_LOST/ };
    const pending = [backend.submit([{ kind: 'zero', to: buffer }]), backend.submit([read(buffer, x)])];
    await Promise.all(pending.map((submission) => assert.rejects(submission, lost)));
    restore();
    await assert.rejects(backend.submit([write(x, buffer)]), lost);
    assert.equal(x[0], 1);
    backend.free(buffer.allocation);
    await backend.close();
  });
}

test('running out of memory or failing to compile leaks nothing, and the device works on', {
  skip,
}, async () => {
  const { open, replace } = await openReplaceable();
  const backend = await open();
  const buffer = region(backend.allocate(4));
  const restore = replace('vkAllocateMemory', VK_ERROR_OUT_OF_DEVICE_MEMORY);
  assert.throws(() => backend.allocate(4096), { code: 'OUT_OF_MEMORY', message: /4,096 bytes/ });
  restore();
  replace('vkCreateComputePipelines', VK_ERROR_UNKNOWN);
  await assert.rejects(backend.submit([launch(backend.load(stepKernel()), [buffer], 1)]), {
    code: 'COMPILE_ERROR',
    message: /kernel test \(VK_ERROR_UNKNOWN\)/,
  });
  await backend.submit([{ kind: 'zero', to: buffer }]);
  await backend.close();
});

test("unified memory falls back on the host's when the card's is full", { skip }, async (t) => {
  const instance = await sharedInstance();
  const [physical] = usableDevices(instance);
  const device = await createDevice(instance, physical);
  const backend = await VulkanBackend.open(device, describeDevice(physical, 0));
  t.mock.method(device.vk, 'vkAllocateMemory', () => VK_ERROR_OUT_OF_DEVICE_MEMORY, { times: 1 });
  const memory = backend.unified.allocate(4);
  const { bytes } = memory.view(0, 4);
  await backend.submit([write(Uint8Array.of(1, 2, 3, 4), region(memory))]);
  assert.deepEqual([...bytes], [1, 2, 3, 4]);
  await backend.close();
});

test('a device with no memory left does not open, and leaks nothing', { skip }, async () => {
  const { open, replace } = await openReplaceable();
  replace('vkAllocateMemory', VK_ERROR_OUT_OF_DEVICE_MEMORY);
  await assert.rejects(open(), { code: 'OUT_OF_MEMORY' });
  assert.equal((await sharedInstance()).validation?.take(), undefined);
});

test('a missing barrier fails the submission, by way of the validation layer', needsLayer, async () => {
  const { open, replace } = await openReplaceable();
  const backend = await open();
  const buffer = region(backend.allocate(4));
  const x = new Int32Array(1);
  replace('vkCmdPipelineBarrier');
  await assert.rejects(backend.submit([write(x, buffer), read(buffer, x)]), /SYNC-HAZARD-READ-AFTER-WRITE/);
  await backend.close();
});

test('a leak fails the close, by way of the validation layer', needsLayer, async () => {
  const { open, replace } = await openReplaceable();
  const backend = await open();
  replace('vkDestroyPipelineCache');
  await assert.rejects(backend.close(), /VkPipelineCache/);
});
