import assert from 'node:assert/strict';
import koffi from 'koffi';
import { compileKernel } from '../../../src/compiler/compile-kernel.js';
import { compileProgram } from '../../../src/compiler/compile-program.js';
import { HIPRTC_OPTIONS, hipTarget } from '../../../src/compiler/emit/hip/target.js';
import type { Program } from '../../../src/compiler/ir/program.js';
import { isKernel, type Kernel } from '../../../src/lang/kernel.js';
import { findHipLibrary } from '../../support/hip-toolkit.js';

export function hipOf(source: Kernel | Program, architecture: string): string {
  const target = hipTarget(architecture);
  const { code } = isKernel(source) ? compileKernel(source, target) : compileProgram(source, target);
  return new TextDecoder().decode(code);
}

/** The code object that hiprtc makes of a kernel. A warning is a failure. */
export function compileWithHiprtc(
  source: Kernel | Program,
  architecture: string,
  more: readonly string[] = [],
): Buffer {
  const hiprtc = koffi.load(findHipLibrary('libhiprtc.so').path);
  const program = [null];
  const output = (what: 'ProgramLog' | 'Code') => {
    const size = [0];
    hiprtc.func(`int hiprtcGet${what}Size(void *, _Out_ size_t *)`)(program[0], size);
    const bytes = Buffer.alloc(size[0]);
    if (size[0] > 0) hiprtc.func(`int hiprtcGet${what}(void *, void *)`)(program[0], bytes);
    return bytes;
  };
  const create = hiprtc.func(
    'int hiprtcCreateProgram(_Out_ void **, const char *, const char *, int, void *, void *)',
  );
  assert.equal(create(program, hipOf(source, architecture), 'kernel.hip', 0, null, null), 0);
  const options = [...HIPRTC_OPTIONS, `--offload-arch=${architecture}`, '-Werror', ...more];
  const status = hiprtc.func('int hiprtcCompileProgram(void *, int, const char **)')(
    program[0],
    options.length,
    options,
  );
  assert.equal(status, 0, `${source.name} for ${architecture}: ${output('ProgramLog')}`);
  const object = output('Code');
  hiprtc.func('int hiprtcDestroyProgram(void **)')(program);
  return object;
}
