import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { before, describe, it } from 'node:test';
import { fileURLToPath } from 'node:url';
import { ptxSignatures } from '../../../src/backends/cuda/ptx-signatures.js';
import type { Backend, CompiledKernel, LaunchCommand, Region } from '../../../src/core/backend.js';
import type { ForeignEntry } from '../../../src/core/backend-extensions.js';
import { KIB } from '../../../src/core/sizes.js';
import { scratchFolder } from '../../cli/processes.js';
import { sequence } from '../../compiler/lower/harness.js';
import { findCudaTool, runCudaTool } from '../../support/cuda-toolkit.js';
import { region, write } from '../cpu/programs.js';
import { type Extended, readWords, replay } from '../native/extension-suite.js';
import { assertRuns, onModel } from './on-model.js';

it('entries are read from PTX however it is laid out', () => {
  const signatures = ptxSignatures(`// .entry commented(.param .u32 a)
    .file 1 "/a/.entry quoted//b.cu"
    .func helper(.param .b32 x) { ret; }
    .visible .entry first(.param .u64 .ptr .global .align 16 p, /* , */ .param .align 8 .b8 s [0x18],
      .param .f16x2 h, .param .texref t) .reqntid 8, 4
    { ret; }
    .entry $bare { ret; }`);
  assert.deepEqual(Object.fromEntries(signatures), {
    first: { parameterBytes: [8, 24, 4, 8], requiredBlock: [8, 4] },
    $bare: { parameterBytes: [], requiredBlock: undefined },
  });
});

describe("nvcc's PTX", { skip: findCudaTool('nvcc').skip }, () => {
  let code: Buffer;
  before(() => {
    const output = join(scratchFolder(), 'foreign.ptx');
    runCudaTool('nvcc', [
      '-ptx',
      '-arch=sm_80',
      '-o',
      output,
      fileURLToPath(new URL('foreign.cu', import.meta.url)),
    ]);
    code = readFileSync(output);
  });

  function launchOf(
    backend: Backend,
    foreign: ForeignEntry,
    buffers: Region[],
    more: Partial<CompiledKernel> = {},
  ): LaunchCommand {
    const kernel = backend.load({
      name: 'mine',
      format: 'ptx',
      code,
      threads: foreign.threads.reduce((product, size) => product * size),
      scratchBytes: 0,
      bindings: buffers.map(() => ({ writable: true })),
      paramBytes: 0,
      foreign,
      ...more,
    });
    return {
      kind: 'launch',
      kernel,
      buffers,
      params: new Uint8Array(kernel.compiled.paramBytes),
      groups: [1, 1, 1],
    };
  }

  const REVERSE = { entry: 'reverse', threads: [4, 1, 1], parameters: [{ buffer: 0 }] } as const;

  it('runs with its own entry, separate parameters and a 3-D block, and in a graph', () =>
    onModel(async (backend) => {
      const [input, output] = sequence(2, () => region(backend.allocate(4 * 96)));
      const parameters = [
        { offset: 16, bytes: 2 },
        { buffer: 1 },
        { offset: 0, bytes: 8 },
        { buffer: 0 },
        { offset: 8, bytes: 8 },
      ];
      const base = launchOf(backend, { entry: 'place', threads: [4, 3, 2], parameters }, [input, output], {
        paramBytes: 24,
      });
      const params = Buffer.from(base.params.buffer);
      params.writeDoubleLE(2.5, 0);
      params.writeInt32LE(1000, 8);
      params.writeInt32LE(7, 12);
      params.writeInt16LE(-300, 16);
      const command = { ...base, groups: [2, 2, 1] } as const;
      const expected = sequence(
        96,
        (n) => Math.trunc(n * 2.5) - 300 * (Math.floor(n / 12) % 2) + 1000 * (Math.floor(n / 4) % 3) + 7,
      );
      for (const work of [command, replay((backend as Extended).graphs.record([command]))]) {
        await backend.submit([
          write(Int32Array.from(sequence(96)), input),
          { kind: 'zero', to: output },
          work,
        ]);
        assert.deepEqual(await readWords(backend, output), expected);
      }
    }));

  it('gets dynamic shared memory beside its own, and may have no parameters', () =>
    onModel(async (backend) => {
      const x = region(backend.allocate(16));
      await backend.submit([
        write(Int32Array.of(1, 2, 3, 4), x),
        launchOf(backend, REVERSE, [x], { scratchBytes: 20 * KIB }),
        launchOf(backend, { entry: '_Z7mangledv', threads: [1, 1, 1], parameters: [] }, []),
      ]);
      assert.deepEqual(await readWords(backend, x), [4, 3, 2, 1]);
    }));

  it('is refused, with the reason and no launch, when it is described wrongly', () =>
    onModel(async (backend, model) => {
      const x = region(backend.allocate(16));
      const required = Buffer.from(code.toString().replace('.maxntid', '.reqntid'));
      const cases: [Partial<ForeignEntry>, Partial<CompiledKernel>, string, RegExp][] = [
        [
          { entry: 'mangled' },
          {},
          'INVALID_ARGUMENT',
          /no entry named mangled\. It has .*_Z7mangledv.*extern "C"/,
        ],
        [
          { entry: 'place' },
          {},
          'INVALID_ARGUMENT',
          /takes parameters of 2, 8, 8, 8, 8 bytes, but .* of 8 bytes/,
        ],
        [{ parameters: [] }, {}, 'INVALID_ARGUMENT', /declares no parameters/],
        [
          { parameters: [{ offset: 0, bytes: 4 }] },
          { paramBytes: 8 },
          'INVALID_ARGUMENT',
          /declares parameters of 4/,
        ],
        [{ threads: [1, 1, 65] }, {}, 'INVALID_ARGUMENT', /third axis/],
        [{}, { code: required }, 'INVALID_ARGUMENT', /needs blocks of 32/],
        [{ threads: [8, 8, 1] }, {}, 'UNSUPPORTED', /has 64 threads.*allows it 32/],
        [{}, { scratchBytes: 200 * KIB }, 'UNSUPPORTED', /shared memory/],
        [{}, { code: Buffer.from('nonsense') }, 'COMPILE_ERROR', /ptxas/],
      ];
      for (const [entry, more, code, message] of cases)
        await assert.rejects(backend.submit([launchOf(backend, { ...REVERSE, ...entry }, [x], more)]), {
          code,
          message,
        });
      assert.equal(model.callsTo('cuLaunchKernel'), 0);
      await assertRuns(backend);
    }));
});
