import assert from 'node:assert/strict';
import { execFile } from 'node:child_process';
import { mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { after, test } from 'node:test';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import { readCacheFile, writeCacheFile } from '../../../src/backends/native/cache-file.js';
import { vulkanDriver } from '../../../src/backends/vulkan/index.js';
import { scriptArgs } from '../../support/runnable.js';
import { skipWithoutVulkan } from '../../support/vulkan.js';

const nativeLibraries = (): string[] =>
  (process.report.getReport() as { sharedObjects: string[] }).sharedObjects.filter((path) =>
    /koffi|libvulkan/.test(path),
  );
const loadedByImport = nativeLibraries();

const skip = await skipWithoutVulkan();
const folder = mkdtempSync(join(tmpdir(), 'lanewise-vulkan-'));
after(() => rmSync(folder, { recursive: true }));

const ANSWER = '-5,-10';

/** Without the validation layer, as users run it: slow driver calls then go to other threads. */
async function oneLaunch(env: Record<string, string>, ...args: string[]): Promise<string> {
  const script = fileURLToPath(new URL('one-launch.ts', import.meta.url));
  const options = { env: { ...process.env, LANEWISE_VULKAN_VALIDATION: '0', ...env } };
  const { stdout } = await promisify(execFile)(process.execPath, [...scriptArgs(script), ...args], options);
  return stdout.trim();
}

test('importing the backend loads nothing native', () => {
  assert.deepEqual(loadedByImport, []);
  assert.ok(skip || nativeLibraries().length > 0);
});

test('a program that leaves the device open still ends', { skip }, async () => {
  assert.equal(await oneLaunch({}), ANSWER);
});

test('the pipeline cache is saved and read back, and a damaged or unwritable one is harmless', {
  skip,
}, async () => {
  const cache = join(folder, 'pipelines');
  process.env.LANEWISE_CACHE_DIR = cache;
  assert.equal(await oneLaunch({}, '--close'), ANSWER);
  const [name, ...others] = readdirSync(cache);
  assert.deepEqual(others, []);
  assert.ok(await readCacheFile(name));
  await (await vulkanDriver.open(0)).close();

  writeFileSync(join(cache, name), readFileSync(join(cache, name)).subarray(0, -1));
  assert.equal(await readCacheFile(name), undefined);
  assert.equal(await oneLaunch({}, '--close'), ANSWER);
  assert.ok(await readCacheFile(name));

  process.env.LANEWISE_CACHE_DIR = join(cache, name, 'below-a-file');
  await writeCacheFile(name, Uint8Array.of(1));
  assert.equal(await readCacheFile(name), undefined);
});

test('a missing loader, driver, layer or device says what to do', { skip }, async () => {
  const absent = join(folder, 'absent');
  const [loader, driver, layer] = await Promise.all([
    oneLaunch({ LANEWISE_VULKAN_LOADER: absent }),
    oneLaunch({ VK_DRIVER_FILES: absent }),
    oneLaunch({ LANEWISE_VULKAN_VALIDATION: '1', VK_LAYER_PATH: absent }),
  ]);
  assert.match(loader, /^LOADER_NOT_FOUND: LANEWISE_VULKAN_LOADER names .* unset it/);
  assert.match(driver, /^NO_DEVICE: .* Install/);
  assert.match(layer, /^INIT_FAILED: .* Install the Vulkan validation layers/);
  await assert.rejects(vulkanDriver.open(99), { code: 'NO_DEVICE', message: /Choose from 0 \(/ });
});

test('listed devices are described in full', { skip }, async () => {
  for (const [index, info] of (await vulkanDriver.list()).entries()) {
    assert.deepEqual([info.backend, info.index], ['vulkan', index]);
    assert.ok(info.name && info.vendor && info.driver);
    assert.ok(info.freeMemoryBytes > 0 && info.freeMemoryBytes <= info.memoryBytes);
    assert.match(info.computeCapability, /^Vulkan 1\.[2-9]$/);
    if (info.driver.startsWith('llvmpipe')) assert.ok(info.software && info.unifiedMemory);
  }
});
