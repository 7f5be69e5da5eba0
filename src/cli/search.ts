import { basename } from 'node:path';
import { type Command, InvalidArgumentError, Option } from 'commander';
import { invalidArgument } from '../core/errors.js';
import { formatCount } from '../core/sizes.js';
import { knn, type Metric, openDevice, type Precision, type SearchResult } from '../index.js';
import { type ReadVectorsOptions, readVectors, type VectorFile, type VectorFormat } from '../io/index.js';
import { VECTOR_FORMATS } from '../io/read-vectors.js';
import { BACKEND_CHOICES, type BackendChoice } from '../runtime/backend-choice.js';
import { PRECISIONS } from '../search/layout.js';
import { METRICS } from '../search/metric.js';
import { MAX_K } from '../search/options.js';
import { describeDevice, printLine, shortFloat } from './output.js';
import { withProgress } from './progress.js';

const MAX_DEVICE_INDEX = 255;

interface SearchFlags extends Pick<ReadVectorsOptions, 'format' | 'header' | 'columns' | 'field'> {
  base: string;
  queries: string;
  k: number;
  metric: Metric;
  precision: Precision;
  backend?: BackendChoice;
  deviceIndex?: number;
  queryFormat?: VectorFormat;
  queryColumns?: string;
  json?: boolean;
}

function wholeNumberIn(min: number, max: number): (text: string) => number {
  return (text) => {
    if (/^\d+$/.test(text) && Number(text) >= min && Number(text) <= max) return Number(text);
    throw new InvalidArgumentError(`It must be a whole number from ${min} to ${max}.`);
  };
}

async function read(path: string, options: ReadVectorsOptions): Promise<VectorFile> {
  const file = await withProgress(`Reading ${basename(path)}`, (onProgress) =>
    readVectors(path, { ...options, onProgress }),
  );
  if (file.skippedColumns.length > 0) {
    console.error(`${path}: columns left out of the vectors: ${file.skippedColumns.join(', ')}.`);
  }
  return file;
}

function checkAlike(base: VectorFile, queries: VectorFile, flags: SearchFlags): void {
  if (base.dimension !== queries.dimension) {
    throw invalidArgument(
      `${flags.queries} has vectors of dimension ${queries.dimension}, but ${flags.base} has ${base.dimension}. ` +
        'If a table has ids or labels among its numbers, leave them out with --columns and --query-columns.',
    );
  }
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

async function search(flags: SearchFlags): Promise<void> {
  const { k, metric, precision, format, header, columns, field } = flags;
  // The device and the queries come first: a mistake in either should not wait for a large base.
  const device = await openDevice({ backend: flags.backend, deviceIndex: flags.deviceIndex });
  try {
    const queryOptions = { format: flags.queryFormat ?? format, columns: flags.queryColumns ?? columns };
    const queries = await read(flags.queries, { ...queryOptions, header, field });
    const base = await read(flags.base, { format, columns, header, field });
    checkAlike(base, queries, flags);

    const started = performance.now();
    const options = { k, dimension: base.dimension, metric, precision, device };
    const result = await withProgress('Searching', (onProgress) =>
      knn(queries.vectors, base.vectors, { ...options, onProgress }),
    );
    const elapsed = Math.round(performance.now() - started);
    await printResults(result, flags);
    const size = `${formatCount(base.rows)} x ${base.dimension}`;
    console.error(
      `Searched ${size} by ${metric} in ${formatCount(elapsed)} ms on ${describeDevice(device.info)}.`,
    );
  } finally {
    await device.close();
  }
}

export function addSearchCommand(program: Command): void {
  program
    .command('search')
    .description('find the nearest rows of one file for each row of another')
    .requiredOption('--base <file>', 'the vectors to search: .npy, .fvecs, .bvecs, CSV, TSV or JSON Lines')
    .requiredOption('--queries <file>', 'the vectors to search for')
    .option('-k, --k <count>', 'neighbours for each query', wholeNumberIn(1, MAX_K), 10)
    .addOption(new Option('--metric <name>', 'the distance').choices(METRICS).default('cosine'))
    .addOption(
      new Option('--precision <name>', 'f16 and int8 trade exactness for memory')
        .choices(PRECISIONS)
        .default('auto'),
    )
    .addOption(new Option('--backend <name>', 'use this backend or fail').choices(BACKEND_CHOICES))
    .option('--device-index <index>', 'which device of the backend', wholeNumberIn(0, MAX_DEVICE_INDEX))
    .option('--json', 'print a line of JSON for each query')
    .optionsGroup('Reading files:')
    .addOption(new Option('--format <name>', 'where the extension does not tell').choices(VECTOR_FORMATS))
    .option('--header', 'the first row of a table names its columns')
    .option('--no-header', 'the first row of a table is a vector')
    .option('--columns <ranges>', 'the columns of a table that form the vector, from 1, such as 2-129')
    .option('--field <name>', 'the JSON field or table column that holds the whole vector')
    .addOption(new Option('--query-format <name>', '--format for the queries alone').choices(VECTOR_FORMATS))
    .option('--query-columns <ranges>', '--columns for the queries alone')
    .action(search);
}
