import type { CompiledKernel } from '../../../core/backend.js';
import type { Capabilities } from '../../../core/capabilities.js';
import type { Program } from '../../ir/program.js';
import { VECTOR_BYTES } from '../../ir/types.js';
import { contains } from '../../ir/walk.js';
import { checkLimits } from '../../lower/limits.js';
import { lowerTeams } from '../../lower/teams.js';
import { argumentLayout, bindShader, ENTRY_POINT, GROUPS, separateClusters } from './bindings.js';
import { Printer } from './printer.js';

export interface WgslCapabilities extends Capabilities {
  /** Where the driver picks a size for each kernel: the largest. `subgroupWidth` is then the smallest. */
  readonly widestSubgroup?: number;
}

/** WGSL does not say which invocations form a subgroup. Counting like this makes each a run of threads. */
const NUMBERING = {
  bySubgroup: {
    inputs: [
      '@builtin(subgroup_id) subgroup: u32',
      '@builtin(subgroup_size) lanes: u32',
      '@builtin(subgroup_invocation_id) lane: u32',
    ],
    thread: 'subgroup * lanes + lane',
  },
  plain: { inputs: ['@builtin(local_invocation_index) invocation: u32'], thread: 'invocation' },
};

function hasFullSubgroups(
  { threads }: Program,
  { subgroupWidth, widestSubgroup }: WgslCapabilities,
): boolean {
  return threads === subgroupWidth || threads % (widestSubgroup ?? subgroupWidth) === 0;
}

/** Prints a lowered program as a WGSL compute shader, with a binding for each buffer. */
export function emitWgsl(
  lowered: Program,
  capabilities: WgslCapabilities,
): Pick<CompiledKernel, 'code' | 'scratchBytes'> {
  const program = hasFullSubgroups(lowered, capabilities)
    ? lowered
    : lowerTeams(lowered, { ...capabilities, subgroupWidth: 0 });
  const { lines, helpers, memories } = new Printer(program);
  const reserved = helpers.has('agreed') ? VECTOR_BYTES : 0;
  checkLimits(program, { ...capabilities, maxSharedBytes: capabilities.maxSharedBytes - reserved });

  const hasTeams = contains(program.body, ({ op }) => op === 'shuffle' || op === 'ballot');
  const { inputs, thread } = hasTeams ? NUMBERING.bySubgroup : NUMBERING.plain;
  const layout = argumentLayout(program.buffers.length, program.paramBytes);
  const body = [
    ...(helpers.has('halfToFloat') || helpers.has('floatToHalf') ? ['enable f16;'] : []),
    // The compiler has already shown that whole groups reach each team operation.
    ...(hasTeams ? ['enable subgroups;', 'diagnostic(off, subgroup_uniformity);'] : []),
    `@group(${GROUPS.arguments}) @binding(0) var<uniform> launch: array<vec4<u32>, ${layout.vectors}>;`,
    `@compute @workgroup_size(${program.threads})`,
    `fn ${ENTRY_POINT}(${['@builtin(workgroup_id) group: vec3<u32>', ...inputs].join(', ')}) {`,
    `  let thread = i32(${thread});`,
    lines.join('\n'),
    '}',
    ...helpers.declare(layout.zero),
    ...memories.declareScratch(),
  ].join('\n');
  const shader = { body, accesses: memories.bufferAccesses(program), layout };
  // The driver supplies shared and local arrays itself.
  return { code: new TextEncoder().encode(bindShader(shader, separateClusters(shader))), scratchBytes: 0 };
}
