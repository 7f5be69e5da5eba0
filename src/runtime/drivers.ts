import type { BackendName, Driver } from '../core/backend.js';
import { LanewiseError } from '../core/errors.js';

const DRIVERS: Record<BackendName, () => Promise<Driver>> = {
  cuda: async () => (await import('../backends/cuda/index.js')).cudaDriver,
  hip: async () => (await import('../backends/hip/index.js')).hipDriver,
  vulkan: async () => (await import('../backends/vulkan/index.js')).vulkanDriver,
  webgpu: async () => (await import('../backends/webgpu/index.js')).webGpuDriver,
  cpu: async () => (await import('../backends/cpu/index.js')).cpuDriver,
};

/** Calls into a backend's driver, loading it first. Whatever goes wrong comes out as a LanewiseError. */
export async function withDriver<T>(backend: BackendName, use: (driver: Driver) => Promise<T>): Promise<T> {
  try {
    return await use(await DRIVERS[backend]());
  } catch (error) {
    if (error instanceof LanewiseError) throw error;
    throw new LanewiseError(
      'INIT_FAILED',
      `The ${backend} backend did not start: ${(error as Error).message}`,
      { cause: error },
    );
  }
}
