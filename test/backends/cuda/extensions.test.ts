import assert from 'node:assert/strict';
import { test } from 'node:test';
import { setTimeout as sleep } from 'node:timers/promises';
import { CudaModel } from '../../support/cuda-model/index.js';
import { launch } from '../cpu/programs.js';
import { type DriverSubject, driverSuite, prepare } from '../cuda-family/driver-suite.js';
import { type Extended, replay } from '../native/extension-suite.js';
import { driverOn, onModel, stepKernel, until } from './on-model.js';

driverSuite({ on: onModel as DriverSubject['on'], open: () => driverOn(new CudaModel()).open(0) });

const STALLING = ['cuMemFree', 'cuMemHostRegister', 'cuModuleLoadData'] as const;

test('no call that waits for kernels is made while one could be stopped, even by another backend', () =>
  onModel(async (device, model) => {
    const backend = device as Extended;
    const other = (await driverOn(model).open(0)) as Extended;
    const { x, flag, spin } = await prepare(backend);
    const counts = () => STALLING.map((name) => model.callsTo(name));
    const before = counts();
    const running = backend.submit([replay(backend.graphs.record([spin]))]);
    await until(() => model.callsTo('cuGraphLaunch') > 0);
    other.free(other.allocate(4));
    other.pinned.allocate(4);
    const loaded = backend.submit([launch(backend.load(stepKernel()), [x], 1)]);
    await sleep(50);
    assert.deepEqual(counts(), before);
    flag.raise();
    await Promise.all([running, loaded]);
    await until(() => counts().every((count, n) => count > before[n]));
    await other.close();
    assert.deepEqual(model.log, []);
  }));

test('a stoppable kernel does not start while such a call is waiting', () =>
  onModel(async (device, model) => {
    const backend = device as Extended;
    const { flag, stepBy, spin } = await prepare(backend);
    const stream = backend.streams.open();
    await backend.submit([stepBy(1)], { stream });
    const resume = model.pause();
    const earlier = backend.submit([stepBy(1)]);
    backend.pinned.allocate(4);
    await until(() => model.callsTo('cuMemHostRegister') > 0);
    const launches = model.callsTo('cuLaunchKernel');
    const running = backend.submit([spin], { stream });
    await sleep(10);
    assert.equal(model.callsTo('cuLaunchKernel'), launches);
    resume();
    await until(() => model.callsTo('cuLaunchKernel') > launches);
    flag.raise();
    await Promise.all([earlier, running]);
  }));
