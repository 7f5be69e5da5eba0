import type { CompiledKernel } from '../../../core/backend.js';
import type { Capabilities } from '../../../core/capabilities.js';
import { KIB } from '../../../core/sizes.js';
import type { Program } from '../../ir/program.js';
import { VECTOR_BYTES } from '../../ir/types.js';
import { ADDRESS_BYTES, ARGUMENTS_NAME, argumentLayout, checkSizes, ENTRY_NAME, SHARED_NAME } from './abi.js';
import { Addresses, FRAME_NAME } from './addresses.js';
import { OLDEST_ARCHITECTURE, ptxTargetFor } from './architectures.js';
import { Assembly } from './assembly.js';
import { Printer } from './printer.js';

const MAX_LOCAL_BYTES = 512 * KIB;

/** Prints a lowered program as a PTX module, to be launched as `abi.ts` describes. */
export function emitPtx(
  program: Program,
  _: Capabilities,
  device = OLDEST_ARCHITECTURE,
): Pick<CompiledKernel, 'code' | 'scratchBytes'> {
  const { architecture, version } = ptxTargetFor(device);
  const out = new Assembly();
  const addresses = new Addresses(out, program);
  const { shared, local } = addresses.sizes;
  const argumentBytes = argumentLayout(program.buffers.length, program.paramBytes).bytes;
  checkSizes(program, local, { name: 'CUDA', maxLocalBytes: MAX_LOCAL_BYTES });
  new Printer(out, addresses, program, architecture).print(program.body);
  out.emit('ret');

  const lines = [
    // PTX is ASCII, even in comments.
    `// ${program.name.replace(/[^ -~]/g, '?')}`,
    `.version ${version}`,
    `.target sm_${architecture}`,
    '.address_size 64',
    '',
    ...(shared > 0 ? [`.extern .shared .align ${VECTOR_BYTES} .b8 ${SHARED_NAME}[];`, ''] : []),
    `.visible .entry ${ENTRY_NAME}(.param .align ${ADDRESS_BYTES} .b8 ${ARGUMENTS_NAME}[${argumentBytes}])`,
    `.reqntid ${program.threads}, 1, 1`,
    // The driver's linker assumes this. Plain ptxas, without it, would spill to fit more blocks.
    '.minnctapersm 1',
    '{',
    ...(local > 0 ? [`\t.local .align ${VECTOR_BYTES} .b8 ${FRAME_NAME}[${local}];`] : []),
    ...out.text(),
    '}',
    '',
  ];
  return { code: new TextEncoder().encode(lines.join('\n')), scratchBytes: shared };
}
