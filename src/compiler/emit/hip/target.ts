import type { Capabilities, Target } from '../../../core/capabilities.js';
import { LanewiseError } from '../../../core/errors.js';
import { GIB, KIB } from '../../../core/sizes.js';
import { matrixShapesOf } from './matrix-units.js';

/** What hiprtc needs, beside `--offload-arch`, to compile the emitted code with the IR's meaning. */
export const HIPRTC_OPTIONS: readonly string[] = [
  '-O3',
  '-std=c++17',
  '-ffp-contract=off',
  '-fno-gpu-flush-denormals-to-zero',
  '-fhip-fp32-correctly-rounded-divide-sqrt',
  // C++ would otherwise assume that a loop without side effects ends.
  '-fno-finite-loops',
  // Each early return nests the rest of a kernel, and clang stops at 256. Thousands would overflow its stack.
  '-fbracket-depth=1024',
];

const MAX_THREADS = 1024;
/** A dispatch counts the threads along an axis, not the blocks, in 32 bits. */
const MAX_GROUPS_ACROSS = Math.floor((2 ** 32 - 1) / MAX_THREADS);
const OLDEST_GENERATION = 9;
const FIRST_RDNA_GENERATION = 10;
/** The generation, two more digits, and any features that the driver appends, as in `gfx90a:xnack-`. */
const ARCHITECTURE_NAME = /^gfx(\d{1,2})[\da-f]{2}(?::|$)/;
/** Vega 20 and CDNA, then two RDNA 1 chips and RDNA 2, 3 and 4. */
const HAS_PACKED_DOT = /^gfx(?:90[68a]|9[45]\d|101[12]|103\d|11\d\d|120\d)/;

/** An AMD GPU, with any limits that its driver reports. */
export interface HipDevice extends Partial<Capabilities> {
  /** As `gfx90a`. */
  readonly architecture: string;
  readonly wavefront: 32 | 64;
}

/** How many threads of an architecture run in step under HIP. */
export function wavefrontOf(architecture: string): 32 | 64 {
  const generation = Number(architecture.match(ARCHITECTURE_NAME)?.[1]);
  if (generation >= OLDEST_GENERATION) return generation >= FIRST_RDNA_GENERATION ? 32 : 64;
  throw new LanewiseError(
    'UNSUPPORTED',
    `Lanewise writes HIP for gfx900 (Vega) and later, named like gfx90a or gfx1100, and not for '${architecture}'.`,
  );
}

/** What an AMD GPU does. Without the driver's limits, they are those of a modest card. */
export function hipCapabilities({ architecture, wavefront, ...limits }: HipDevice): Capabilities {
  const [across, down, deep] = limits.maxGroups ?? [MAX_GROUPS_ACROSS, 65535, 65535];
  return {
    schedule: 'lanes',
    computeUnits: 40,
    maxThreads: MAX_THREADS,
    maxSharedBytes: 64 * KIB,
    maxAllocationBytes: 8 * GIB,
    f64: true,
    i64: true,
    vectors: false,
    barriers: true,
    subgroupWidth: wavefront,
    narrowGlobal: true,
    narrowShared: true,
    packedDot: HAS_PACKED_DOT.test(architecture),
    bytePairDot: false,
    halfConversion: true,
    // C++ leaves these edge cases undefined, so lowering guards them all.
    exactArithmetic: [],
    atomics64: true,
    floatAtomicAdd: ['f32', 'f64'],
    matrixShapes: matrixShapesOf(architecture, wavefront),
    asyncCopy: false,
    readOnlyLoads: true,
    ...limits,
    maxGroups: [Math.min(across, MAX_GROUPS_ACROSS), down, deep],
  };
}

/** The target for an architecture, where there is no driver to ask. */
export function hipTarget(architecture: string): Target {
  return {
    format: 'hip',
    capabilities: hipCapabilities({ architecture, wavefront: wavefrontOf(architecture) }),
  };
}
