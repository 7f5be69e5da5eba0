import assert from 'node:assert/strict';
import { subscribe, unsubscribe } from 'node:diagnostics_channel';
import type { TestContext } from 'node:test';
import { type ErrorCode, inout, input, kernel, LanewiseError, output } from '../../src/index.js';

/** For `assert.throws` and `assert.rejects`. */
export const failure = (code: ErrorCode, message: RegExp) => (error: unknown) => {
  assert.ok(error instanceof LanewiseError, `not a LanewiseError: ${error}`);
  assert.equal(error.code, code, error.message);
  assert.match(error.message, message);
  return true;
};

export const invalid = (message: RegExp) => failure('INVALID_ARGUMENT', message);

/** What a JavaScript caller might pass, where the types forbid it. */
export const untyped = (value: unknown) => value as never;

export function transferAway<T extends ArrayBufferView>(array: T): T {
  structuredClone(array.buffer, { transfer: [array.buffer as ArrayBuffer] });
  return array;
}

export const saxpy = kernel(
  { name: 'saxpy', args: { a: 'f32', x: input('f32'), y: inout('f32') } },
  (g, { a, x, y }) => {
    const i = g.global.x;
    if (i < y.length) y[i] += a * x[i];
  },
);

export const countUp = kernel({ name: 'countUp', args: { out: output('i32') } }, (g, { out }) => {
  if (g.global.x < out.length) out[g.global.x] = g.global.x + 1;
});

/** Its result depends on the order of its launches. */
export const mix = kernel(
  { name: 'mix', args: { k: 'i32', x: input('i32'), y: inout('i32') } },
  (g, { k, x, y }) => {
    const i = g.global.x;
    if (i < y.length) y[i] = y[i] * 31 + x[i] + k;
  },
);

export function mixOnHost(k: number, x: Int32Array, y: Int32Array): Int32Array {
  for (let i = 0; i < y.length; i++) y[i] = Math.imul(y[i], 31) + (x[i] ?? 0) + k;
  return y;
}

/** Never ends unless it is stopped: an even number plus 2 is never 1. */
export const endless = kernel({ name: 'endless', threads: 1, args: { y: inout('i32') } }, (_g, { y }) => {
  let value = y[0] * 2;
  while (value !== 1) value = value * 3 + 2;
  y[0] = value;
});

export const cancelled = failure('CANCELLED', /was cancelled/);
export const closedEarly = failure('CANCELLED', /closed before this work finished/);
export const timedOut = failure('TIMEOUT', /did not finish within \d+ ms/);
export const disposed = failure('USE_AFTER_CLOSE', /disposed/);

/** The messages that a diagnostics channel carries from now until the test ends. */
export function listenTo(t: TestContext, name: string) {
  const messages: Record<string, unknown>[] = [];
  const listener = (message: unknown) => void messages.push(message as Record<string, unknown>);
  subscribe(name, listener);
  t.after(() => unsubscribe(name, listener));
  return messages;
}
