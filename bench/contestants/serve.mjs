import { createInterface } from 'node:readline';
import { readFloats } from '../data.mjs';

export const job = JSON.parse(process.argv[2]);

process.on('uncaughtExceptionMonitor', ({ message, code }) =>
  console.log(JSON.stringify({ problem: message, code })),
);

/** Answers turns until standard input ends. Only `call` is timed. It takes what `prepare` gives, and gives ids. */
export async function answerTurns(introduction, prepare, call) {
  console.log(JSON.stringify(introduction));
  for await (const line of createInterface({ input: process.stdin })) {
    const { count, starts, ...settings } = JSON.parse(line);
    const times = [];
    const answers = [];
    for (const start of starts) {
      const prepared = prepare(count, start, settings);
      const began = performance.now();
      const found = await call(prepared);
      times.push(performance.now() - began);
      answers.push(found);
    }
    console.log(JSON.stringify({ times, ids: answers.flatMap((found) => Array.from(found, Number)) }));
  }
}

/** `search` takes queries, and what `configure` makes of the turn's other fields. It gives their ids. */
export function serve(introduction, search, configure = (settings) => settings) {
  const queries = readFloats(job.queries);
  // A copy, because usearch reads a view's buffer from its beginning.
  const batchOf = (count, start) => queries.slice(start * job.dimension, (start + count) * job.dimension);
  return answerTurns(
    introduction,
    (count, start, settings) => [batchOf(count, start), configure(settings)],
    (prepared) => search(...prepared),
  );
}
