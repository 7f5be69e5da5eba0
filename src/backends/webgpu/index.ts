import type { Backend, Driver } from '../../core/backend.js';
import { LanewiseError } from '../../core/errors.js';
import { usableAdapters } from './adapters.js';
import { sharedInstance } from './dawn.js';
import { capabilitiesOf, describeAdapter, LIMIT_NAMES, type Limits } from './describe.js';

const WANTED_FEATURES: readonly GPUFeatureName[] = ['subgroups', 'shader-f16', 'timestamp-query'];

/** Opens a device with its adapter's highest limits, or with `ceilings` where those are lower. */
export async function openWebGpu(index: number, ceilings: Partial<Limits> = {}): Promise<Backend> {
  const listed = (await usableAdapters())[index];
  const gpu = await sharedInstance();
  const adapter = listed && (await gpu.requestAdapter({ powerPreference: listed.powerPreference }));
  if (!adapter)
    throw new LanewiseError('NO_DEVICE', `There is no WebGPU device ${index}. See lanewise devices.`);

  const limits = Object.fromEntries(
    LIMIT_NAMES.map((name) => [name, Math.min(adapter.limits[name], ceilings[name] ?? Infinity)]),
  ) as Limits;
  const requiredFeatures = WANTED_FEATURES.filter((feature) => adapter.features.has(feature));
  const capabilities = capabilitiesOf(
    { info: adapter.info, features: adapter.features, languageFeatures: gpu.wgslLanguageFeatures },
    limits,
  );
  const { WebGpuBackend } = await import('./backend.js');
  return WebGpuBackend.open(
    await adapter.requestDevice({ requiredFeatures, requiredLimits: limits }),
    describeAdapter(listed, index),
    capabilities,
    { count: limits.maxStorageBuffersPerShaderStage, bytes: capabilities.maxBindingBytes as number },
  );
}

export const webGpuDriver: Driver = {
  list: async () => (await usableAdapters()).map(describeAdapter),
  open: (index) => openWebGpu(index),
};
