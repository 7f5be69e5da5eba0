import assert from 'node:assert/strict';
import { createHash, createHmac } from 'node:crypto';
import { readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { beforeEach, describe, it } from 'node:test';
import { writeCacheFile } from '../../../src/backends/native/cache-file.js';
import { NULL_HANDLE } from '../../../src/backends/vulkan/api/functions.js';
import { VkPipelineCacheCreateInfo } from '../../../src/backends/vulkan/api/structs.js';
import { VulkanBackend } from '../../../src/backends/vulkan/backend.js';
import { describeDevice } from '../../../src/backends/vulkan/describe.js';
import { createDevice } from '../../../src/backends/vulkan/device.js';
import { usableDevices } from '../../../src/backends/vulkan/index.js';
import { sharedInstance } from '../../../src/backends/vulkan/instance.js';
import type { Device } from '../../../src/index.js';
import { DeviceRuntime } from '../../../src/runtime/device.js';
import { scratchFolder } from '../../cli/processes.js';
import { vulkanMissing } from '../../support/devices.js';
import { adder, collectUntil, resultOf, withModel } from './support.js';

const SEAL_BYTES = 32;

/** What someone who can write to the cache, but cannot read the user's key, might put in an entry's place. */
function forgeries(name: string, genuine: Buffer, otherEntry: Buffer): Buffer[] {
  const data = otherEntry.subarray(SEAL_BYTES);
  const edited = Buffer.from(genuine);
  edited[edited.length - 1] ^= 1;
  const seals = [
    genuine.subarray(0, SEAL_BYTES),
    createHash('sha256').update(data).digest(),
    createHmac('sha256', Buffer.alloc(32)).update(`${name}\0`).update(data).digest(),
  ];
  return [edited, otherEntry, ...seals.map((seal) => Buffer.concat([seal, data]))];
}

/** A Vulkan device, and what its driver was asked to do. */
async function watchedVulkan() {
  const instance = await sharedInstance();
  const [physical] = usableDevices(instance);
  const logical = await createDevice(instance, physical);
  const { vkCreatePipelineCache, vkCreateComputePipelines, vkDestroyPipeline } = logical.vk;
  const seen = { cachedBytes: 0, caches: [] as unknown[], destroyed: 0 };
  const noteCache =
    (call: (...args: never[]) => unknown) =>
    (...args: never[]) => {
      seen.caches.push(args[1]);
      return call(...args);
    };
  Object.assign(logical.vk, {
    vkCreateComputePipelines: Object.assign(noteCache(vkCreateComputePipelines), {
      async: noteCache(vkCreateComputePipelines.async),
    }),
    vkCreatePipelineCache: (...args: Parameters<typeof vkCreatePipelineCache>) => {
      seen.cachedBytes = VkPipelineCacheCreateInfo.read(args[1] as Buffer, 'initialDataSize');
      return vkCreatePipelineCache(...args);
    },
    vkDestroyPipeline: (...args: Parameters<typeof vkDestroyPipeline>) => {
      seen.destroyed++;
      vkDestroyPipeline(...args);
    },
  });
  return { device: new DeviceRuntime(await VulkanBackend.open(logical, describeDevice(physical, 0))), seen };
}

async function assertReleasesKernels(device: Device, released: () => number) {
  const y = new Int32Array(1);
  const kept = adder(100);
  await device.prepare(kept);
  using graph = device.capture((recorder) => {
    recorder.launch(adder(10), { y });
    recorder.launch(kept, { y });
  });
  for (const amount of [1, 2, 3]) await resultOf(device, adder(amount));
  await device.prepare(kept, { force: true });
  await device.prepare(kept, { force: true });
  assert.equal(await resultOf(device, kept), 100);
  await collectUntil(() => released() >= 4);
  // The three that were dropped, and the first forced one. The graph still holds its two.
  assert.equal(released(), 4);
  await graph.replay();
  assert.deepEqual([y[0], await resultOf(device, kept)], [110, 100]);
}

export function cacheSuite(): void {
  describe("drivers' caches", () => {
    let folder: string;
    beforeEach(() => {
      folder = scratchFolder();
      process.env.LANEWISE_CACHE_DIR = folder;
    });

    it('a tampered CUDA entry is never run', async () => {
      const compilesFor = async (amount: number) => {
        let compiles = 0;
        await withModel(async (device, model) => {
          assert.equal(await resultOf(device, adder(amount)), amount);
          compiles = model.callsTo('cuLinkComplete');
        });
        return compiles;
      };
      const names = () => readdirSync(join(folder, 'cuda')).map((file) => `cuda/${file}`);
      await compilesFor(1);
      const [name] = names();
      await compilesFor(2);
      const [genuine, other] = [name, ...names().filter((each) => each !== name)].map((each) =>
        readFileSync(join(folder, each)),
      );
      for (const forgery of forgeries(name, genuine, other)) {
        writeFileSync(join(folder, name), forgery);
        assert.equal(await compilesFor(1), 1);
      }
      assert.equal(await compilesFor(1), 0);
      // With the key the same swap does run, so it is the seal that stops it. Forcing passes over the entry.
      await writeCacheFile(name, other.subarray(SEAL_BYTES));
      await withModel(async (device) => {
        const one = adder(1);
        assert.equal(await resultOf(device, one), 2);
        await device.prepare(one, { force: true });
        assert.equal(await resultOf(device, one), 1);
      });
      assert.equal(await compilesFor(1), 0);
    });

    it('a tampered Vulkan pipeline cache never reaches the driver', { skip: vulkanMissing }, async () => {
      const bytesTaken = async () => {
        const { device, seen } = await watchedVulkan();
        assert.equal(await resultOf(device, adder(1)).finally(() => device.close()), 1);
        return seen.cachedBytes;
      };
      await bytesTaken();
      const [name] = readdirSync(folder);
      const genuine = readFileSync(join(folder, name));
      await writeCacheFile('other', Buffer.concat([genuine.subarray(SEAL_BYTES), Buffer.alloc(8)]));
      for (const forgery of forgeries(name, genuine, readFileSync(join(folder, 'other')))) {
        writeFileSync(join(folder, name), forgery);
        assert.equal(await bytesTaken(), 0);
      }
      assert.ok((await bytesTaken()) > 0);
    });

    it('CUDA unloads the modules that nothing names any more', () =>
      withModel((device, model) => assertReleasesKernels(device, () => model.callsTo('cuModuleUnload'))));

    it('Vulkan destroys such pipelines, and forced ones pass over its cache', {
      skip: vulkanMissing,
    }, async () => {
      const { device, seen } = await watchedVulkan();
      await assertReleasesKernels(device, () => seen.destroyed).finally(() => device.close());
      assert.deepEqual(
        seen.caches.map((cache) => cache === NULL_HANDLE),
        [false, false, false, false, false, true, true],
      );
      assert.equal(seen.destroyed, seen.caches.length);
    });
  });
}
