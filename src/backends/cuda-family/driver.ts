import type { Driver } from '../../core/backend.js';
import { LanewiseError } from '../../core/errors.js';
import { GpuBackend } from './backend.js';
import type { Gpu } from './gpu.js';

/** `findGpus` starts the vendor's driver, and is called on each use. */
export function createDriver(findGpus: () => Promise<Gpu[]>): Driver {
  return {
    list: async () => (await findGpus()).map(({ info }) => info),

    async open(index) {
      const gpus = await findGpus();
      if (gpus[index]) return GpuBackend.open(await gpus[index].retain());
      const choices = gpus.map(({ info }) => `${info.index} (${info.name})`);
      const message = `There is no ${gpus[0].info.backend.toUpperCase()} device ${index}. Choose from ${choices.join(', ')}.`;
      throw new LanewiseError('NO_DEVICE', message);
    },
  };
}
