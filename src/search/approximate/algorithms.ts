import { cagraFootprint } from '../cagra/footprint.js';
import { ivfFlatFootprint } from '../ivf-flat/footprint.js';
import { ivfPqFootprint } from '../ivf-pq/shape.js';
import type { Algorithm, FootprintOf } from './structure.js';

export const APPROXIMATE_ALGORITHMS = ['ivf-flat', 'ivf-pq', 'cagra'] as const;
export type ApproximateName = (typeof APPROXIMATE_ALGORITHMS)[number];

interface Entry {
  readonly footprint: FootprintOf;
  /** The kernels load only when an index needs them. */
  load(): Promise<Algorithm>;
}

const ENTRIES: Record<ApproximateName, Entry> = {
  'ivf-flat': {
    footprint: ivfFlatFootprint,
    load: async () => (await import('../ivf-flat/ivf-flat.js')).ivfFlat,
  },
  'ivf-pq': { footprint: ivfPqFootprint, load: async () => (await import('../ivf-pq/index.js')).ivfPq },
  cagra: { footprint: cagraFootprint, load: async () => (await import('../cagra/index.js')).cagra },
};

export const algorithmNamed = (name: ApproximateName): Entry => ENTRIES[name];

export const effortName = (name: ApproximateName): 'nProbe' | 'efSearch' =>
  name === 'cagra' ? 'efSearch' : 'nProbe';
