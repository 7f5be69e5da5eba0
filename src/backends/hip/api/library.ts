import { readdir } from 'node:fs/promises';
import { dirname, isAbsolute, join } from 'node:path';
import { LanewiseError } from '../../../core/errors.js';
import { bindingsOf, bindLibrary, type LibraryFile, loadFirst } from '../../cuda-family/library.js';
import { loadFfi } from '../../native/ffi.js';
import { HIP_FUNCTIONS, HIP_NAMES, HIPRTC_FUNCTIONS, type HipLibraries, type Hiprtc } from './functions.js';
import { UPDATE_ROCM } from './results.js';

/** The major versions whose libraries are looked for by name. On Linux, an unversioned link finds any other. */
const MAJOR_VERSIONS = [7, 6];
const WINDOWS_COMPILER = /^hiprtc\d{4}\.dll$/i;

export const HIP_BINDINGS = bindingsOf(HIP_FUNCTIONS, HIP_NAMES);
export const HIPRTC_BINDINGS = bindingsOf(HIPRTC_FUNCTIONS);

const notFound = (message: string): LanewiseError => new LanewiseError('LOADER_NOT_FOUND', message);

/** Where ROCm's libraries may be, best first. The empty name stands for the system's own search. */
function folders(): string[] {
  const { ROCM_PATH, HIP_PATH } = process.env;
  const chosen = [ROCM_PATH, HIP_PATH].flatMap((prefix) => prefix || []);
  if (process.platform === 'win32') return ['', ...chosen.map((prefix) => join(prefix, 'bin'))];
  return [...chosen.map((prefix) => join(prefix, 'lib')), '', '/opt/rocm/lib'];
}

function linuxPaths(stem: string, places: readonly string[]): string[] {
  const names = [...MAJOR_VERSIONS.map((major) => `${stem}.so.${major}`), `${stem}.so`];
  return places.flatMap((folder) => names.map((name) => join(folder, name)));
}

/** On Windows the runtime comes with the display driver. */
function runtimePaths(): string[] {
  if (process.platform !== 'win32') return linuxPaths('libamdhip64', folders());
  return folders().flatMap((folder) => MAJOR_VERSIONS.map((major) => join(folder, `amdhip64_${major}.dll`)));
}

/** The compiler beside the runtime comes first. On Windows its name has the minor version, as in hiprtc0602.dll. */
async function compilerPaths(runtimePath: string): Promise<string[]> {
  const places = [...(isAbsolute(runtimePath) ? [dirname(runtimePath)] : ['']), ...folders()];
  if (process.platform !== 'win32') return linuxPaths('libhiprtc', places);
  const listed = places.filter(Boolean).map(async (folder) => {
    const names = await readdir(folder).catch(() => []);
    return names
      .filter((name) => WINDOWS_COMPILER.test(name))
      .sort()
      .reverse()
      .map((name) => join(folder, name));
  });
  return [...(await Promise.all(listed)).flat(), 'hiprtc.dll'];
}

/** The library that the variable names, or else the first of `paths` that loads. */
function find(what: string, variable: string, paths: readonly string[]): LibraryFile {
  const named = process.env[variable];
  return loadFirst(named ? [named] : paths, (reason) =>
    notFound(
      named
        ? `${variable} names ${named}, which did not load (${reason}). Correct it or unset it.`
        : `${what} was not found (${reason}). It is needed only for AMD cards. ${UPDATE_ROCM} If it is in an unusual place, set ROCM_PATH to ROCm's folder, or ${variable} to the library's path.`,
    ),
  );
}

/** Binds hiprtc, which works without a card. It is looked for beside the runtime first. */
export async function loadHiprtc(runtimePath = ''): Promise<Hiprtc> {
  await loadFfi('HIP');
  const file = find("HIP's compiler, hiprtc,", 'LANEWISE_HIPRTC', await compilerPaths(runtimePath));
  return bindLibrary<typeof HIPRTC_FUNCTIONS>(file, HIPRTC_BINDINGS, (symbol) =>
    notFound(`${file.path} lacks ${symbol}, so it is not hiprtc. Check LANEWISE_HIPRTC.`),
  );
}

function openLibraries(): HipLibraries {
  const file = find('The HIP runtime', 'LANEWISE_HIP_RUNTIME', runtimePaths());
  const runtime = bindLibrary<typeof HIP_FUNCTIONS>(file, HIP_BINDINGS, (symbol) =>
    symbol === HIP_NAMES.cuDriverGetVersion
      ? notFound(`${file.path} is not a HIP runtime. Check LANEWISE_HIP_RUNTIME.`)
      : new LanewiseError(
          'UNSUPPORTED',
          `${file.path} lacks ${symbol}, so it is older than HIP 6.0. ${UPDATE_ROCM}`,
        ),
  );
  let compiler: Hiprtc | undefined;
  return {
    runtime,
    async compiler() {
      compiler ??= await loadHiprtc(file.path);
      return compiler;
    },
  };
}

const opened = new Map<string | undefined, HipLibraries>();

/** The installed libraries, or those that LANEWISE_HIP_RUNTIME and LANEWISE_HIPRTC name. Each is bound once. */
export async function loadHipLibraries(): Promise<HipLibraries> {
  const named = process.env.LANEWISE_HIP_RUNTIME || undefined;
  if (!named && process.platform !== 'linux' && process.platform !== 'win32')
    throw notFound('AMD has HIP only for Linux and Windows.');
  await loadFfi('HIP');
  const libraries = opened.get(named) ?? openLibraries();
  opened.set(named, libraries);
  return libraries;
}
