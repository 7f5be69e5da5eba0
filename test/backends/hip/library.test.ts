import assert from 'node:assert/strict';
import { existsSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { afterEach, before, describe, it } from 'node:test';
import { fileURLToPath } from 'node:url';
import type { Hiprtc } from '../../../src/backends/hip/api/functions.js';
import { loadHiprtc } from '../../../src/backends/hip/api/library.js';
import { codeObjectSignatures } from '../../../src/backends/hip/code-object.js';
import { compileHip, versionOf } from '../../../src/backends/hip/hiprtc.js';
import { createHipDriver, hipDriver } from '../../../src/backends/hip/index.js';
import { compileProgram } from '../../../src/compiler/compile-program.js';
import { hipTarget } from '../../../src/compiler/emit/hip/target.js';
import { argumentLayout, ENTRY_NAME } from '../../../src/compiler/emit/ptx/abi.js';
import { runNode, scratchFolder } from '../../cli/processes.js';
import { HipModel } from '../../support/cuda-model/hip.js';
import { figureOf } from '../../support/hip-code-object.js';
import { findHipLibrary } from '../../support/hip-toolkit.js';
import { stepProgram } from '../native/step.js';

const { path: runtime, skip } = findHipLibrary('libamdhip64.so');

afterEach(() => {
  delete process.env.LANEWISE_HIP_RUNTIME;
  delete process.env.LANEWISE_HIPRTC;
});

/** What `hipcc --genco` makes of the objects, by the layout in clang's guide to its offload bundler. */
function bundle(entries: Record<string, Uint8Array>): Buffer {
  const words = (...values: number[]) => Buffer.from(BigUint64Array.from(values, BigInt).buffer);
  const ids = Object.keys(entries);
  let offset = 32 + 24 * ids.length + ids.join('').length;
  const table = Object.entries(entries).flatMap(([id, { length }]) => {
    offset += length;
    return [words(offset - length, length, id.length), Buffer.from(id)];
  });
  return Buffer.concat([
    Buffer.from('__CLANG_OFFLOAD_BUNDLE__'),
    words(ids.length),
    ...table,
    ...Object.values(entries),
  ]);
}

describe("HIP's real runtime", { skip }, () => {
  it('is found through ROCM_PATH, has every symbol, and says quietly that there is no card', {
    skip: existsSync('/dev/kfd') && 'this machine has an AMD card',
  }, async () => {
    const script = ['--import=tsx', fileURLToPath(new URL('list.ts', import.meta.url))];
    const { status, stdout, stderr } = await runNode(script, {
      env: { ROCM_PATH: dirname(dirname(runtime)) },
    });
    assert.match(stdout, /^NO_DEVICE: HIP could not start .*rocminfo.*\n$/);
    assert.deepEqual([status, stderr], [0, '']);
  });

  it('is told from a library that is absent or foreign', async () => {
    const cases = [
      [join(scratchFolder(), 'absent.so'), /LANEWISE_HIP_RUNTIME names .*absent\.so/],
      ['libm.so.6', /is not a HIP runtime/],
    ] as const;
    for (const [path, message] of cases) {
      process.env.LANEWISE_HIP_RUNTIME = path;
      await assert.rejects(hipDriver.list(), { code: 'LOADER_NOT_FOUND', message });
    }
    process.env.LANEWISE_HIPRTC = 'libm.so.6';
    await assert.rejects(loadHiprtc(), { code: 'LOADER_NOT_FOUND', message: /is not hiprtc/ });
  });
});

describe('the real hiprtc', { skip }, () => {
  let hiprtc: Hiprtc;
  before(async () => {
    hiprtc = await loadHiprtc(runtime);
  });
  const compile = (source: string, architecture: string) =>
    compileHip(hiprtc, { name: 'mine', code: Buffer.from(source) }, architecture);

  it('compiles our kernels for both widths of wavefront, with one block of arguments', async () => {
    assert.match(versionOf(hiprtc), /^[1-9]\d*\.\d+$/);
    for (const [targetId, wavefront] of [
      ['gfx90a:sramecc+:xnack-', 64],
      ['gfx1100', 32],
    ] as const) {
      const [architecture] = targetId.split(':');
      const compiled = compileProgram(stepProgram(), hipTarget(architecture));
      const code = await compileHip(hiprtc, compiled, targetId);
      assert.equal(figureOf(Buffer.from(code), '.wavefront_size'), wavefront);
      assert.ok(Buffer.from(code).includes(`amdhsa--${targetId}`));
      const signatures = await codeObjectSignatures({ ...compiled, code }, architecture);
      assert.deepEqual(signatures.get(ENTRY_NAME)?.parameterBytes, [
        argumentLayout(1, compiled.paramBytes).bytes,
      ]);
    }
  });

  it('gives its log when it refuses code', async () => {
    await assert.rejects(compile('int x = nowhere;', 'gfx90a'), {
      code: 'COMPILE_ERROR',
      message:
        /^hiprtc could not compile kernel mine for gfx90a \(HIPRTC_ERROR_COMPILATION\)\.\n.*'nowhere'/s,
    });
  });

  it("makes code objects whose entries are checked before a user's launch", async () => {
    const source = `extern "C" __attribute__((global)) void scale(float *x, char c, double by) {
        x[__builtin_amdgcn_workgroup_size_x() + c] *= by; }
      extern "C" __attribute__((global)) void nothing() {}`;
    const [cdna, rdna] = [await compile(source, 'gfx90a'), await compile(source, 'gfx1100')];
    const both = bundle({
      'host-x86_64-unknown-linux--': new Uint8Array(),
      'hipv4-amdgcn-amd-amdhsa--gfx90a': cdna,
      'hipv4-amdgcn-amd-amdhsa--gfx1100': rdna,
    });
    const signaturesIn = (code: Uint8Array) => codeObjectSignatures({ name: 'mine', code }, 'gfx1100');
    for (const code of [rdna, both]) {
      const sizes = [...(await signaturesIn(code))].map(([name, { parameterBytes }]) => [
        name,
        parameterBytes,
      ]);
      assert.deepEqual(sizes, [
        ['scale', [8, 1, 8]],
        ['nothing', []],
      ]);
    }
    const model = new HipModel({ targetId: 'gfx1100', wavefront: 32 });
    const backend = await createHipDriver(async () => model).open(0);
    const launchAs = (entry: string) => {
      const foreign = { entry, threads: [8, 8, 1], parameters: [] } as const;
      const kernel = backend.load({
        name: 'mine',
        format: 'hip',
        code: both,
        threads: 64,
        scratchBytes: 0,
        bindings: [],
        paramBytes: 0,
        foreign,
      });
      return backend.submit([
        { kind: 'launch', kernel, buffers: [], params: new Uint8Array(), groups: [1, 1, 1] },
      ]);
    };
    await assert.rejects(launchAs('scale'), {
      code: 'INVALID_ARGUMENT',
      message: /parameters of 8, 1, 8 bytes/,
    });
    assert.equal(model.callsTo('cuModuleLoadData'), 0);
    // The right one goes to the runtime uncompiled. The model cannot run AMD's code, and refuses it there.
    await assert.rejects(launchAs('nothing'), { message: /HIP could not load kernel mine/ });
    assert.deepEqual(model.compilations, []);
    await backend.close();

    await assert.rejects(signaturesIn(cdna), { code: 'UNSUPPORTED', message: /is for gfx90a\. .*=gfx1100/ });
    const unfit = [
      Buffer.from(source),
      new Uint8Array(),
      rdna.subarray(0, 40),
      rdna.subarray(0, -1),
      both.subarray(0, -1),
    ];
    for (const code of unfit)
      await assert.rejects(signaturesIn(code), { code: 'COMPILE_ERROR', message: /not a HIP code object/ });
  });
});
