import type { Driver } from '../../core/backend.js';
import { createDriver } from '../cuda-family/driver.js';
import type { CudaApi } from './api/functions.js';
import { loadCudaApi } from './api/library.js';
import { findGpus } from './gpus.js';

/** The backend on any table of the driver's functions. `load` is called on each use, and should give the same table. */
export const createCudaDriver = (load: () => Promise<CudaApi>): Driver =>
  createDriver(async () => findGpus(await load()));

export const cudaDriver = createCudaDriver(loadCudaApi);
