import { it } from 'node:test';
import { cudaDriver } from '../../src/backends/cuda/index.js';
import { compileProgram } from '../../src/compiler/compile-program.js';
import { runOn } from '../backends/cpu/programs.js';
import { FULL } from '../support/breadth.js';
import { openModel } from '../support/cuda-model/open.js';
import { CUDA_MODELS, describeOn } from '../support/devices.js';
import { assertMatchesInterpreter, randomProgram, unfused } from '../support/random-program.js';
import { WAYS } from './client.js';

const RUNS = Number(process.env.LANEWISE_TEST_RUNS ?? 1);
const SEEDS_ON_A_MODEL = FULL ? 3 : 2;
const SEEDS_ON_A_CARD = 20;

describeOn('random programs', [...CUDA_MODELS, 'cuda'], (subject) => {
  it('agree with the interpreter', async (context) => {
    const onCard = subject.name === 'cuda';
    const architecture = Number(subject.device.info.computeCapability.slice('sm_'.length));
    const backends = await Promise.all(
      onCard ? [cudaDriver.open(0)] : WAYS.map(([, settings]) => openModel({ architecture, ...settings })),
    );
    context.after(() => Promise.all(backends.map((backend) => backend.close())));
    for (let n = 0; n < RUNS * (onCard ? SEEDS_ON_A_CARD : SEEDS_ON_A_MODEL); n++) {
      // Some groups end in a warp that is not full.
      const randomCase = randomProgram(1000 * architecture + n, n % 3 === 0 ? { threads: 40 } : {});
      const { program, groups, params } = randomCase;
      const compiled = compileProgram(unfused(program), backends[0].target);
      for (const backend of backends) {
        await assertMatchesInterpreter(randomCase, (buffers) =>
          runOn(backend, compiled, buffers, groups, params),
        );
      }
    }
  });
});
