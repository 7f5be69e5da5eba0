// node --import tsx test/search/saved/write-samples.ts
// Writes the sample files that are missing, and leaves the rest alone.
import { existsSync } from 'node:fs';
import { createIndex, openDevice } from '../../../src/index.js';
import { BUILT, CORPUS, DIMENSION, REMOVED, SAMPLES, samplePath } from './samples.js';

await using device = await openDevice({ backend: 'cpu' });
for (const [name, options] of Object.entries(SAMPLES)) {
  if (existsSync(samplePath(name))) continue;
  await using index = await createIndex({ ...options, device, dimension: DIMENSION });
  await index.add(CORPUS.subarray(0, BUILT * DIMENSION));
  await index.remove(REMOVED[0]);
  await index.build();
  await index.add(CORPUS.subarray(BUILT * DIMENSION));
  await index.remove(REMOVED);
  await index.save(samplePath(name));
}
