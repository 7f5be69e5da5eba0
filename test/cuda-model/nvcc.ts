import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { fileURLToPath } from 'node:url';
import type { TypedArray } from '../../src/core/dtypes.js';
import { scratchFolder } from '../cli/processes.js';
import { findCudaTool, runCudaTool } from '../support/cuda-toolkit.js';
import { Client, type Shape, WAYS } from './client.js';

export type RunKernel = (name: string, shape: Shape, ...arrays: TypedArray[]) => void;

/** Gives a `test` whose bodies run, on the model, the PTX that nvcc makes from a file in kernels/, in both ways. */
export function testsOfKernels(file: string): (title: string, body: (run: RunKernel) => void) => void {
  const { skip } = findCudaTool('nvcc');
  let text: string | undefined;
  const compile = (): string => {
    const source = fileURLToPath(new URL(`kernels/${file}`, import.meta.url));
    const output = join(scratchFolder(), 'out.ptx');
    runCudaTool('nvcc', ['-ptx', '-arch=sm_80', '-std=c++17', '-o', output, source]);
    return readFileSync(output, 'utf8');
  };
  const runners = WAYS.map(([way, settings]) => {
    const client = new Client(settings);
    let module: bigint | undefined;
    const run: RunKernel = (name, shape, ...arrays) => {
      text ??= compile();
      module ??= client.load(text);
      client.succeeds(client.run(client.entry(module, name), shape, ...arrays));
    };
    return { way, run };
  });
  return (title, body) => {
    for (const { way, run } of runners) test(`${title}, ${way}`, { skip }, () => body(run));
  };
}
