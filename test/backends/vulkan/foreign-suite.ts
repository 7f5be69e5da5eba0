import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { test as plainTest } from 'node:test';
import type {
  Backend,
  CompiledKernel,
  LaunchCommand,
  LoadedKernel,
  Region,
} from '../../../src/core/backend.js';
import { byteView } from '../../../src/core/dtypes.js';
import { MIB } from '../../../src/core/sizes.js';
import { sequence } from '../../compiler/lower/harness.js';
import { skipWithoutProgram, type VulkanTest } from '../../support/vulkan.js';
import { launch, region, write } from '../cpu/programs.js';
import { type Extended, loadOn, readWords, replay } from '../native/extension-suite.js';
import { step, stepProgram } from '../native/step.js';

/** y[i] = 3 * y[i] + scalar + x.length, in groups of 2. It gives its group size by a constant, and has no execution mode. */
const SOURCE = `
OpCapability Shader
OpMemoryModel Logical GLSL450
OpEntryPoint GLCompute %main "scale" %id %x %y %push
OpDecorate %id BuiltIn GlobalInvocationId
OpDecorate %size BuiltIn WorkgroupSize
OpDecorate %array ArrayStride 4
OpDecorate %block Block
OpMemberDecorate %block 0 Offset 0
OpDecorate %scalars Block
OpMemberDecorate %scalars 0 Offset 0
OpDecorate %x DescriptorSet 0
OpDecorate %x Binding 0
OpDecorate %y DescriptorSet 0
OpDecorate %y Binding 1
%void = OpTypeVoid
%function = OpTypeFunction %void
%u32 = OpTypeInt 32 0
%triple = OpTypeVector %u32 3
%array = OpTypeRuntimeArray %u32
%block = OpTypeStruct %array
%scalars = OpTypeStruct %u32
%toTriple = OpTypePointer Input %triple
%toBlock = OpTypePointer StorageBuffer %block
%toElement = OpTypePointer StorageBuffer %u32
%toScalars = OpTypePointer PushConstant %scalars
%toScalar = OpTypePointer PushConstant %u32
%zero = OpConstant %u32 0
%one = OpConstant %u32 1
%two = OpConstant %u32 2
%three = OpConstant %u32 3
%size = OpConstantComposite %triple %two %one %one
%id = OpVariable %toTriple Input
%x = OpVariable %toBlock StorageBuffer
%y = OpVariable %toBlock StorageBuffer
%push = OpVariable %toScalars PushConstant
%main = OpFunction %void None %function
%start = OpLabel
%ids = OpLoad %triple %id
%i = OpCompositeExtract %u32 %ids 0
%element = OpAccessChain %toElement %y %zero %i
%old = OpLoad %u32 %element
%pushed = OpAccessChain %toScalar %push %zero
%scalar = OpLoad %u32 %pushed
%length = OpArrayLength %u32 %x 0
%scaled = OpIMul %u32 %old %three
%moved = OpIAdd %u32 %scaled %scalar
%new = OpIAdd %u32 %moved %length
OpStore %element %new
OpReturn
OpFunctionEnd
`;

const scale = (y: number, added: number): number => (Math.imul(3, y) + added) | 0;

const run = (kernel: LoadedKernel, buffers: Region[], scalar = 0): LaunchCommand => ({
  ...launch(kernel, buffers, 1),
  params: byteView(Int32Array.of(scalar)),
});

export function foreignSuite(test: VulkanTest): void {
  const skip = skipWithoutProgram('spirv-as');
  if (skip) {
    plainTest("a user's own SPIR-V", { skip });
    return;
  }
  const foreign = { entry: 'scale', threads: [2, 1, 1], parameters: [] } as const;
  const compiled: CompiledKernel = {
    name: 'scale',
    format: 'spirv',
    code: execFileSync('spirv-as', ['--target-env', 'vulkan1.2', '-o', '-', '-'], { input: SOURCE }),
    threads: 2,
    scratchBytes: 0,
    bindings: [{ writable: false }, { writable: true }],
    paramBytes: 4,
    foreign,
  };

  test("a user's own SPIR-V runs between our kernels and in graphs, over several descriptor pools", async (backend) => {
    const memory = backend.allocate(512);
    const y = region(memory, 256, 8);
    const [kernel, ours] = [backend.load(compiled), loadOn(backend, stepProgram())];
    const graph = (backend as Extended).graphs.record([run(kernel, [region(memory, 512, 0), y], 5)]);
    const scalars = sequence(200);
    const expected = (start: number) =>
      scale(
        scale(
          step(
            scalars.reduce((sum, n) => scale(sum, n + 3), start),
            1,
          ),
          5,
        ),
        2,
      );
    for (const start of [
      [1, 2],
      [3, 4],
    ]) {
      await backend.submit([
        write(Int32Array.from(start), y),
        ...scalars.map((n) => run(kernel, [region(memory, 0, 12), y], n)),
        launch(ours, [y], 2, 1),
        replay(graph),
        run(kernel, [y, y]),
      ]);
      assert.deepEqual(await readWords(backend, y), start.map(expected));
    }
  });

  test("what a driver cannot take of a user's own SPIR-V is refused before it sees it", async (backend: Backend) => {
    const y = region(backend.allocate(512));
    const refuses = (change: Partial<CompiledKernel>, buffers: Region[], code: string, message: RegExp) => {
      const kernel = backend.load({ ...compiled, ...change });
      const command = { ...run(kernel, buffers), params: new Uint8Array(kernel.compiled.paramBytes) };
      return assert.rejects(backend.submit([command]), { code, message });
    };
    await refuses({}, [region(y.allocation, 16), y], 'INVALID_ARGUMENT', /multiples of 256/);
    await refuses({ paramBytes: MIB }, [y, y], 'UNSUPPORTED', /bytes of push constants/);
    await refuses({ code: new Uint8Array(64) }, [y, y], 'COMPILE_ERROR', /not a SPIR-V/);
    await refuses(
      { foreign: { ...foreign, threads: [64, 64, 64] } },
      [y, y],
      'INVALID_ARGUMENT',
      /64 x 64 x 64/,
    );
    for (const stray of [{ buffer: 2 }, { offset: 4, bytes: 4 }])
      await refuses(
        { foreign: { ...foreign, parameters: [stray] } },
        [y, y],
        'INVALID_ARGUMENT',
        /Parameter 0/,
      );
    // Most cards bind 4 GiB, which is too much to allocate here.
    if (!backend.info.driver.startsWith('llvmpipe')) return;
    const large = backend.allocate(129 * MIB);
    await refuses({}, [region(large), y], 'UNSUPPORTED', /Buffer 0 .* binds at most 134,217,728/);
    backend.free(large);
  });
}
