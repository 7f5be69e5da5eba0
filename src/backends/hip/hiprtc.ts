import { HIPRTC_OPTIONS } from '../../compiler/emit/hip/target.js';
import type { CompiledKernel } from '../../core/backend.js';
import { CUDA_SUCCESS } from '../cuda-family/constants.js';
import { holding, newSlot, sharedBytes, sharedCopy, textIn } from '../cuda-family/host-arrays.js';
import type { Hiprtc } from './api/functions.js';
import { compilerResults as results } from './api/results.js';

export const optionsFor = (architecture: string): string[] => [
  `--offload-arch=${architecture}`,
  ...HIPRTC_OPTIONS,
];

export function versionOf({ cu }: Hiprtc): string {
  const [major, minor] = [new Int32Array(1), new Int32Array(1)];
  results.check(cu.hiprtcVersion(major, minor), 'give its version', 'INIT_FAILED');
  return `${major[0]}.${minor[0]}`;
}

/** Compiles C++ into a code object, on another thread. `architecture` may have features, as `gfx90a:xnack-` has. */
export function compileHip(
  hiprtc: Hiprtc,
  { name, code }: Pick<CompiledKernel, 'name' | 'code'>,
  architecture: string,
): Promise<Uint8Array> {
  const action = `compile kernel ${name} for ${architecture}`;
  const check = (result: number): void => results.check(result, action, 'COMPILE_ERROR');
  const options = optionsFor(architecture).map((option) => sharedCopy(Buffer.from(option)));
  const addresses = new BigUint64Array(new SharedArrayBuffer(8 * options.length));
  addresses.set(options.map((option) => hiprtc.addressOf(option)));

  return hiprtc.onThread(async (thread) => {
    const slot = newSlot();
    // The name becomes that of a temporary file, so it is never the user's.
    check(
      await thread.hiprtcCreateProgram(slot, new TextDecoder().decode(code), 'kernel.hip', 0, null, null),
    );
    const program = slot[0];
    const fetch = async (what: 'ProgramLog' | 'Code'): Promise<Uint8Array> => {
      const size = newSlot();
      check(await thread[`hiprtcGet${what}Size`](program, size));
      const bytes = sharedBytes(Number(size[0]));
      if (bytes.length > 0) check(await thread[`hiprtcGet${what}`](program, bytes));
      return bytes;
    };
    try {
      const result = await holding(options, () =>
        thread.hiprtcCompileProgram(program, options.length, addresses),
      );
      if (result !== CUDA_SUCCESS)
        throw results.failure(result, action, 'COMPILE_ERROR', textIn(await fetch('ProgramLog')));
      return await fetch('Code');
    } finally {
      await thread.hiprtcDestroyProgram(slot);
    }
  });
}
