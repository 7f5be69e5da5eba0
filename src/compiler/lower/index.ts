import type { Capabilities } from '../../core/capabilities.js';
import type { AccessSite } from '../ir/bounds-report.js';
import type { Program } from '../ir/program.js';
import { guardArithmetic } from './arithmetic.js';
import { lowerAsyncCopies } from './async-copy.js';
import { splitAtBarriers } from './barrier-split.js';
import { checkBounds } from './bounds.js';
import { lowerBytePairs } from './byte-pairs.js';
import { lowerFloatAtomics } from './float-atomics.js';
import { addGroupBase } from './group-base.js';
import { checkFeatures, checkLimits } from './limits.js';
import { lowerLongs } from './longs/index.js';
import { lowerNarrowMemory } from './narrow-memory.js';
import { makeStoppable } from './stop/index.js';
import { lowerTeams } from './teams.js';
import { lowerTiles } from './tiles/index.js';
import { markUnchangingInputs } from './unchanging-inputs.js';
import { lowerVectors } from './vectors.js';

export interface LowerOptions {
  /** Record stray accesses in one more buffer, laid out as `BOUNDS_REPORT`. */
  readonly debug?: boolean;
  /** Poll a stop flag in the very last buffer. */
  readonly stoppable?: boolean;
}

export interface Lowered {
  readonly program: Program;
  /** What the `site` of a bounds report counts into. Empty without `debug`. */
  readonly sites: AccessSite[];
}

/** Each may produce whatever a later one removes, and returns its input if it finds nothing to do. */
const LOWERINGS: readonly ((program: Program, capabilities: Capabilities) => Program)[] = [
  addGroupBase,
  lowerTiles,
  lowerAsyncCopies,
  lowerTeams,
  lowerNarrowMemory,
  lowerBytePairs,
  lowerVectors,
  lowerFloatAtomics,
  checkFeatures,
  lowerLongs,
  guardArithmetic,
];

/** Threads that take turns cannot share an instruction or leave a copy in flight. */
function usable(device: Capabilities): Capabilities {
  return device.barriers ? device : { ...device, subgroupWidth: 0, matrixShapes: [], asyncCopy: false };
}

/**
 * Rewrites a program so that it uses only what the device offers, or throws `UNSUPPORTED`. A program
 * that needs no change comes back as the same object.
 */
export function lower(input: Program, device: Capabilities, options: LowerOptions = {}): Lowered {
  const capabilities = usable(device);
  // Bounds go first, while indexes and lengths still count the elements that the author wrote.
  const bounded = checkBounds(
    markUnchangingInputs(input, capabilities),
    capabilities,
    options.debug ?? false,
  );
  const program = LOWERINGS.reduce((current, lowering) => lowering(current, capabilities), bounded.program);
  const finish = options.stoppable ? makeStoppable : (finished: Program): Program => finished;
  // A group's votes on stopping take shared memory, which counts. Threads that take turns need no votes.
  const grouped = capabilities.barriers ? finish(program) : program;
  checkLimits(grouped, capabilities);
  return {
    program: capabilities.barriers ? grouped : finish(splitAtBarriers(grouped)),
    sites: bounded.sites,
  };
}
