import type { IndexSettings, SearchSettings } from '../index-options.js';
import { type ApproximateName, effortName } from './algorithms.js';
import type { Approximation } from './approximation.js';
import { searchKFor, type Tuning } from './calibration.js';
import { TRUTH_K } from './sample.js';

/** What a search does to meet a recall, and the recall that this gave on rows of the index. */
export interface Recall {
  readonly k: number;
  readonly recall: number;
  /** Neither is there where the search is exact. */
  readonly nProbe?: number;
  readonly efSearch?: number;
}

const within = ([least, most]: readonly [number, number], effort: number): number =>
  Math.max(least, Math.min(effort, most));

/** How to search with these options. An effort that the caller names has no measured recall, which is then NaN. */
export async function tuningFor(
  { parts, calibration }: Approximation,
  settings: IndexSettings,
  options: SearchSettings,
): Promise<Tuning> {
  const { k, signal, targetRecall = settings.targetRecall } = options;
  const named = options[effortName(parts.algorithm)];
  const searchK = searchKFor(k);
  if (named !== undefined) {
    const effort = within(parts.structure.efforts(searchK), named);
    return { searchK, effort, recall: NaN, measuredK: Math.min(searchK, TRUTH_K) };
  }
  if (targetRecall === 1 && parts.rerank) return { searchK, effort: undefined, recall: 1, measuredK: k };
  return calibration.tune(k, targetRecall, signal);
}

export function recallOf(algorithm: ApproximateName | 'flat', { effort, measuredK, recall }: Tuning): Recall {
  const isExact = effort === undefined || algorithm === 'flat';
  return { k: measuredK, recall, ...(!isExact && { [effortName(algorithm)]: effort }) };
}

/** Measures the recall of a named effort too. */
export async function measureRecall(
  approximation: Approximation,
  settings: IndexSettings,
  options: SearchSettings,
): Promise<Recall> {
  const { parts, calibration } = approximation;
  const tuning = await tuningFor(approximation, settings, options);
  const { effort, measuredK } = tuning;
  if (effort === undefined || !Number.isNaN(tuning.recall)) return recallOf(parts.algorithm, tuning);
  const measured = within(parts.structure.efforts(measuredK), effort);
  const recall = await calibration.recallAt(measuredK, measured, options.signal);
  return recallOf(parts.algorithm, { ...tuning, recall });
}
