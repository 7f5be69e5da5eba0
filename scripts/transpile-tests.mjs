// Under tsx a process takes seconds to load the library, and the tests start hundreds. So they run a copy
// of src/ and test/ that is turned into JavaScript once, file by file, with maps back to the sources.
import { cpSync, mkdirSync, mkdtempSync, readFileSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { transform } from 'esbuild';
import { filesBelow, ROOT, readJson } from './project.mjs';

const COPIED = ['src', 'test'];
const LINKED = ['bench', 'examples', 'scripts'];

/** The settings of tsx, so that a kernel has the same text however its test is run. */
const AS_TSX = {
  loader: 'ts',
  format: 'esm',
  target: `node${process.versions.node}`,
  minifyWhitespace: true,
  keepNames: true,
  tsconfigRaw: readJson(ROOT, 'tsconfig.json'),
};

/** Keeping names costs a call for every closure made. These folders make millions, and hold no kernels. */
const WITHOUT_KEPT_NAMES = /^(src.compiler|test.support.cuda-model)\b/;

async function javaScriptOf(path) {
  const source = join(ROOT, path);
  const url = pathToFileURL(source).href;
  const { code, map } = await transform(readFileSync(source), {
    ...AS_TSX,
    keepNames: !WITHOUT_KEPT_NAMES.test(path),
    sourcefile: source,
    sourcemap: true,
    sourcesContent: false,
    // A file that looks beside itself means beside its source.
    define: {
      'import.meta.url': JSON.stringify(url),
      'import.meta.filename': JSON.stringify(source),
      'import.meta.dirname': JSON.stringify(dirname(source)),
    },
  });
  // esbuild names no source for a file of types alone, which would take it out of the coverage.
  const named = Buffer.from(JSON.stringify({ ...JSON.parse(map), sources: [url] }));
  return `${code}//# sourceMappingURL=data:application/json;base64,${named.toString('base64')}\n`;
}

/** Where the copy in `folder` has the file at `path`, which is relative to the root. */
export const transpiledPath = (folder, path) => join(folder, path.replace(/\.ts$/, '.js'));

/** Gives the copy's folder, which lasts as long as this process. Each run has its own, so that several can go at once. */
export async function transpileTests() {
  const parent = join(ROOT, '.transpiled');
  mkdirSync(parent, { recursive: true });
  const folder = mkdtempSync(join(parent, 'run-'));
  process.on('exit', () => rmSync(folder, { recursive: true }));

  for (const name of LINKED) symlinkSync(join(ROOT, name), join(folder, name), 'junction');
  for (const name of COPIED) {
    cpSync(join(ROOT, name), join(folder, name), {
      recursive: true,
      filter: (path) => !path.endsWith('.ts'),
    });
  }
  const sources = COPIED.flatMap((name) =>
    filesBelow(join(ROOT, name), '.ts').map((path) => join(name, path)),
  );
  const codes = await Promise.all(sources.map(javaScriptOf));
  for (const [index, path] of sources.entries()) writeFileSync(transpiledPath(folder, path), codes[index]);
  return folder;
}
