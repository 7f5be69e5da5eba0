import type { CompiledKernel } from '../../../core/backend.js';
import type { Capabilities } from '../../../core/capabilities.js';
import { KIB } from '../../../core/sizes.js';
import type { Program } from '../../ir/program.js';
import type { ElementType } from '../../ir/types.js';
import { ADDRESS_BYTES, ARGUMENTS_NAME, checkSizes, ENTRY_NAME } from '../ptx/abi.js';
import { Memories } from './memories.js';
import { Printer } from './printer.js';
import { Source } from './source.js';

/** A 64-lane wavefront's threads get just under 128 KiB each, and spilled registers need some of it. */
const MAX_LOCAL_BYTES = 120 * KIB;

const CPP_TYPES: Record<ElementType, string> = {
  i8: 'signed char',
  u8: 'unsigned char',
  i16: 'short',
  u16: 'unsigned short',
  i32: 'int',
  u32: 'unsigned',
  i64: 'long long',
  u64: 'unsigned long long',
  f32: 'float',
  f64: 'double',
};

/** One buffer may be bound under two element types, and all shared arrays lie in the same bytes. */
const TYPEDEFS = Object.entries(CPP_TYPES).map(
  ([name, type]) => `typedef ${type} __attribute__((may_alias)) ${name};`,
);

/** Prints a lowered program as HIP C++ that includes no header. It is launched as `ptx/abi.ts` describes. */
export function emitHip(
  program: Program,
  { subgroupWidth }: Capabilities,
): Pick<CompiledKernel, 'code' | 'scratchBytes'> {
  const { name, threads, buffers, paramBytes, body } = program;
  const out = new Source();
  const memories = new Memories(out, program);
  checkSizes(program, memories.sizes.local, { name: 'HIP', maxLocalBytes: MAX_LOCAL_BYTES });
  new Printer(out, memories, program, subgroupWidth).print(body);

  const lines = [
    // A line break would end the comment, and a backslash or a trigraph would extend it.
    `// ${name.replace(/[^\p{L}\p{N} ._-]/gu, '_')}`,
    'namespace lanewise {',
    '',
    ...TYPEDEFS,
    ...out.declarations,
    '',
    `struct alignas(${ADDRESS_BYTES}) Arguments {`,
    `  u8 scalars[${paramBytes}];`,
    ...(buffers.length > 0 ? [`  void *buffers[${buffers.length}];`] : []),
    '};',
    '',
    `extern "C" __attribute__((global, amdgpu_flat_work_group_size(${threads}, ${threads})))`,
    `void ${ENTRY_NAME}(const Arguments ${ARGUMENTS_NAME}) {`,
    ...out.lines,
    '}',
    '',
    '} // namespace lanewise',
    '',
  ];
  return { code: new TextEncoder().encode(lines.join('\n')), scratchBytes: memories.sizes.shared };
}
