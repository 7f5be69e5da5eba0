import * as z from 'zod/mini';
import type { Triple } from '../core/capabilities.js';
import type { DType } from '../core/dtypes.js';
import { invalidArgument } from '../core/errors.js';
import { extentField, flagField, parseOptions, show, toTriple } from '../core/options.js';
import { type ArgSpecs, type BufferArg, isArgSpec } from './args.js';
import type { Context, KernelArray, ReadonlyKernelArray, Scalar } from './context.js';
import { type Definition, define, type Uses } from './definition.js';
import { usesField } from './fn.js';

const DEFAULT_THREADS = 64;
const MAX_THREADS = 1024;
const MAX_ARGS = 64;

/** The arguments as the kernel's body sees them. */
export type BodyArgs<A extends ArgSpecs> = {
  readonly [K in keyof A]: A[K] extends BufferArg<infer D, infer Mode>
    ? Mode extends 'input'
      ? ReadonlyKernelArray<D>
      : KernelArray<D>
    : Scalar<A[K] & DType>;
};

export interface KernelOptions<A extends ArgSpecs, U extends Uses> {
  /** Shown in errors. */
  readonly name?: string;
  readonly args: A;
  /** Threads in a group, on up to three axes: 64 by default, and at most 1,024 in all. */
  readonly threads?: number | readonly number[];
  /** Constants and helpers, which the body takes as its third parameter. */
  readonly uses?: U;
  /** Set to false to drop bounds checks. A stray access can then corrupt any memory on the device. */
  readonly checked?: boolean;
  /** Whether its loops poll a flag, so that it can be stopped. By default they do in launches with a signal or time-out. */
  readonly cancellable?: boolean;
}

export interface Kernel<A extends ArgSpecs = ArgSpecs> {
  readonly name: string;
  readonly args: A;
  readonly threads: Triple;
  readonly checked: boolean;
  readonly cancellable?: boolean;
}

// Registered, so that the command can compile kernels made with another copy of the package.
const DEFINITION = Symbol.for('lanewise.kernel');

const kernelOptions = z.strictObject({
  name: z.optional(z.string({ error: 'must be a string' })),
  args: z.record(
    z.string(),
    z.custom(isArgSpec, "must be a dtype such as 'f32', or come from input(), output(), inout() or atomic()"),
    { error: 'must be an object' },
  ),
  threads: z.optional(extentField(1)),
  uses: usesField,
  checked: flagField,
  cancellable: flagField,
});

/** Declares a function that runs on a device, once for each thread. It compiles at its first launch. */
export function kernel<const A extends ArgSpecs, U extends Uses = Record<never, never>>(
  options: KernelOptions<A, U>,
  body: (g: Context, args: BodyArgs<A>, uses: U) => void,
): Kernel<A> {
  const parsed = parseOptions(kernelOptions, options, 'kernel');
  if (typeof body !== 'function')
    throw invalidArgument(`kernel takes options and a function, not ${show(body)}.`);
  const threads = toTriple(parsed.threads ?? DEFAULT_THREADS);
  if (threads[0] * threads[1] * threads[2] > MAX_THREADS) {
    throw invalidArgument(
      `kernel: a group has at most ${MAX_THREADS} threads, but threads is ${show(parsed.threads)}.`,
    );
  }
  if (Object.keys(parsed.args).length > MAX_ARGS)
    throw invalidArgument(`A kernel has at most ${MAX_ARGS} arguments.`);
  return Object.freeze({
    name: parsed.name ?? (body.name || 'kernel'),
    args: Object.freeze(parsed.args) as A,
    threads,
    checked: parsed.checked ?? true,
    cancellable: parsed.cancellable,
    [DEFINITION]: define(body, parsed.uses, kernel),
  });
}

export function isKernel(value: unknown): value is Kernel {
  return typeof value === 'object' && value !== null && DEFINITION in value;
}

export function kernelDefinition(declared: Kernel): Definition {
  return (declared as Kernel & { [DEFINITION]: Definition })[DEFINITION];
}
