import { buildProgram } from '../../src/compiler/frontend/index.js';
import { interpret } from '../../src/compiler/interpreter/index.js';
import type { Program } from '../../src/compiler/ir/program.js';
import { checkUniformity } from '../../src/compiler/ir/uniformity.js';
import { verify } from '../../src/compiler/ir/verify.js';
import type { LaunchCommand } from '../../src/core/backend.js';
import type { Capabilities } from '../../src/core/capabilities.js';
import type { Kernel } from '../../src/lang/kernel.js';
import { DeviceRuntime } from '../../src/runtime/device.js';
import { KernelCache } from '../../src/runtime/kernel-cache.js';
import { GPU_32 } from './capabilities.js';
import { bytesIn, hostBackend } from './host-backend.js';
import type { Settings } from './open-with.js';

function launch({ kernel, buffers, params, groups }: LaunchCommand) {
  const { program } = kernel.compiled as unknown as { program: Program };
  interpret(program, {
    buffers: buffers.map(bytesIn),
    params,
    groups,
    requireAlignment: !program.checked && aligned.has(program),
  });
}

const aligned = new WeakSet<Program>();

/**
 * A device that runs what the front end builds on the reference interpreter, so races, unwritten
 * reads and stray accesses throw. The capabilities only steer libraries to a schedule.
 */
export function interpreterDevice(capabilities: Capabilities = GPU_32, settings?: Settings): DeviceRuntime {
  const anyGrid: Capabilities = { ...capabilities, maxGroups: [2 ** 31, 2 ** 31, 2 ** 31] };
  const backend = hostBackend('interpreter', { format: 'wasm', capabilities: anyGrid }, launch);
  const compile = (kernel: Kernel) => {
    const program = buildProgram(kernel);
    verify(program);
    checkUniformity(program);
    if (!capabilities.vectors) aligned.add(program);
    const { name, threads, paramBytes, buffers } = program;
    return {
      program,
      name,
      threads,
      paramBytes,
      bindings: buffers,
      format: 'wasm' as const,
      code: new Uint8Array(),
      scratchBytes: 0,
      sites: [],
    };
  };
  return new DeviceRuntime(backend, settings, new KernelCache(backend, compile));
}
