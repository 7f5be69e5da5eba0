import assert from 'node:assert/strict';
import { after, before, describe, it } from 'node:test';
import { type Device, fn, inout, type Kernel, kernel, knn, openDevice } from '../../../src/index.js';
import { findCentre } from '../../../src/search/kernels/centre.js';
import { failure, invalid, untyped } from '../support.js';
import { adder, collectUntil, resultOf } from './support.js';

async function assertRefusedEverywhere(device: Device, refused: Kernel, message: RegExp) {
  const y = new Int32Array(1);
  const arena = device.arena();
  arena.bind('y', y);
  const earlier = device.metrics().kernels;
  const paths = [
    () => device.launch(refused, { y }),
    () => device.launch(refused, { y }, { debug: true, timeoutMs: 60_000 }),
    () => device.batch((batch) => batch.launch(refused, { y })),
    () => device.capture((graph) => graph.launch(refused, { y })),
    () => arena.launch(refused, { y }),
    () => device.prepare([refused], { force: true }),
  ];
  for (const path of paths)
    await assert.rejects(async () => path(), failure('KERNEL_NOT_VALIDATED', message));
  assert.deepEqual(device.metrics().kernels, { ...earlier, refused: earlier.refused + paths.length });
  arena.release();
}

/** A kernel, and a way to change all that was given to make it. */
function exposed(): [Kernel, tamper: () => void] {
  const [table, typed, inner] = [[1], Int32Array.of(20), { value: 300 }];
  const helper = fn(
    { uses: { inner } },
    (_, { inner }) =>
      () =>
        inner.value,
  );
  const twice = (x: number) => 2 * x;
  let next = 2000;
  const spec = { ...inout('i32') };
  const uses = {
    table,
    typed,
    helper,
    twice,
    changing: {
      get value() {
        return next++;
      },
    },
  };
  const declared = kernel({ name: 'sum', args: { y: spec }, uses }, (_, { y }, uses) => {
    y[0] = uses.table[0] + uses.typed[0] + uses.helper() + uses.twice(uses.changing.value);
  });
  const tamper = () => {
    table[0] = typed[0] = inner.value = 9;
    twice.toString = () => '(x) => x';
    uses.table = [9];
    Object.assign(spec, { access: 'input' });
  };
  return [declared, tamper];
}

export function gateSuite(): void {
  describe('a device with an allow-list', () => {
    const [one, two] = [adder(1), adder(2)];
    const allowKernels = [one, { id: 'add', sha256: two.sha256.toUpperCase() }, exposed()[0]];
    let device: Device;
    before(async () => {
      const opening = openDevice({ backend: 'cpu', allowKernels });
      allowKernels.push(adder(3));
      device = await opening;
    });
    after(() => device.close());

    it('runs the listed kernels, which may share an id, and any that are declared alike', async () => {
      for (const [declared, sum] of [
        [one, 1],
        [two, 2],
        [adder(2), 2],
      ] as const)
        assert.equal(await resultOf(device, declared), sum);
    });

    it('refuses other code under a listed id, and listed code under another id, on every path', async () => {
      const three = adder(3);
      await assertRefusedEverywhere(
        device,
        three,
        new RegExp(`"add".*${three.sha256}.*only with ${one.sha256}`),
      );
      await assertRefusedEverywhere(device, adder(1, 'other'), /"other".*not listed/);
    });

    it('refuses a copy or a likeness of a listed kernel', async () => {
      const { sha256 } = one;
      const likenesses = [{ ...one, sha256 }, Object.create(one), new Proxy(one, {}), structuredClone(one)];
      for (const likeness of likenesses)
        await assertRefusedEverywhere(device, likeness, /'add' is not registered/);
    });

    it('runs a kernel as it was declared, whatever happens to its parts', async () => {
      const [declared, tamper] = exposed();
      tamper();
      assert.equal(await resultOf(device, declared), 4321);
    });

    it("still searches, and takes no kernel for the library's by its name", async () => {
      const { ids } = await knn(Float32Array.of(1, 0), Float32Array.of(0, 1, 1, 0), {
        k: 1,
        dimension: 2,
        device,
      });
      assert.deepEqual([...ids], [1]);
      const impostor = kernel({ name: findCentre.name, args: { y: inout('i32') } }, () => {});
      await assertRefusedEverywhere(device, impostor, /not listed/);
    });
  });

  it('a list that is not one of kernels is refused', async () => {
    const opening = (allowKernels: unknown) => openDevice({ allowKernels: untyped(allowKernels) });
    await assert.rejects(opening(adder(1)), invalid(/allowKernels must be an array/));
    await assert.rejects(opening(['add']), invalid(/allowKernels.0 must be a kernel or/));
    await assert.rejects(opening([{ id: 'add', sha256: 'abc' }]), invalid(/sha256 must be a SHA-256/));
  });

  it('the registry keeps no kernel alive', async () => {
    let isCollected = false;
    const watcher = new FinalizationRegistry(() => {
      isCollected = true;
    });
    watcher.register(adder(1), undefined);
    await collectUntil(() => isCollected);
    assert.ok(isCollected && watcher);
  });
}
