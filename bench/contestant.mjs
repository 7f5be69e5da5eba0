// Each contestant is a process of its own. It gets its job as an argument and says one line of JSON when
// ready. Then it answers each line { count, starts } by searching `count` queries from each start.
// One that cannot go on says { problem, code } instead.
import { spawn } from 'node:child_process';
import { constants } from 'node:os';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { setTimeout } from 'node:timers/promises';
import { BENCH, installFaiss, installNodePackages } from './install.mjs';

export const PEERS = ['faiss', 'usearch'];

/** OpenMP threads spin for 200 ms after their work. Windows cannot suspend them, so it waits that out. */
const SPIN_DOWN_MS = 300;
const CAN_SUSPEND = process.platform !== 'win32';

// A suspended process would never notice that this one has gone.
const running = new Set();
process.on('exit', () => {
  for (const child of running) child.kill('SIGKILL');
});
for (const signal of ['SIGINT', 'SIGTERM'])
  process.on(signal, () => process.exit(128 + constants.signals[signal]));

const FAISS_SCRIPTS = { faiss: 'faiss_flat.py', 'faiss-ivf': 'faiss_ivf.py' };

function commandOf(name) {
  if (name in FAISS_SCRIPTS) return [installFaiss(), join(BENCH, 'contestants', FAISS_SCRIPTS[name])];
  if (name.startsWith('usearch')) installNodePackages();
  return [process.execPath, join(BENCH, `contestants/${name}.mjs`)];
}

export const startContestant = (name, job) => startProcess(name, commandOf(name), job);

/** Starts a contestant, which is suspended between its turns so that its idle threads cannot slow the others. */
export async function startProcess(name, [command, script], job, signal) {
  // These two pin OpenBLAS to an older, slower kernel where they are set.
  const { OPENBLAS_CORETYPE, OPENBLAS_L2_SIZE, ...inherited } = process.env;
  const env = { ...inherited, OMP_NUM_THREADS: String(job.threads), PYTHONDONTWRITEBYTECODE: '1' };
  const options = { env, stdio: ['pipe', 'pipe', 'inherit'], signal, killSignal: 'SIGKILL' };
  const child = spawn(command, [script, JSON.stringify(job)], options);
  const ended = new Promise((resolve) => {
    child.on('error', (error) => resolve(error.message));
    child.on('exit', (status, cause) => resolve(cause ?? `status ${status}`));
  });
  // Writing to one that has died fails, and the missing answer says so.
  child.stdin.on('error', () => {});
  running.add(child);
  const lines = createInterface({ input: child.stdout })[Symbol.asyncIterator]();

  const resume = () => CAN_SUSPEND && child.kill('SIGCONT');
  const answer = async () => {
    const { done, value } = await lines.next();
    if (done) throw new Error(`${name} ended without an answer (${await ended}).`);
    const said = JSON.parse(value);
    if ('problem' in said) throw Object.assign(new Error(said.problem), { code: said.code });
    await (CAN_SUSPEND ? child.kill('SIGSTOP') : setTimeout(SPIN_DOWN_MS));
    return said;
  };
  return {
    name,
    ...(await answer()),
    /** Gives the milliseconds of each call, and the ids of all of them in one list. */
    takeTurn(turn) {
      resume();
      child.stdin.write(`${JSON.stringify(turn)}\n`);
      return answer();
    },
    async stop() {
      resume();
      child.stdin.end();
      await ended;
      running.delete(child);
    },
  };
}
