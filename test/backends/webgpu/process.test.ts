import assert from 'node:assert/strict';
import { execFile, execFileSync } from 'node:child_process';
import { mkdirSync, readFileSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { promisify } from 'node:util';
import { build } from 'esbuild';
import { ROOT } from '../../../scripts/project.mjs';
import { scratchFolder } from '../../cli/processes.js';
import { webGpuMissing as skip } from '../../support/devices.js';
import { scriptArgs } from '../../support/runnable.js';
import { findHeader, skipFor, skipWithoutProgram } from '../../support/vulkan.js';

const ANSWER = '-5,-10';
const node = (args: string[], env = {}) =>
  promisify(execFile)(process.execPath, args, { env: { ...process.env, ...env } });

async function perform(actions: string[], env = {}): Promise<string[]> {
  const script = scriptArgs('test/backends/webgpu/one-launch.ts');
  return (await node(['--expose-gc', ...script, ...actions], env)).stdout.trim().split('\n');
}

test('an open device is idle, survives collection, and lets the program end', { skip }, async () => {
  assert.deepEqual(await perform(['launch', 'rest', 'launch']), [ANSWER, 'idle', ANSWER]);
});

test('a program may exit while its device is at work', { skip }, async () => {
  // Without its cache, lavapipe is still compiling the kernel.
  assert.deepEqual(await perform(['exit-while-busy'], { MESA_SHADER_CACHE_DISABLE: 'true' }), ['leaving']);
});

const header = findHeader('vulkan/vulkan_core.h');
const manifest = process.env.VK_DRIVER_FILES;

test('lack of memory leaves the device working, and its loss fails all later work', {
  skip: skip || header.skip || skipWithoutProgram('cc') || skipFor(!manifest && 'lavapipe is not set up'),
}, async () => {
  const [library, ownManifest] = ['failing.so', 'failing.json'].map((name) => join(scratchFolder(), name));
  const { ICD, ...rest } = JSON.parse(readFileSync(manifest as string, 'utf8'));
  const source = join(ROOT, 'test/backends/webgpu/failing-driver.c');
  const flags = ['-shared', '-fPIC', `-I${header.folder}`, `-DREAL_DRIVER="${ICD.library_path}"`];
  execFileSync('cc', [...flags, source, '-o', library, '-ldl']);
  writeFileSync(ownManifest, JSON.stringify({ ...rest, ICD: { ...ICD, library_path: library } }));
  assert.deepEqual(
    await perform(['too-large', 'launch', 'fatal', 'launch', 'launch', 'close'], {
      VK_DRIVER_FILES: ownManifest,
    }),
    ['OUT_OF_MEMORY', ANSWER, 'OUT_OF_MEMORY', 'DEVICE_LOST', 'DEVICE_LOST', 'closed'],
  );
});

test('a bundle runs without the package, and with it lists devices quietly', { skip }, async () => {
  const folder = scratchFolder();
  const contents = `
    import { webGpuDriver } from ${JSON.stringify(join(ROOT, 'src/backends/webgpu/index.ts'))};
    webGpuDriver.list().then(
      ([{ backend }]) => console.log(backend, process.report.getReport().sharedObjects.join().includes('dawn')),
      ({ code, message }) => console.log(code, message),
    );`;
  const outfile = join(folder, 'app.cjs');
  const options = { bundle: true, minify: true, platform: 'node', logLevel: 'error' } as const;
  await build({ ...options, external: ['koffi'], stdin: { contents, resolveDir: ROOT }, outfile });
  const output = async (env = {}): Promise<string> => {
    const { stdout, stderr } = await node([outfile], env);
    return stdout + stderr;
  };
  // A package that exports nothing cannot be resolved, and hides any copy in a folder above.
  const installed = join(folder, 'node_modules', 'webgpu');
  mkdirSync(installed, { recursive: true });
  writeFileSync(join(installed, 'package.json'), '{ "exports": {} }');
  assert.match(await output(), /^LOADER_NOT_FOUND .*npm install webgpu\n$/);
  rmSync(installed, { recursive: true });
  symlinkSync(join(ROOT, 'node_modules', 'webgpu'), installed, 'junction');
  assert.equal(await output(), 'webgpu false\n');
  if (manifest)
    assert.match(
      await output({ VK_DRIVER_FILES: join(folder, 'absent') }),
      /^NO_DEVICE Dawn found no GPU.*\n$/,
    );
});
