import assert from 'node:assert/strict';
import { existsSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { afterEach, before, describe, it } from 'node:test';
import { checkForeignEntry } from '../../../src/backends/cuda-family/foreign.js';
import type { Hiprtc } from '../../../src/backends/hip/api/functions.js';
import { loadHiprtc } from '../../../src/backends/hip/api/library.js';
import { codeObjectSignatures } from '../../../src/backends/hip/code-object.js';
import { compileHip } from '../../../src/backends/hip/hiprtc.js';
import { hipDriver } from '../../../src/backends/hip/index.js';
import { compileProgram } from '../../../src/compiler/compile-program.js';
import { hipTarget } from '../../../src/compiler/emit/hip/target.js';
import { argumentLayout, ENTRY_NAME } from '../../../src/compiler/emit/ptx/abi.js';
import { succeeds } from '../../cli/command.js';
import { scratchFolder } from '../../cli/processes.js';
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
    const { stdout, stderr } = await succeeds(['doctor'], {
      ROCM_PATH: dirname(dirname(runtime)),
      LANEWISE_VULKAN_LOADER: 'no-such-vulkan-loader',
    });
    assert.match(stdout, /^absent +hip: NO_DEVICE: HIP could not start .*rocminfo/m);
    assert.equal(stderr, '');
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
    const signatures = await signaturesIn(rdna);
    const entry = { entry: 'scale', threads: [8, 8, 1], parameters: [{ buffer: 0 }] } as const;
    assert.throws(() => checkForeignEntry({ name: 'mine' }, entry, signatures), {
      code: 'INVALID_ARGUMENT',
      message: /takes parameters of 8, 1, 8 bytes/,
    });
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
