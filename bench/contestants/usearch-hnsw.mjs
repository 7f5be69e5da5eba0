// usearch's HNSW at its defaults. A turn's effort is its expansion_search.
import { mkdtempSync, rmSync, statSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { Index } from 'usearch';
import { readFloats } from '../data.mjs';
import { job, serve } from './serve.mjs';
import { METRICS, version } from './usearch-setup.mjs';

const config = { dimensions: job.dimension, metric: METRICS[job.metric] };
const base = readFloats(job.base).slice();
const keys = BigUint64Array.from({ length: job.rows }, (_, row) => BigInt(row));
const began = performance.now();
let index = new Index(config);
index.add(keys, base, job.threads);
const buildMs = performance.now() - began;

// The binding fixes the effort when an index is made, so each effort loads the graph into a new one.
const folder = mkdtempSync(join(tmpdir(), 'usearch-'));
const file = join(folder, 'index');
index.save(file);
let current;
function setEffort({ effort }) {
  if (effort === current) return;
  current = effort;
  index = new Index({ ...config, expansion_search: effort });
  index.load(file);
}

const description = `usearch ${version}: HNSW on f32, with its default connectivity of ${index.connectivity()}.`;
await serve(
  { description, buildMs, bytes: statSync(file).size },
  (queries) => index.search(queries, job.k, job.threads).keys,
  setEffort,
);
rmSync(folder, { recursive: true });
