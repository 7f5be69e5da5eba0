import assert from 'node:assert/strict';
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { readdirSync, readFileSync, watch } from 'node:fs';
import { dirname, join } from 'node:path';
import { test } from 'node:test';
import { ROOT } from '../../scripts/project.mjs';
import { describeRecall } from '../../src/cli/output.js';
import { CORPUS, DIMENSION, samplePath } from '../search/saved/samples.js';
import { COMMAND, fails, succeeds } from './command.js';
import { scratchFile, scratchFolder } from './processes.js';

const BASE = scratchFile('base.csv', '0,0\n3,4\n0.1,0\n');
const build = (base: string, out: string, ...flags: string[]) => [
  ...['index', 'build', '--base', base, '--out', out, '--backend', 'cpu'],
  ...flags,
];
const search = (index: string, queries: string, ...flags: string[]) => [
  ...['search', '--index', index, '--queries', queries, '--backend', 'cpu'],
  ...flags,
];

test('search --index answers from what index build wrote', async () => {
  const out = join(scratchFolder(), 'base.lwi');
  const built = await succeeds(build(BASE, out, '--metric', 'euclidean'));
  assert.match(built.stderr, /Built flat on 3 x 2 by euclidean .*\n.*recall is 1\.\nWrote \d+ bytes to/);
  assert.equal(built.stdout, '');
  const { stdout } = await succeeds(search(out, scratchFile('queries.csv', '3,0\n'), '-k', '2', '--json'));
  assert.equal(stdout, '{"ids":[2,0],"distances":[2.9,3]}\n');
  assert.match(
    describeRecall({ k: 10, recall: 0.9521, nProbe: 19 }),
    /^Recall@10 is 0\.952 at --n-probe 19,/,
  );
});

test('flags that contradict the file or each other are named', async () => {
  const queries = scratchFile('queries.csv', CORPUS.subarray(0, DIMENSION).join());
  const lists = samplePath('v1-ivf-flat');
  await Promise.all([
    fails(search(lists, queries, '--ef-search', '9'), /--ef-search does not apply .* Use --n-probe/),
    fails(
      build(BASE, `${BASE}.lwi`, '--algorithm', 'cagra', '--sub-vectors', '2'),
      /: --sub-vectors is for ivf-pq/,
    ),
    fails(build(BASE, BASE), /would overwrite the vectors/),
  ]);
});

const skip = process.platform === 'win32' && 'Windows cannot send a process Ctrl-C';
test('Ctrl-C during a save leaves the old file and no other', { skip }, async () => {
  const record = Buffer.alloc(4 + 4096, 1);
  record.writeInt32LE(4096);
  const base = scratchFile('base.bvecs', Buffer.concat(Array(2000).fill(record)));
  const out = scratchFile('base.lwi', 'old');
  const watcher = watch(dirname(out));
  const child = spawn(process.execPath, [...COMMAND, ...build(base, out, '--precision', 'f32')], {
    cwd: ROOT,
  });
  watcher.once('change', () => child.kill('SIGINT'));
  const [, signal] = await once(child, 'exit');
  watcher.close();
  assert.deepEqual(readdirSync(dirname(out)), ['base.lwi']);
  // On a busy machine the save may win the race, but then it is whole.
  const { length } = readFileSync(out);
  assert.ok((length === 3 && signal === 'SIGINT') || length > 2000 * 4096 * 4);
});
