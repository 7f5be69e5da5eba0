import { exactSearch } from 'usearch';
import { readFloats } from '../data.mjs';
import { job, serve } from './serve.mjs';
import { METRICS, version } from './usearch-setup.mjs';

const base = readFloats(job.base).slice();
await serve(
  { description: `usearch ${version}: exactSearch on f32.` },
  (queries) => exactSearch(base, queries, job.dimension, job.k, METRICS[job.metric], job.threads).keys,
);
