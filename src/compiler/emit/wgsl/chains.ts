import type { Block, IfInstruction } from '../../ir/program.js';
import { leavesLoop } from './unproven-branches.js';

/** Shorter chains are left nested, which is what drivers know best. */
const SHORTEST_CHAIN = 8;

/** A branch, of whose arms one ends the chain. The other goes on to the next link, if there is one. */
export interface Link {
  readonly branch: IfInstruction;
  readonly endsWhen: boolean;
  readonly ending: Block;
  /** Without the next link's branch. */
  readonly onward: Block;
}

function finalBranch({ instructions, values }: Block): IfInstruction | undefined {
  const last = instructions.at(-1);
  return last?.op === 'if' && values.every((value) => last.results.includes(value)) ? last : undefined;
}

const lengthFrom = (branch: IfInstruction | undefined): number =>
  branch
    ? 1 + Math.max(lengthFrom(finalBranch(branch.whenTrue)), lengthFrom(finalBranch(branch.whenFalse)))
    : 0;

/**
 * A `switch`, an `else if` ladder or a run of early returns nests one deeper for each case, and WGSL allows
 * only 63 levels. This gives its links, whose arms all yield the first branch's results.
 */
export function chainFrom(first: IfInstruction): Link[] | undefined {
  if (lengthFrom(first) < SHORTEST_CHAIN || [first.whenTrue, first.whenFalse].some(leavesLoop))
    return undefined;
  const links: Link[] = [];
  for (let branch = first, wanted = first.results; ; ) {
    const places = wanted.map((value) => branch.results.indexOf(value));
    const arms = [branch.whenTrue, branch.whenFalse];
    const [nextIfTrue, nextIfFalse] = arms.map(finalBranch);
    const endsWhen = lengthFrom(nextIfTrue) <= lengthFrom(nextIfFalse);
    const [ending, onward] = (endsWhen ? arms : arms.toReversed()).map(
      (arm): Block => ({ ...arm, values: places.map((place) => arm.values[place]) }),
    );
    const next = endsWhen ? nextIfFalse : nextIfTrue;
    if (!next) return [...links, { branch, endsWhen, ending, onward }];
    const instructions = onward.instructions.slice(0, -1);
    links.push({ branch, endsWhen, ending, onward: { ...onward, instructions, values: [] } });
    [branch, wanted] = [next, onward.values];
  }
}
