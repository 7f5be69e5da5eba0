import { type ErrorCode, LanewiseError } from '../../core/errors.js';
import type { Handle } from './c-types.js';
import { CUDA_SUCCESS } from './constants.js';
import { newSlot } from './host-arrays.js';

export type Diagnosis = readonly [code: ErrorCode, advice: string];

/** What a library's result codes mean. */
export interface ResultTable {
  /** The library's name in messages. */
  readonly name: string;
  /** The result codes are the constants whose names start with `prefix`. */
  readonly constants: Readonly<Record<string, number>>;
  readonly prefix: string;
  readonly diagnoses: Readonly<Record<number, Diagnosis>>;
  /** What to do when it does not start, for no reason that `diagnoses` has. */
  readonly startAdvice?: string;
}

/** `action` completes "CUDA could not", and `otherwise` is the code for a result with no meaning of its own. */
export interface Results {
  failure(result: number, action: string, otherwise: ErrorCode, log?: string): LanewiseError;
  check(result: number, action: string, otherwise?: ErrorCode): void;
  /** Makes a call on another thread that writes a new handle. */
  created(
    action: string,
    otherwise: ErrorCode,
    call: (slot: BigUint64Array) => Promise<number>,
  ): Promise<Handle>;
}

const FAULT: Diagnosis = [
  'DEVICE_LOST',
  'A kernel may have run for too long or strayed outside its buffers. Close the device and open it again; if that fails too, restart the process.',
];

/** The diagnoses of results that say that a kernel faulted. */
export const faults = (...results: number[]): Record<number, Diagnosis> =>
  Object.fromEntries(results.map((result) => [result, FAULT]));

export function resultsOf({ name, constants, prefix, diagnoses, startAdvice }: ResultTable): Results {
  const generalAdvice: Partial<Record<ErrorCode, string>> = {
    DEVICE_LOST: 'Close the device and open it again.',
    INIT_FAILED: startAdvice,
  };
  const failure: Results['failure'] = (result, action, otherwise, log) => {
    const [code, advice] = diagnoses[result] ?? [otherwise, generalAdvice[otherwise]];
    const named = Object.keys(constants).find((key) => key.startsWith(prefix) && constants[key] === result);
    const summary = `${name} could not ${action} (${named ?? `error ${result}`}).${advice ? ` ${advice}` : ''}`;
    return new LanewiseError(code, log ? `${summary}\n${log}` : summary);
  };
  const check: Results['check'] = (result, action, otherwise = 'DEVICE_LOST') => {
    if (result !== CUDA_SUCCESS) throw failure(result, action, otherwise);
  };
  return {
    failure,
    check,
    async created(action, otherwise, call) {
      const slot = newSlot();
      check(await call(slot), action, otherwise);
      return slot[0];
    },
  };
}
