import { LanewiseError } from '../../core/errors.js';
import type { Algorithm, FootprintOf } from './structure.js';

export const APPROXIMATE_ALGORITHMS = ['ivf-flat', 'ivf-pq', 'cagra'] as const;
export type ApproximateName = (typeof APPROXIMATE_ALGORITHMS)[number];

interface Entry {
  readonly footprint: FootprintOf;
  /** The kernels load only when an index needs them. */
  load(): Promise<Algorithm>;
}

const ENTRIES: Partial<Record<ApproximateName, Entry>> = {};

export function algorithmNamed(name: ApproximateName): Entry {
  const entry = ENTRIES[name];
  if (!entry) throw new LanewiseError('UNSUPPORTED', `This release of Lanewise has no '${name}' index.`);
  return entry;
}

export const effortName = (name: ApproximateName): 'nProbe' | 'efSearch' =>
  name === 'cagra' ? 'efSearch' : 'nProbe';
