import { readFileSync } from 'node:fs';
import { MetricKind } from 'usearch';

export const METRICS = { sqeuclidean: MetricKind.L2sq, cosine: MetricKind.Cos, dot: MetricKind.IP };

export const { version } = JSON.parse(
  readFileSync(new URL('../node_modules/usearch/package.json', import.meta.url)),
);
