import { setImmediate } from 'node:timers/promises';
import { setFlagsFromString } from 'node:v8';
import { runInNewContext } from 'node:vm';
import { createCudaDriver } from '../../../src/backends/cuda/index.js';
import { type Device, inout, type Kernel, kernel } from '../../../src/index.js';
import { DeviceRuntime } from '../../../src/runtime/device.js';
import { CudaModel } from '../../support/cuda-model/index.js';

export const adder = (amount: number, id = 'add') =>
  kernel({ id, name: 'add', args: { y: inout('i32') }, uses: { amount } }, (g, { y }, { amount }) => {
    y[g.global.x] += amount;
  });

/** What a kernel makes of a zero. */
export async function resultOf(device: Device, declared: Kernel): Promise<number> {
  const y = new Int32Array(1);
  await device.launch(declared, { y });
  return y[0];
}

export async function withModel(body: (device: DeviceRuntime, model: CudaModel) => Promise<void>) {
  const model = new CudaModel();
  const device = new DeviceRuntime(await createCudaDriver(async () => model).open(0));
  await body(device, model).finally(() => device.close());
}

/** Collects garbage until finalisers have brought the condition about, or plainly will not. */
export async function collectUntil(condition: () => boolean): Promise<void> {
  setFlagsFromString('--expose-gc');
  const collect = runInNewContext('gc');
  for (let round = 0; round < 10 && !condition(); round++) {
    collect();
    for (let turn = 0; turn < 200; turn++) await setImmediate();
  }
}
