import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { after, before, describe, it } from 'node:test';
import { type Device, inout, loadKernel, openDevice } from '../../../src/index.js';
import { vulkanMissing } from '../../support/devices.js';
import { skipWithoutProgram } from '../../support/vulkan.js';
import { failure, invalid } from '../support.js';
import { AXPY_ARGS, assertLaunchesLikeAnyOther, sha256Of } from './foreign-suite.js';
import { adder, resultOf } from './support.js';

/** In SPIR-V 1.0, whose storage buffers are BufferBlocks. That is what glslang writes by default. */
const AXPY = `
OpCapability Shader
OpMemoryModel Logical GLSL450
OpEntryPoint GLCompute %main "main" %id
OpExecutionMode %main LocalSize 64 1 1
OpDecorate %id BuiltIn GlobalInvocationId
OpDecorate %floats ArrayStride 4
OpDecorate %buffer BufferBlock
OpMemberDecorate %buffer 0 Offset 0
OpDecorate %scalars Block
OpMemberDecorate %scalars 0 Offset 0
OpMemberDecorate %scalars 1 Offset 4
OpDecorate %x DescriptorSet 0
OpDecorate %x Binding 0
OpDecorate %y DescriptorSet 0
OpDecorate %y Binding 1
%void = OpTypeVoid
%action = OpTypeFunction %void
%bool = OpTypeBool
%uint = OpTypeInt 32 0
%float = OpTypeFloat 32
%uvec3 = OpTypeVector %uint 3
%floats = OpTypeRuntimeArray %float
%buffer = OpTypeStruct %floats
%scalars = OpTypeStruct %float %uint
%0 = OpConstant %uint 0
%1 = OpConstant %uint 1
%idPointer = OpTypePointer Input %uvec3
%bufferPointer = OpTypePointer Uniform %buffer
%elementPointer = OpTypePointer Uniform %float
%scalarsPointer = OpTypePointer PushConstant %scalars
%id = OpVariable %idPointer Input
%x = OpVariable %bufferPointer Uniform
%y = OpVariable %bufferPointer Uniform
%push = OpVariable %scalarsPointer PushConstant
%main = OpFunction %void None %action
%top = OpLabel
%where = OpLoad %uvec3 %id
%i = OpCompositeExtract %uint %where 0
%both = OpLoad %scalars %push
%a = OpCompositeExtract %float %both 0
%n = OpCompositeExtract %uint %both 1
%inside = OpULessThan %bool %i %n
OpSelectionMerge %end None
OpBranchConditional %inside %work %end
%work = OpLabel
%from = OpAccessChain %elementPointer %x %0 %i
%to = OpAccessChain %elementPointer %y %0 %i
%xi = OpLoad %float %from
%yi = OpLoad %float %to
%product = OpFMul %float %a %xi
%sum = OpFAdd %float %yi %product
OpStore %to %sum
OpBranch %end
%end = OpLabel
OpReturn
OpFunctionEnd
`;

type Edit = readonly [from: string | RegExp, to: string];

const ahead = (anchor: string, lines: string): Edit => [anchor, `${lines}\n${anchor}`];
const MODERN: Edit[] = [
  ['BufferBlock', 'Block'],
  [/Uniform/g, 'StorageBuffer'],
  ['"main" %id', '"main" %id %x %y %push'],
];

function assemble(edits: readonly Edit[] = [], version = 'spv1.0'): Buffer {
  const input = edits.reduce((text, [from, to]) => text.replace(from, to), AXPY);
  return execFileSync('spirv-as', ['--target-env', version, '-o', '-', '-'], { input });
}

const load = (code: Uint8Array, options: object = {}) =>
  loadKernel({
    id: 'axpy',
    format: 'spirv',
    code,
    sha256: sha256Of(code),
    args: AXPY_ARGS,
    threads: 64,
    ...options,
  });

export function spirvSuite(): void {
  describe('loadKernel with SPIR-V', { skip: vulkanMissing || skipWithoutProgram('spirv-val') }, () => {
    let code: Buffer;
    let device: Device;
    before(async () => {
      code = assemble();
      // The cache folder is new, so the library's checks of a first open run here too.
      device = await openDevice({ backend: 'vulkan', allowKernels: [await load(code)] });
    });
    after(() => device.close());

    it('launches like any other kernel, on a device that allows nothing else', async () => {
      await assertLaunchesLikeAnyOther(device, await load(code));
      await assert.rejects(resultOf(device, adder(1)), { code: 'KERNEL_NOT_VALIDATED' });
    });

    it('is refused unless it is valid', async () => {
      const refusal = (message: RegExp) => failure('KERNEL_NOT_VALIDATED', message);
      const illTyped = assemble([['OpFAdd', 'OpIAdd']]);
      await assert.rejects(
        load(illTyped, { allowUnvalidated: true }),
        refusal(/spirv-val.*\n.*Expected int/),
      );
      for (const junk of [
        Buffer.from(AXPY),
        code.subarray(0, 101),
        code.subarray(0, 100),
        Buffer.from(code).swap32(),
      ])
        await assert.rejects(load(junk), refusal(/not a whole SPIR-V module/));
    });

    it('needs an explicit opt-in without spirv-val, and is then still held to its declaration', async () => {
      const { PATH } = process.env;
      process.env.PATH = '/no such folder';
      try {
        await assert.rejects(
          load(code),
          failure('KERNEL_NOT_VALIDATED', /not on the PATH.*allowUnvalidated/),
        );
        assert.equal((await load(code, { allowUnvalidated: true })).id, 'axpy');
        await assert.rejects(load(code, { allowUnvalidated: true, threads: 1 }), invalid(/local size/));
      } finally {
        process.env.PATH = PATH;
      }
    });

    it('is refused if it differs from its declaration', async () => {
      const { a, x, n, y } = AXPY_ARGS;
      const cases: [Edit[], object, RegExp][] = [
        [[], { entry: 'axpy' }, /no compute entry point named "axpy". It has main/],
        [[], { threads: [8, 8] }, /local size of 64 x 1 x 1, but threads is 8 x 8 x 1/],
        [[], { args: { a, n, y } }, /binding 1 of set 0, but args gives it only bindings 0 to 0/],
        [[], { args: { a, x, y } }, /32-bit integer at byte 4 .* a \(f32\) at 0\./],
        [[], { args: { n, a, x, y } }, /32-bit float at byte 0/],
        [[], { args: { a: 'f64', n, x, y } }, /32-bit float at byte 0/],
        [[['%y DescriptorSet 0', '%y DescriptorSet 1']], {}, /binding 1 of set 1/],
        [
          [
            ['GLCompute %main "main" %id', 'Vertex %main "main"'],
            [/OpExecutionMode.*/, ''],
            ['OpLoad %uvec3 %id', 'OpUndef %uvec3'],
            ['OpStore %to %sum', ''],
          ],
          {},
          /no compute entry point named "main". It has none/,
        ],
        [
          [
            ahead('%void =', 'OpDecorate %size BuiltIn WorkgroupSize'),
            ahead(
              '%idPointer =',
              '%8 = OpSpecConstant %uint 8\n%size = OpSpecConstantComposite %uvec3 %8 %1 %1',
            ),
          ],
          {},
          /local size of 8 x 1 x 1/,
        ],
        [
          [
            ahead('%void =', 'OpDecorate %u DescriptorSet 0\nOpDecorate %u Binding 2'),
            ahead('%main =', '%uPointer = OpTypePointer Uniform %scalars\n%u = OpVariable %uPointer Uniform'),
          ],
          { args: { ...AXPY_ARGS, u: inout('f32') } },
          /uniform block.* at binding 2/,
        ],
      ];
      for (const [edits, options, message] of cases)
        await assert.rejects(load(edits.length > 0 ? assemble(edits) : code, options), invalid(message));
    });

    it('is refused by a device that lacks what it needs, which then works on', async () => {
      await using open = await openDevice({ backend: 'vulkan' });
      const shared = `%many = OpConstant %uint 1000000\n%tile = OpTypeArray %float %many
        %tilePointer = OpTypePointer Workgroup %tile\n%shared = OpVariable %tilePointer Workgroup`;
      const cases: [Edit, RegExp][] = [
        [ahead('OpMemoryModel', 'OpCapability Geometry'), /capability 2, which is not enabled/],
        [ahead('OpMemoryModel', 'OpExtension "SPV_KHR_shader_clock"'), /SPV_KHR_shader_clock, which is not/],
        [ahead('%main =', shared), /4,000,000 bytes of shared memory/],
      ];
      for (const [edit, message] of cases)
        await assert.rejects(open.prepare(await load(assemble([edit]))), failure('UNSUPPORTED', message));
      // Since SPIR-V 1.4 an entry point lists its variables, and the others do not count.
      const subgroups = ahead('OpMemoryModel', 'OpCapability GroupNonUniform');
      const unused = [
        ahead('%void =', 'OpDecorate %z DescriptorSet 3\nOpDecorate %z Binding 0'),
        ahead('%main =', '%z = OpVariable %bufferPointer StorageBuffer'),
      ];
      const modern = await load(assemble([...MODERN, subgroups, ...unused], 'vulkan1.2'));
      const y = Float32Array.of(1);
      await open.launch(modern, { a: 2, x: Float32Array.of(3), n: 1, y });
      assert.equal(y[0], 7);
    });
  });
}
