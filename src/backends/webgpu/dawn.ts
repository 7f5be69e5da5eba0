import { createRequire } from 'node:module';
import { pathToFileURL } from 'node:url';
import { LanewiseError } from '../../core/errors.js';

type Dawn = typeof import('webgpu');

const PACKAGE = 'webgpu';

/** Dawn otherwise rounds timestamps, and zeroes shared arrays, which kernels do themselves where they need it. */
export const DAWN_FLAGS = [
  'disable-dawn-features=timestamp_quantization',
  'enable-dawn-features=disable_workgroup_init',
];

export const GPUBufferUsage = {
  MAP_READ: 0x1,
  COPY_SRC: 0x4,
  COPY_DST: 0x8,
  UNIFORM: 0x40,
  STORAGE: 0x80,
  QUERY_RESOLVE: 0x200,
} as const;
export const GPUMapMode = { READ: 0x1 } as const;
export const GPUShaderStage = { COMPUTE: 0x4 } as const;

/** Where the optional package is. It is found at run time, so that a bundler does not look for it. */
export function dawnUrl(): string {
  try {
    // A CommonJS bundle has no import.meta.
    return pathToFileURL(createRequire(import.meta.url ?? __filename).resolve(PACKAGE)).href;
  } catch (cause) {
    throw new LanewiseError(
      'LOADER_NOT_FOUND',
      `The webgpu backend needs the optional ${PACKAGE} package. Run: npm install ${PACKAGE}`,
      { cause },
    );
  }
}

let instance: Promise<GPU> | undefined;

/** It is kept for good, because Dawn crashes if it is collected while anything made from it lives. */
export function sharedInstance(): Promise<GPU> {
  instance ??= import(dawnUrl()).then(({ create }: Dawn) => create(DAWN_FLAGS));
  return instance;
}
