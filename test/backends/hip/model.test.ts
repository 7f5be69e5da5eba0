import assert from 'node:assert/strict';
import { test } from 'node:test';
import { cudaCapabilities } from '../../../src/backends/cuda/capabilities.js';
import { createHipDriver } from '../../../src/backends/hip/index.js';
import type { Backend } from '../../../src/core/backend.js';
import { KIB } from '../../../src/core/sizes.js';
import { withCapabilities } from '../../../src/runtime/with-capabilities.js';
import { scratchFolder } from '../../cli/processes.js';
import { HipModel, type HipSettings } from '../../support/cuda-model/hip.js';
import { assertRuns, stepKernel } from '../cuda/on-model.js';
import { type DriverSubject, driverSuite } from '../cuda-family/driver-suite.js';
import { commandSuite } from '../native/command-suite.js';

const driverOn = (model: HipModel) => createHipDriver(async () => model);

/** The model's hiprtc takes PTX, so that is what tests compile, and it is passed off as HIP. */
async function open(model = new HipModel(), index = 0): Promise<Backend> {
  const backend = await driverOn(model).open(index);
  const { maxAllocationBytes } = backend.target.capabilities;
  const target = { format: 'ptx', capabilities: cudaCapabilities(70, { maxAllocationBytes }) } as const;
  return {
    ...withCapabilities(backend, target.capabilities),
    target,
    load: (compiled) => backend.load({ ...compiled, format: 'hip' }),
  };
}

/** HIP keeps a device open, so closing has to give back each thing by itself. */
async function onModel(
  body: (backend: Backend, model: HipModel) => Promise<void>,
  settings?: Partial<HipSettings>,
): Promise<void> {
  process.env.LANEWISE_CACHE_DIR = scratchFolder();
  const model = new HipModel({ findsRaces: true, ...settings });
  const backend = await open(model);
  await body(backend, model).finally(() => backend.close());
  assert.deepEqual(model.races, []);
  const { deviceBytes, pinnedBytes, handles } = model.live;
  if (!model.log.some((line) => line.includes('fault')))
    assert.deepEqual([deviceBytes, pinnedBytes, handles], [0, 0, 0]);
}

commandSuite({ test: (name, body) => void test(name, () => onModel(body)), open, stepKernel });
driverSuite({ on: onModel as DriverSubject['on'], open });

test('a device is described from its attributes, with either width of wavefront', async () => {
  for (const [targetId, wavefront, architecture] of [
    ['gfx942:sramecc+:xnack-', 64, 'gfx942'],
    ['gfx1100', 32, 'gfx1100'],
  ] as const) {
    const backend = await driverOn(new HipModel({ targetId, wavefront, multiprocessors: 48 })).open(0);
    const { info, target } = backend;
    const { subgroupWidth, computeUnits, maxSharedBytes, maxGroups, maxThreads } = target.capabilities;
    assert.deepEqual(
      [info.backend, info.vendor, info.computeCapability, info.driver, target.format],
      ['hip', 'AMD', architecture, 'HIP 6.3.42134 (experimental)', 'hip'],
    );
    assert.deepEqual([subgroupWidth, computeUnits, maxSharedBytes], [wavefront, 48, 64 * KIB]);
    assert.ok(maxGroups.every((count) => count * maxThreads < 2 ** 32));
    await backend.close();
  }
});

test('a machine that cannot be used says why, and what to do', async () => {
  const cases: [Partial<HipSettings>, string, RegExp][] = [
    [{ deviceCount: 0 }, 'NO_DEVICE', /hipErrorNoDevice.*HIP_VISIBLE_DEVICES/],
    [{ targetId: 'gfx803' }, 'UNSUPPORTED', /gfx803.*vulkan/],
    [{ targetId: 'gfx1030', wavefront: 64 }, 'UNSUPPORTED', /wavefronts of 64.*vulkan/],
  ];
  for (const [settings, code, message] of cases)
    await assert.rejects(driverOn(new HipModel(settings)).list(), { code, message });
  await assert.rejects(driverOn(new HipModel()).open(1), { code: 'NO_DEVICE', message: /no HIP device 1/ });
});

test("two devices work at once, and another library's current device stays current", () =>
  onModel(
    async (first, model) => {
      const second = await open(model, 1);
      model.cu.hipSetDevice(2);
      await Promise.all([first, second, first, second].map((backend) => assertRuns(backend)));
      await second.close();
      const current = new Int32Array(1);
      model.cu.hipGetDevice(current);
      assert.deepEqual([current[0], model.log], [2, []]);
    },
    { deviceCount: 3 },
  ));

test('a kernel is compiled once for each card, set of features and release', async () => {
  process.env.LANEWISE_CACHE_DIR = scratchFolder();
  const targetsCompiled = async (settings?: Partial<HipSettings>) => {
    const model = new HipModel(settings);
    const backend = await open(model);
    await assertRuns(backend, { ...stepKernel(), scratchBytes: 64 * KIB });
    await backend.close();
    return model.compilations.map(([option]) => option.replace('--offload-arch=', ''));
  };
  assert.deepEqual(await targetsCompiled(), ['gfx90a:sramecc+:xnack-']);
  assert.deepEqual(await targetsCompiled(), []);
  assert.deepEqual(await targetsCompiled({ targetId: 'gfx90a:sramecc+:xnack+' }), ['gfx90a:sramecc+:xnack+']);
  assert.equal((await targetsCompiled({ driverVersion: 60_443_484 })).length, 1);
});
