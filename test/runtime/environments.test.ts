import assert from 'node:assert/strict';
import { join } from 'node:path';
import { test } from 'node:test';
import type { OpenDeviceOptions } from '../../src/index.js';
import { runNode, scratchFolder } from '../cli/processes.js';
import { vulkanMissing } from '../support/devices.js';
import { scriptArgs } from '../support/runnable.js';

const ON_CPU = 'cpu 1,2,3';
const POLICIES: OpenDeviceOptions[] = [
  {},
  { policy: 'prefer-gpu' },
  { policy: 'require-gpu' },
  { backend: 'vulkan' },
];

async function probe(requests: OpenDeviceOptions[], env: NodeJS.ProcessEnv) {
  const args = [...scriptArgs('test/runtime/probe.ts'), JSON.stringify(requests)];
  const { status, stdout, stderr } = await runNode(args, {
    env: { LANEWISE_BACKEND: '', LANEWISE_CUDA_DRIVER: 'no-such-cuda-driver', ...env },
  });
  assert.equal(status, 0, stderr);
  return { ...(JSON.parse(stdout) as { outcomes: string[]; nativeParts: string[]; gpus: number }), stderr };
}

async function assertFallsBack(env: NodeJS.ProcessEnv, code: string, reason: string) {
  const { outcomes, gpus, stderr } = await probe(POLICIES, env);
  const [auto, preferred, required, named] = outcomes;
  assert.deepEqual([auto, preferred, gpus], [ON_CPU, ON_CPU, 0]);
  assert.match(required, new RegExp(`^NO_DEVICE: .*${reason}`));
  assert.match(named, new RegExp(`^${code}: .*${reason}`));
  assert.equal(stderr.match(/LANEWISE_CPU_FALLBACK/g)?.length, 1);
}

test('without a Vulkan loader, the CPU serves and a demand for a GPU says why not', () =>
  assertFallsBack(
    { LANEWISE_VULKAN_LOADER: join(scratchFolder(), 'absent') },
    'LOADER_NOT_FOUND',
    'not a Vulkan loader',
  ));

test('with a loader but no driver, likewise', { skip: vulkanMissing }, () => {
  const absent = join(scratchFolder(), 'absent.json');
  return assertFallsBack(
    { VK_DRIVER_FILES: absent, VK_ICD_FILENAMES: absent },
    'NO_DEVICE',
    'found no driver',
  );
});

test('auto never takes a software driver, but its name opens it', { skip: vulkanMissing }, async () => {
  const { outcomes, nativeParts, gpus } = await probe([{}, { backend: 'vulkan' }], {});
  assert.deepEqual(
    outcomes,
    gpus > 0 ? ['vulkan 1,2,3', 'vulkan 1,2,3'] : [ON_CPU, 'vulkan (software) 1,2,3'],
  );
  assert.notDeepEqual(nativeParts, []);
});

test('neither the import nor cpu-only loads a native driver, whatever LANEWISE_BACKEND says', async () => {
  const { outcomes, nativeParts } = await probe([{ policy: 'cpu-only' }], { LANEWISE_BACKEND: 'vulkan' });
  assert.deepEqual([outcomes, nativeParts], [[ON_CPU], []]);
});

test('LANEWISE_BACKEND=cpu loads no native driver either', async () => {
  const { outcomes, nativeParts } = await probe([{}], { LANEWISE_BACKEND: 'cpu' });
  assert.deepEqual([outcomes, nativeParts], [[ON_CPU], []]);
});
