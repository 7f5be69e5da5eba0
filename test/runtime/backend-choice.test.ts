import assert from 'node:assert/strict';
import { test } from 'node:test';
import { cpuInfo, type DeviceInfo, defaultDevice, openDevice } from '../../src/index.js';
import { resolveBackend } from '../../src/runtime/backend-choice.js';
import { distinctAccelerators } from '../../src/runtime/discovery.js';

const needsMacOs = { code: 'UNSUPPORTED', message: /metal backend needs macOS/ };

test('metal names webgpu on macOS alone', () => {
  assert.equal(resolveBackend('metal', 'darwin'), 'webgpu');
  assert.equal(resolveBackend('vulkan', 'darwin'), 'vulkan');
  assert.throws(() => resolveBackend('metal', 'win32'), needsMacOs);
});

test('elsewhere the option and the variable are refused', {
  skip: process.platform === 'darwin' && 'this is macOS',
}, async () => {
  await assert.rejects(openDevice({ backend: 'metal' }), needsMacOs);
  process.env.LANEWISE_BACKEND = 'Metal';
  await assert.rejects(openDevice(), needsMacOs);
  await assert.rejects(defaultDevice(), needsMacOs);
});

test('a card counts once, however its drivers spell its name', async () => {
  const cpu = await cpuInfo();
  const found = (
    [
      ['cuda', 'NVIDIA GeForce RTX 4060 Ti'],
      ['hip', 'AMD Radeon RX 7900 XTX'],
      ['vulkan', 'Intel(R) Arc(tm) A770 Graphics (DG2)'],
      ['vulkan', 'AMD Radeon RX 7900 XTX (RADV NAVI31)'],
      ['webgpu', 'nvidia geforce rtx 4060 ti'],
      ['webgpu', 'intel r arc tm a770 graphics dg2'],
      ['webgpu', 'amd radeon rx 7900 xtx radv navi31'],
      ['webgpu', 'nvidia geforce rtx 4060'],
    ] as const
  ).map(([backend, name]): DeviceInfo => ({ ...cpu, backend, name }));
  assert.deepEqual(distinctAccelerators(found), [found[0], found[1], found[2], found[7]]);
});
