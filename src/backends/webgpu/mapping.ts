import { setImmediate, setTimeout } from 'node:timers/promises';
import { GPUMapMode } from './dawn.js';

/** Short work is polled for between turns of the event loop, as even the shortest timer would add much to it. */
const SPIN_MS = 10;
/** Dawn answers for finished work within this many turns. */
const TURNS_TO_ANSWER = 3;
/** Later requests and the pauses between them last these shares of the wait so far, so any driver gets time to answer. */
const REQUEST_SHARE = 0.005;
const PAUSE_SHARE = 0.05;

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
    const until = Math.max(SPIN_MS, waited() * (1 + REQUEST_SHARE));
    for (let turn = 0; !isAnswered && (turn < TURNS_TO_ANSWER || waited() < until); turn++)
      await setImmediate();
    if (isAnswered) return request;
    buffer.unmap();
    await setTimeout(PAUSE_SHARE * waited());
  }
}
