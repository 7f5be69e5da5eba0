import assert from 'node:assert/strict';
import { subscribe, unsubscribe } from 'node:diagnostics_channel';
import { describe, it } from 'node:test';
import { setTimeout } from 'node:timers/promises';
import { compileKernel } from '../../../src/compiler/compile-kernel.js';
import { inout, type KernelLogEntry, kernel, openDevice } from '../../../src/index.js';
import { DeviceRuntime } from '../../../src/runtime/device.js';
import { withDriver } from '../../../src/runtime/drivers.js';
import { KernelCache } from '../../../src/runtime/kernel-cache.js';
import { vulkanMissing, webGpuMissing } from '../../support/devices.js';
import { failure, invalid, untyped } from '../support.js';
import { adder, resultOf, withModel } from './support.js';

const BACKENDS = [
  ['cpu', false, /^program add/],
  ['vulkan', vulkanMissing, /^program add/],
  ['webgpu', webGpuMissing, /@compute/],
] as const;

export function prepareSuite(): void {
  describe('prepare', () => {
    for (const [name, skip, generated] of BACKENDS) {
      it(`logs the code on ${name}, and rejects if the driver refuses it`, { skip }, async () => {
        const backend = await withDriver(name, (driver) => driver.open(0));
        const entries: KernelLogEntry[] = [];
        let isBroken = false;
        const compile: typeof compileKernel = (...args) => {
          const compiled = compileKernel(...args);
          if (isBroken) compiled.code.set(Buffer.from('?\n??'));
          return compiled;
        };
        const logKernels = (entry: KernelLogEntry) => {
          entries.push(entry);
          entry.code.fill(0);
        };
        await using device = new DeviceRuntime(
          backend,
          {},
          new KernelCache(backend, compile, { logKernels }),
        );
        const five = adder(5);
        await device.prepare(five);
        assert.match(entries[0].text, generated);
        assert.deepEqual([entries[0].sha256, entries[0].format], [five.sha256, backend.target.format]);
        isBroken = true;
        await assert.rejects(device.prepare(five, { force: true }), { code: 'COMPILE_ERROR' });
        assert.equal(await resultOf(device, five), 5);
        assert.equal(entries.length, 2);
      });
    }

    it('waits for the driver, and compiles each variant once unless forced', () =>
      withModel(async (device, model) => {
        const events: Record<string, unknown>[] = [];
        const listener = (event: unknown) => events.push(event as Record<string, unknown>);
        subscribe('lanewise:compile', listener);
        const [six, seven] = [adder(6), adder(7)];
        const counts = () => [device.metrics().kernels.compiled, model.callsTo('cuLinkComplete')];
        await device.prepare([six, seven, six]);
        assert.deepEqual(counts(), [2, 2]);
        await device.prepare(six);
        await device.prepare(six, { debug: true, cancellable: true });
        assert.deepEqual(counts(), [3, 3]);
        await device.launch(six, { y: new Int32Array(64) }, { debug: true, timeoutMs: 60_000 });
        await device.prepare(seven, { force: true });
        assert.equal(await resultOf(device, seven), 7);
        assert.deepEqual(counts(), [4, 4]);
        unsubscribe('lanewise:compile', listener);
        assert.deepEqual(
          events.map(({ sha256, debug, forced }) => [sha256, debug, forced]),
          [
            [six.sha256, false, false],
            [seven.sha256, false, false],
            [six.sha256, true, false],
            [seven.sha256, false, true],
          ],
        );
        assert.equal(
          device.metrics().kernels.compileMs,
          events.reduce((sum, { ms }) => sum + Number(ms), 0),
        );
      }));

    it('stops between kernels when it is cancelled or the device closes', () =>
      withModel(async (device) => {
        const controller = new AbortController();
        const cancelled = device.prepare([adder(1), adder(2)], { signal: controller.signal });
        controller.abort();
        await assert.rejects(cancelled, { code: 'CANCELLED' });
        const closed = device.prepare([adder(3), adder(4)]);
        await device.close();
        // Nobody handles it for a while, which must not count as unhandled.
        await setTimeout(1);
        await assert.rejects(closed, { code: 'CANCELLED' });
        assert.equal(device.metrics().kernels.compiled, 2);
      }));

    it('says what is wrong with a kernel or a call, and logs to standard error', async (t) => {
      await using device = await openDevice({ backend: 'cpu', logKernels: true });
      const outside = Math.random();
      const wrong = kernel({ args: { y: inout('f32') } }, (_, { y }) => {
        y[0] = outside;
      });
      await assert.rejects(device.prepare(wrong), failure('COMPILE_ERROR', /outside/));
      await assert.rejects(device.prepare(untyped('add')), invalid(/prepare takes what kernel\(\) returns/));
      await assert.rejects(device.prepare([], untyped({ fresh: true })), invalid(/no option "fresh"/));
      const write = t.mock.method(process.stderr, 'write', () => true);
      await device.prepare(adder(1));
      assert.match(
        String(write.mock.calls[0].arguments[0]),
        /^\/\/ Kernel add \(wasm\), SHA-256 \w{64}\nprogram add/,
      );
    });
  });
}
