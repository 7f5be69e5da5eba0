import { basename } from 'node:path';
import { type Command, Option } from 'commander';
import { invalidArgument } from '../core/errors.js';
import { formatCount } from '../core/sizes.js';
import { type Device, knn, loadIndex, type Progress, type SearchResult, type VectorIndex } from '../index.js';
import type { VectorFile, VectorFormat } from '../io/index.js';
import { VECTOR_FORMATS } from '../io/read-vectors.js';
import { effortName } from '../search/approximate/algorithms.js';
import { MAX_K } from '../search/options.js';
import { MAX_ROWS } from '../search/store.js';
import { addVectorFlags, read, share, type VectorFlags, wholeNumberIn, withDevice } from './flags.js';
import { describeDevice, describeRecall, flagFor, printLine, shortFloat } from './output.js';
import { withProgress } from './progress.js';

const EFFORTS = ['nProbe', 'efSearch'] as const;

interface SearchFlags extends VectorFlags {
  base?: string;
  index?: string;
  queries: string;
  k: number;
  targetRecall?: number;
  nProbe?: number;
  efSearch?: number;
  queryFormat?: VectorFormat;
  queryColumns?: string;
  json?: boolean;
}

interface Job {
  readonly device: Device;
  readonly queries: VectorFile;
  readonly flags: SearchFlags;
}

function checkDimension(dimension: number, queries: VectorFile, flags: SearchFlags): void {
  if (dimension === queries.dimension) return;
  throw invalidArgument(
    `${flags.queries} has vectors of dimension ${queries.dimension}, but ${flags.index ?? flags.base} has ${dimension}. ` +
      'If a table has ids or labels among its numbers, leave them out with --columns and --query-columns.',
  );
}

function checkAlike(base: VectorFile, queries: VectorFile, flags: SearchFlags): void {
  checkDimension(base.dimension, queries, flags);
  const baseNames = new Set(base.columnNames);
  const moved = queries.columnNames.find((name, i) => name !== base.columnNames[i]);
  if (moved !== undefined && queries.columnNames.every((name) => baseNames.has(name))) {
    throw invalidArgument(
      `${flags.queries} has the columns of ${flags.base} in another order, starting at "${moved}". ` +
        'Reorder them, or list them in the right order with --query-columns.',
    );
  }
}

async function printResults({ ids, distances }: SearchResult, { k, json }: SearchFlags): Promise<void> {
  if (!json) await printLine('query\trank\tid\tdistance');
  for (let query = 0; query * k < ids.length; query++) {
    const hits = {
      ids: Array.from(ids.subarray(query * k, (query + 1) * k)),
      distances: Array.from(distances.subarray(query * k, (query + 1) * k), shortFloat),
    };
    const found = hits.ids.filter((id) => id >= 0);
    const row = (id: number, rank: number): string => [query, rank + 1, id, hits.distances[rank]].join('\t');
    await printLine(json ? JSON.stringify(hits) : found.map(row).join('\n'));
  }
}

/** Runs a search of `rows` rows, and prints its results and its time. */
async function report(
  { device, queries, flags }: Job,
  rows: number,
  how: string,
  search: (onProgress: (progress: Progress) => void) => Promise<SearchResult>,
): Promise<void> {
  const started = performance.now();
  const result = await withProgress('Searching', search);
  const elapsed = Math.round(performance.now() - started);
  await printResults(result, flags);
  const size = `${formatCount(rows)} x ${queries.dimension}`;
  console.error(`Searched ${size} ${how} in ${formatCount(elapsed)} ms on ${describeDevice(device.info)}.`);
}

async function searchBase(path: string, job: Job): Promise<void> {
  const { device, queries, flags } = job;
  const { k, metric = 'cosine', precision } = flags;
  const base = await read(path, flags);
  checkAlike(base, queries, flags);
  const options = { k, dimension: base.dimension, metric, precision, device };
  await report(job, base.rows, `by ${metric}`, (onProgress) =>
    knn(queries.vectors, base.vectors, { ...options, onProgress }),
  );
}

function checkAgainst(index: VectorIndex, flags: SearchFlags): void {
  for (const name of ['metric', 'precision'] as const) {
    if (flags[name] === undefined || flags[name] === index[name]) continue;
    throw invalidArgument(
      `${flagFor(name)} is ${flags[name]}, but ${flags.index} was built with ${index[name]}. Leave the flag out, or build the index again.`,
    );
  }
  const { algorithm } = index;
  const own = algorithm === 'flat' ? undefined : effortName(algorithm);
  const stray = EFFORTS.find((name) => flags[name] !== undefined && name !== own);
  if (!stray) return;
  const advice = own ? `Use ${flagFor(own)} or --target-recall.` : 'That is exact, so leave the flag out.';
  throw invalidArgument(
    `${flagFor(stray)} does not apply to ${flags.index}, whose algorithm is ${algorithm}. ${advice}`,
  );
}

async function searchIndex(path: string, job: Job): Promise<void> {
  const { device, queries, flags } = job;
  const { k, targetRecall, nProbe, efSearch } = flags;
  const index = await withProgress(`Reading ${basename(path)}`, (onProgress) =>
    loadIndex(path, { device, onProgress }),
  );
  checkAgainst(index, flags);
  checkDimension(index.dimension, queries, flags);
  const options = { k, targetRecall, nProbe, efSearch };
  // A file may have been saved before its first build.
  if (index.stats().changes === 0)
    await withProgress('Building', (onProgress) => index.build({ onProgress }));
  const recall = await index.calibrate(options);
  await report(
    job,
    index.size - index.stats().removed,
    `by ${index.metric} with ${index.algorithm}`,
    (onProgress) => index.search(queries.vectors, { ...options, onProgress }),
  );
  console.error(describeRecall(recall));
  await index.close();
}

async function search(flags: SearchFlags): Promise<void> {
  const { base, index, queryFormat = flags.format, queryColumns = flags.columns } = flags;
  const path = index ?? base;
  if (path === undefined)
    throw invalidArgument('Name what to search: a file of vectors with --base, or an index with --index.');
  const stray = (['targetRecall', ...EFFORTS] as const).find((name) => flags[name] !== undefined);
  if (stray && index === undefined)
    throw invalidArgument(
      `${flagFor(stray)} is for --index, as a search of --base is exact. \`lanewise index build\` makes an index.`,
    );
  // The device and the queries come first: a mistake in either should not wait for a large base.
  await withDevice(flags, async (device) => {
    const queries = await read(flags.queries, { ...flags, format: queryFormat, columns: queryColumns });
    await (index === undefined ? searchBase : searchIndex)(path, { device, queries, flags });
  });
}

export function addSearchCommand(program: Command): void {
  const effort = (flag: string, meaning: string): Option =>
    new Option(flag, meaning).argParser(wholeNumberIn(1, MAX_ROWS)).conflicts('targetRecall');
  const command = program
    .command('search')
    .description('find the nearest rows of a file or an index for each row of another file')
    .option('--base <file>', 'the vectors to search exactly: .npy, .fvecs, .bvecs, CSV, TSV or JSON Lines')
    .addOption(new Option('--index <file>', 'an index to search, from `index build`').conflicts('base'))
    .requiredOption('--queries <file>', 'the vectors to search for')
    .option('-k, --k <count>', 'neighbours for each query', wholeNumberIn(1, MAX_K), 10)
    .option('--json', 'print a line of JSON for each query')
    .optionsGroup('With --index:')
    .option('--target-recall <share>', "in place of the index's own", share)
    .addOption(effort('--n-probe <count>', 'lists that an IVF index scans'))
    .addOption(effort('--ef-search <count>', 'candidates that a graph search keeps'));
  addVectorFlags(command)
    .addOption(new Option('--query-format <name>', '--format for the queries alone').choices(VECTOR_FORMATS))
    .option('--query-columns <ranges>', '--columns for the queries alone')
    .action(search);
}
