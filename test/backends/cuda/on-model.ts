import assert from 'node:assert/strict';
import { setImmediate } from 'node:timers/promises';
import { cudaCapabilities } from '../../../src/backends/cuda/capabilities.js';
import { createCudaDriver } from '../../../src/backends/cuda/index.js';
import { compileProgram } from '../../../src/compiler/compile-program.js';
import type { Backend, CompiledKernel, Driver } from '../../../src/core/backend.js';
import { scratchFolder } from '../../cli/processes.js';
import { CudaModel, type Settings } from '../../support/cuda-model/index.js';
import { launch, read, region, write } from '../cpu/programs.js';
import { step, stepProgram } from '../native/step.js';

export const driverOn = (model: CudaModel): Driver => createCudaDriver(async () => model);

/** For the oldest architecture, which every model runs. */
export const stepKernel = (): CompiledKernel =>
  compileProgram(stepProgram(), { format: 'ptx', capabilities: cudaCapabilities(70) });

/** Runs `body` with an empty cache. Closing then has to give back all that the backend took. */
export async function onModel(
  body: (backend: Backend, model: CudaModel) => Promise<void>,
  settings?: Partial<Settings>,
): Promise<void> {
  process.env.LANEWISE_CACHE_DIR = scratchFolder();
  const model = new CudaModel({ findsRaces: true, ...settings });
  const backend = await driverOn(model).open(0);
  await body(backend, model).finally(() => backend.close());
  assert.equal(model.live.contexts, 0);
  assert.deepEqual(model.races, []);
}

export async function assertRuns(backend: Backend, compiled = stepKernel()): Promise<void> {
  const x = Int32Array.of(3);
  const buffer = region(backend.allocate(4));
  await backend.submit([write(x, buffer), launch(backend.load(compiled), [buffer], 1, 8), read(buffer, x)]);
  assert.equal(x[0], step(3, 8));
}

export async function until(condition: () => boolean): Promise<void> {
  while (!condition()) await setImmediate();
}
