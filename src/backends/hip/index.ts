import type { Driver } from '../../core/backend.js';
import { createDriver } from '../cuda-family/driver.js';
import type { HipLibraries } from './api/functions.js';
import { loadHipLibraries } from './api/library.js';
import { findGpus } from './gpus.js';

/** The backend on any tables of HIP's functions. `load` is called on each use, and should give the same tables. */
export const createHipDriver = (load: () => Promise<HipLibraries>): Driver =>
  createDriver(async () => findGpus(await load()));

/** Experimental: it has not run on a card. */
export const hipDriver = createHipDriver(loadHipLibraries);
