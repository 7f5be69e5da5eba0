import { extname } from 'node:path';
import * as z from 'zod/mini';
import { type LongOperationOptions, longOperationFields, oneOf, parseOptions } from '../core/options.js';
import { InputFile, pathOf } from './input-file.js';
import { readJsonLines } from './json-lines.js';
import { readNpy } from './npy.js';
import { readTable } from './table/read-table.js';
import { readVecs } from './vecs.js';
import type { VectorFile } from './vector-file.js';

export const VECTOR_FORMATS = ['npy', 'fvecs', 'bvecs', 'ivecs', 'csv', 'tsv', 'jsonl'] as const;
export type VectorFormat = (typeof VECTOR_FORMATS)[number];

export interface ReadVectorsOptions extends LongOperationOptions {
  /** By default the file's extension decides. */
  format?: VectorFormat;
  /** Whether the first row of a table names its columns. By default its contents decide. */
  header?: boolean;
  /** The columns of a table that form the vector, counted from 1, such as `2-129` or `1,3,5-`. */
  columns?: string;
  /** The JSON field, or the one column of a table, that holds the whole vector. */
  field?: string;
}

const READERS: Record<VectorFormat, (file: InputFile, options: ReadVectorsOptions) => Promise<VectorFile>> = {
  npy: readNpy,
  fvecs: (file) => readVecs(file, 'f32'),
  bvecs: (file) => readVecs(file, 'u8'),
  ivecs: (file) => readVecs(file, 'i32'),
  csv: readTable,
  tsv: readTable,
  jsonl: readJsonLines,
};

const FORMAT_OF_EXTENSION = new Map<string, VectorFormat>([
  ...VECTOR_FORMATS.map((format) => [`.${format}`, format] as const),
  ['.txt', 'csv'],
  ['.vec', 'csv'],
  ['.ndjson', 'jsonl'],
  ['.json', 'jsonl'],
]);

const RANGES_ERROR = 'must be ranges of column numbers, such as 2-129 or 1,3,5-';
const optionsSchema = z.strictObject({
  format: z.optional(oneOf(VECTOR_FORMATS)),
  header: z.optional(z.boolean('must be true or false')),
  columns: z.optional(z.string(RANGES_ERROR).check(z.regex(/^\d+(-\d*)?(,\d+(-\d*)?)*$/, RANGES_ERROR))),
  field: z.optional(z.string('must be a string')),
  ...longOperationFields,
});

function formatOf(file: InputFile): VectorFormat {
  const format = FORMAT_OF_EXTENSION.get(extname(file.path).toLowerCase());
  if (format !== undefined) return format;
  const known = VECTOR_FORMATS.join(', ');
  const problem = `its extension is not one that we read. If it is one of ${known}, say so with the "format" option.`;
  throw file.error(undefined, problem, 'UNSUPPORTED');
}

/** Reads a file of vectors as f32. `onProgress` counts bytes of the file. */
export async function readVectors(path: string | URL, options?: ReadVectorsOptions): Promise<VectorFile> {
  const settings = parseOptions(optionsSchema, options, 'readVectors');
  const file = await InputFile.open(pathOf(path, 'readVectors'), settings);
  try {
    return await READERS[settings.format ?? formatOf(file)](file, settings);
  } finally {
    await file.close();
  }
}
