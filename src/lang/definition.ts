import { snapshotOf, type Uses } from './uses.js';

export type { Uses };

export type AnyFunction = (...args: never[]) => unknown;

/** Where `kernel` or `fn` was called, so that an error can name the user's file and line. */
export interface Origin {
  readonly stack?: string;
}

/** A function written in the kernel language, with all that it may refer to. None of it can change. */
export interface Definition {
  readonly body: AnyFunction;
  readonly uses: Uses;
  readonly origin: Origin;
}

/** A function's own text, whatever has become of `toString` on it or on its prototype. */
export const sourceOf: (body: AnyFunction) => string = Function.prototype.call.bind(
  Function.prototype.toString,
);

export function define(body: AnyFunction, uses: Uses | undefined, entryPoint: AnyFunction): Definition {
  const origin: Origin = {};
  Error.captureStackTrace(origin, entryPoint);
  return Object.freeze({ body, uses: snapshotOf(uses), origin });
}
