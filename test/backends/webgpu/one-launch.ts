import { mock } from 'node:test';
import { setTimeout } from 'node:timers/promises';
import { webGpuDriver } from '../../../src/backends/webgpu/index.js';
import type { LanewiseError } from '../../../src/core/errors.js';
import { MIB } from '../../../src/core/sizes.js';
import { runOn } from '../cpu/programs.js';
import { stepKernel } from './programs.js';

// A whole program. It carries out its arguments in turn, and prints what each gives or what went wrong.
const backend = await webGpuDriver.open(0);
const ACTIONS: Record<string, () => unknown> = {
  async launch() {
    const x = Int32Array.of(1, 2);
    await runOn(backend, stepKernel(), [x], [x.length, 1, 1]);
    return x.join();
  },
  /** Whether anything polls between the turns of the event loop. */
  async rest() {
    globalThis.gc?.();
    await setTimeout(20);
    return process.getActiveResourcesInfo().includes('Immediate') ? 'busy' : 'idle';
  },
  async 'exit-while-busy'() {
    const { queue } = (backend as unknown as { device: { gpu: GPUDevice } }).device.gpu;
    const submit = mock.method(Object.getPrototypeOf(queue), 'submit');
    void ACTIONS.launch();
    while (submit.mock.callCount() === 0) await setTimeout(1);
    console.log('leaving');
    process.exit(0);
  },
  'too-large': () => backend.allocate(256 * MIB),
  fatal: () => backend.allocate(512 * MIB),
  close: () => backend.close().then(() => 'closed'),
};
for (const name of process.argv.slice(2)) {
  try {
    console.log(await ACTIONS[name]());
  } catch (error) {
    console.log((error as LanewiseError).code ?? error);
  }
}
