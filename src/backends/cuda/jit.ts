import type { CompiledKernel } from '../../core/backend.js';
import { KIB } from '../../core/sizes.js';
import { holding, newSlot, sharedBytes, sharedCopy, textIn } from '../cuda-family/host-arrays.js';
import {
  CU_JIT_ERROR_LOG_BUFFER,
  CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES,
  CU_JIT_INPUT_PTX,
  CUDA_SUCCESS,
} from './api/constants.js';
import type { CudaApi, CudaThread } from './api/functions.js';
import { results } from './api/results.js';

const LOG_BYTES = 16 * KIB;
const OPTIONS = [CU_JIT_ERROR_LOG_BUFFER, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES];

/**
 * Compiles PTX into a cubin for the thread's current context. Loading the PTX as a module would compile it too,
 * but only the linker hands out the result.
 */
export function compilePtx(
  api: CudaApi,
  thread: CudaThread,
  { name, code }: CompiledKernel,
): Promise<Uint8Array> {
  const action = `compile kernel ${name}`;
  const text = sharedCopy(code);
  const log = sharedBytes(LOG_BYTES);
  const options = new Int32Array(new SharedArrayBuffer(4 * OPTIONS.length));
  const values = new BigUint64Array(new SharedArrayBuffer(8 * OPTIONS.length));
  options.set(OPTIONS);
  values.set([api.addressOf(log), BigInt(LOG_BYTES)]);
  const checkWithLog = (result: number): void => {
    if (result !== CUDA_SUCCESS) throw results.failure(result, action, 'COMPILE_ERROR', textIn(log));
  };

  // The linker writes to the log and to the values for as long as it lives.
  return holding([text, log, options, values], async () => {
    const linker = await results.created(action, 'COMPILE_ERROR', (slot) =>
      thread.cuLinkCreate(OPTIONS.length, options, values, slot),
    );
    try {
      checkWithLog(
        await thread.cuLinkAddData(
          linker,
          CU_JIT_INPUT_PTX,
          api.addressOf(text),
          text.length,
          name,
          0,
          null,
          null,
        ),
      );
      const [address, size] = [newSlot(), newSlot()];
      checkWithLog(await thread.cuLinkComplete(linker, address, size));
      return api.view(address[0], Number(size[0])).slice();
    } finally {
      await thread.cuLinkDestroy(linker);
    }
  });
}
