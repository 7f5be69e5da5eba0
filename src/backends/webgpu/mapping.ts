import { setImmediate, setTimeout } from 'node:timers/promises';
import { GPUMapMode } from './dawn.js';

/** Short work is polled for between turns of the event loop, which is quicker than a timer. */
const SPIN_MS = 2;
/** Dawn answers for finished work within this many turns. */
const TURNS_TO_ANSWER = 3;
/** A pause is this share of the wait so far, which bounds what it adds. */
const PAUSE_SHARE = 0.05;
const MAX_PAUSE_MS = 20;

/**
 * Maps the start of a buffer once the work that uses it has run. Dawn keeps a core busy for as long as a
 * request is pending, so on a long wait the request is withdrawn and made again after a pause.
 */
export async function mapWhenReady(buffer: GPUBuffer, bytes: number): Promise<void> {
  const start = performance.now();
  const waited = (): number => performance.now() - start;
  for (;;) {
    let isAnswered = false;
    const request = buffer.mapAsync(GPUMapMode.READ, 0, bytes);
    const answer = (): void => {
      isAnswered = true;
    };
    request.then(answer, answer);
    for (let turn = 0; !isAnswered && (turn < TURNS_TO_ANSWER || waited() < SPIN_MS); turn++)
      await setImmediate();
    if (isAnswered) return request;
    buffer.unmap();
    await setTimeout(Math.min(PAUSE_SHARE * waited(), MAX_PAUSE_MS));
  }
}
