import type { BackendName } from '../../src/core/backend.js';
import type { Capabilities } from '../../src/core/capabilities.js';
import { DeviceRuntime } from '../../src/runtime/device.js';
import { withDriver } from '../../src/runtime/drivers.js';
import { withCapabilities } from '../../src/runtime/with-capabilities.js';

/** A device's options, or just its `poolBytes`. */
export type Settings = ConstructorParameters<typeof DeviceRuntime>[1];

/** Some hosts forbid managed memory, so on a real card the tests mirror unified buffers unless asked. */
export const USES_MANAGED_MEMORY = process.env.LANEWISE_TEST_MANAGED_MEMORY === '1';

/** A real backend that claims other capabilities, to force a lowering or a schedule. */
export async function openWith(name: BackendName, overrides: Partial<Capabilities>, settings?: Settings) {
  const backend = await withDriver(name, (driver) => driver.open(0));
  const claimed = withCapabilities(backend, { ...backend.target.capabilities, ...overrides });
  const mirrors = backend.unified?.kind === 'managed' && !USES_MANAGED_MEMORY;
  return new DeviceRuntime(mirrors ? { ...claimed, unified: undefined } : claimed, settings);
}
