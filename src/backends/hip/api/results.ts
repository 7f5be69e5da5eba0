import { type Diagnosis, faults, resultsOf } from '../../cuda-family/results.js';
import * as constants from './constants.js';

export const UPDATE_ROCM = 'Install ROCm 6.0 or later, or on Windows the HIP SDK of that version.';

const NO_DEVICE: Diagnosis = [
  'NO_DEVICE',
  'Check that `rocminfo` lists a card, that this user is in the render and video groups, that HIP_VISIBLE_DEVICES and ROCR_VISIBLE_DEVICES do not hide it, and that a container was given /dev/kfd and /dev/dri.',
];

export const results = resultsOf({
  name: 'HIP',
  constants,
  prefix: 'hipError',
  diagnoses: {
    ...faults(
      constants.hipErrorECCNotCorrectable,
      constants.hipErrorIllegalAddress,
      constants.hipErrorLaunchTimeOut,
      constants.hipErrorAssert,
      constants.hipErrorLaunchFailure,
    ),
    [constants.hipErrorOutOfMemory]: [
      'OUT_OF_MEMORY',
      'Dispose of buffers that are no longer needed, or work in smaller pieces; `rocm-smi --showpids` shows what else is using the card.',
    ],
    [constants.hipErrorNoDevice]: NO_DEVICE,
    [constants.hipErrorInvalidDevice]: NO_DEVICE,
    [constants.hipErrorInsufficientDriver]: ['UNSUPPORTED', "Install AMD's latest driver for the card."],
    [constants.hipErrorNoBinaryForGpu]: [
      'UNSUPPORTED',
      'The code object is for another architecture. Compile it with the --offload-arch that `lanewise doctor` shows.',
    ],
  },
  startAdvice: 'Update ROCm and the amdgpu driver; `rocminfo` shows whether they work.',
});

export const compilerResults = resultsOf({
  name: 'hiprtc',
  constants,
  prefix: 'HIPRTC_ERROR_',
  diagnoses: {},
  startAdvice: 'Reinstall ROCm.',
});
