import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { skipFor } from './vulkan.js';

export type HipLibrary = 'libamdhip64.so' | 'libhiprtc.so' | 'libamd_comgr.so';

/** scripts/drivers.mjs fills the first. Neither is on the library path, so other tests meet no HIP. */
const PREFIXES = [fileURLToPath(new URL('../../.drivers/hip', import.meta.url)), '/opt/rocm'];

/** Where a library of HIP is, and the `skip` option for tests that need it. */
export function findHipLibrary(name: HipLibrary): { path: string; skip: string | false } {
  const path = PREFIXES.map((prefix) => join(prefix, 'lib', name)).find(existsSync);
  return {
    path: path ?? name,
    skip: skipFor(!path && `${name} is not installed; scripts/drivers.mjs installs it`),
  };
}
