import assert from 'node:assert/strict';
import { copyFileSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { beforeEach, test } from 'node:test';
import { writeCacheFile } from '../../../src/backends/native/cache-file.js';
import { scratchFile, scratchFolder } from '../../cli/processes.js';
import { CudaModel, type Settings } from '../../support/cuda-model/index.js';
import { assertRuns, driverOn, onModel, stepKernel } from './on-model.js';

let folder: string;
beforeEach(() => {
  folder = scratchFolder();
  process.env.LANEWISE_CACHE_DIR = folder;
});

/** Runs a kernel on a new driver, and counts what that took. */
async function runAfresh(settings?: Partial<Settings>, compiled = stepKernel()) {
  const model = new CudaModel(settings);
  const backend = await driverOn(model).open(0);
  await assertRuns(backend, compiled);
  await backend.close();
  return { compiles: model.callsTo('cuLinkComplete'), loads: model.callsTo('cuModuleLoadData') };
}

const COMPILED = { compiles: 1, loads: 1 };
const CACHED = { compiles: 0, loads: 1 };

test('a kernel is compiled once for each code, card and driver', async () => {
  assert.deepEqual(await runAfresh(), COMPILED);
  assert.deepEqual(await runAfresh(), CACHED);
  assert.deepEqual(await runAfresh({ architecture: 80 }), COMPILED);
  assert.deepEqual(await runAfresh({ driverVersion: 12_080 }), COMPILED);
  const kernel = stepKernel();
  assert.deepEqual(
    await runAfresh({}, { ...kernel, code: Buffer.concat([kernel.code, Buffer.from('\n')]) }),
    COMPILED,
  );
  assert.deepEqual(await runAfresh(), CACHED);
});

test('a damaged entry never reaches the driver, and one that the driver refuses is replaced', async () => {
  await runAfresh();
  const name = join('cuda', ...readdirSync(join(folder, 'cuda')));
  const damaged = readFileSync(join(folder, name));
  damaged[damaged.length - 9] ^= 1;
  writeFileSync(join(folder, name), damaged);
  assert.deepEqual(await runAfresh(), COMPILED);

  await writeCacheFile(name, new Uint8Array(64));
  assert.deepEqual(await runAfresh(), { compiles: 1, loads: 2 });
  assert.deepEqual(await runAfresh(), CACHED);
});

test("one kernel's entry, put in the place of another's, is never run", async () => {
  const kernel = stepKernel();
  await runAfresh({}, { ...kernel, code: Buffer.concat([kernel.code, Buffer.from('\n')]) });
  const [other] = readdirSync(join(folder, 'cuda'));
  await runAfresh();
  for (const name of readdirSync(join(folder, 'cuda')))
    copyFileSync(join(folder, 'cuda', other), join(folder, 'cuda', name));
  assert.deepEqual(await runAfresh(), COMPILED);
});

test('a cache that cannot be written is harmless', async () => {
  process.env.LANEWISE_CACHE_DIR = scratchFile('not-a-folder', '');
  assert.deepEqual([await runAfresh(), await runAfresh()], [COMPILED, COMPILED]);
});

test("code that is too new for the driver gives the compiler's log and the fix", () =>
  onModel(
    async (backend) => {
      const kernel = stepKernel();
      const code = Buffer.from(
        Buffer.from(kernel.code)
          .toString()
          .replace(/\.version \S+/, '.version 8.7'),
      );
      await assert.rejects(assertRuns(backend, { ...kernel, code }), {
        code: 'UNSUPPORTED',
        message: /latest driver.*\n.*Unsupported \.version 8\.7/,
      });
      await assertRuns(backend);
    },
    { driverVersion: 11_080 },
  ));
