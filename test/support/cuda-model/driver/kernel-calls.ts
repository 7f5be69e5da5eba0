import * as cuda from '../../../../src/backends/cuda/api/constants.js';
import type { AssembledModule, Kernel } from '../ptx/assemble.js';
import { type FaultKind, KernelFault } from '../ptx/errors.js';
import { gridInSlices, type Launch, volume } from '../ptx/grid.js';
import type { Use } from '../ptx/memory.js';
import { loadImage } from './jit.js';
import { type Calls, give } from './machine.js';
import { issue } from './operations.js';
import { demand, Refusal } from './refusal.js';
import { MAX_BLOCK, MAX_GRID, MAX_THREADS, SHARED_BYTES_UNASKED, sharedBytesOnRequest } from './settings.js';

const FAULT_RESULTS: Record<FaultKind, number> = {
  address: cuda.CUDA_ERROR_ILLEGAL_ADDRESS,
  alignment: cuda.CUDA_ERROR_MISALIGNED_ADDRESS,
  trap: cuda.CUDA_ERROR_LAUNCH_FAILED,
  undefined: cuda.CUDA_ERROR_LAUNCH_FAILED,
};

class Module {
  readonly functions = new Map<string, bigint>();
  constructor(readonly code: AssembledModule) {}
}

class KernelFunction {
  maxDynamicSharedBytes: number;
  constructor(readonly kernel: Kernel) {
    this.maxDynamicSharedBytes = SHARED_BYTES_UNASKED - kernel.sharedBytes;
  }
}

function checkLimits(
  { kernel, maxDynamicSharedBytes }: KernelFunction,
  { grid, block, dynamicSharedBytes }: Launch,
): void {
  const within = (sizes: readonly number[], limits: readonly number[]) =>
    sizes.every((size, axis) => size >= 1 && size <= limits[axis]);
  const [most = [MAX_THREADS], required] = [
    kernel.directives.get('maxntid'),
    kernel.directives.get('reqntid'),
  ];
  demand(within(grid, MAX_GRID), `a grid cannot be ${grid.join(' x ')}`);
  demand(within(block, MAX_BLOCK) && volume(block) <= MAX_THREADS, `a block cannot be ${block.join(' x ')}`);
  demand(volume(block) <= volume(most), `the block is larger than .maxntid ${most}`);
  demand(
    !required || block.every((size, axis) => size === (required[axis] ?? 1)),
    `the block differs from .reqntid ${required}`,
  );
  demand(
    dynamicSharedBytes <= maxDynamicSharedBytes,
    `the function is allowed ${maxDynamicSharedBytes} bytes of dynamic shared memory`,
  );
}

export const KERNEL_CALLS = {
  cuModuleLoadData({ context, machine, waitFor }, module, image) {
    waitFor('all');
    give(module, context.add(new Module(loadImage(machine.host.slice(image), machine.settings))));
  },
  cuModuleUnload({ context, waitFor }, module) {
    waitFor('all');
    for (const handle of context.remove(Module, module).functions.values())
      context.remove(KernelFunction, handle);
  },
  cuModuleGetFunction({ context }, entry, module, name) {
    const { code, functions } = context.get(Module, module);
    const kernel = code.kernels.get(name);
    demand(kernel, `the module has no entry ${name}`, cuda.CUDA_ERROR_NOT_FOUND);
    const handle = functions.get(name) ?? context.add(new KernelFunction(kernel));
    functions.set(name, handle);
    give(entry, handle);
  },
  cuFuncGetAttribute({ context }, value, attribute, handle) {
    const { kernel } = context.get(KernelFunction, handle);
    const known: Record<number, number> = {
      [cuda.CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK]: volume(
        kernel.directives.get('maxntid') ?? kernel.directives.get('reqntid') ?? [MAX_THREADS],
      ),
      [cuda.CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES]: kernel.sharedBytes,
    };
    demand(attribute in known, `the model has no attribute ${attribute}`);
    give(value, known[attribute]);
  },
  cuFuncSetAttribute({ context, machine }, handle, attribute, bytes) {
    const entry = context.get(KernelFunction, handle);
    demand(
      attribute === cuda.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
      `the model cannot set attribute ${attribute}`,
    );
    demand(
      bytes >= 0 && entry.kernel.sharedBytes + bytes <= sharedBytesOnRequest(machine.settings),
      'the device has less shared memory',
    );
    entry.maxDynamicSharedBytes = bytes;
  },

  cuLaunchKernel({ context, machine }, handle, ...rest) {
    const [gridX, gridY, gridZ, blockX, blockY, blockZ, dynamicSharedBytes, stream, values, extra] = rest;
    const entry = context.get(KernelFunction, handle);
    const { kernel } = entry;
    const params = new Uint8Array(kernel.paramBytes);
    const launch: Launch = {
      grid: [gridX, gridY, gridZ],
      block: [blockX, blockY, blockZ],
      dynamicSharedBytes,
      params,
      stepsBeforeCompiling: machine.settings.stepsBeforeCompiling,
    };
    checkLimits(entry, launch);
    demand(
      !extra && (values?.length ?? 0) >= kernel.params.length,
      'each parameter needs an address, and `extra` is not modelled',
    );
    kernel.params.forEach(({ address, bytes }, n) => {
      params.set(machine.host.slice(values?.[n] as bigint, bytes), address);
    });
    const reach = (address: number, length: number) =>
      context.onDevice(address, length) ?? context.pinned.find(address, length);
    const words = new BigUint64Array(params.buffer, 0, Math.floor(params.length / 8));
    issue(context, stream, {
      name: `a launch of ${kernel.name}`,
      entry: handle,
      // Any word that looks like an address counts as one.
      segments: [...words].flatMap((word) => (word > 2n ** 32n && reach(Number(word), 1)) || []),
      *run(footprint) {
        const find = (address: number, length: number, use: Use) => {
          footprint?.add(address, length, use);
          return reach(address, length);
        };
        try {
          yield* gridInSlices(kernel, launch, { find }, machine.random);
        } catch (error) {
          if (!(error instanceof KernelFault)) throw error;
          context.fault = new Refusal(FAULT_RESULTS[error.kind], error.message);
        }
      },
    });
  },
} satisfies Partial<Calls>;
