import type { Backend } from '../../core/backend.js';
import type { Capabilities } from '../../core/capabilities.js';
import { LanewiseError } from '../../core/errors.js';
import { MIB } from '../../core/sizes.js';
import { DeviceRuntime } from '../device.js';
import { DeviceNote } from '../device-notes.js';
import { withCapabilities } from '../with-capabilities.js';
import { basics, type KnownAnswer } from './known-answers.js';
import { type FastPath, fastPathsOf, switchOff } from './paths.js';

const CHECK_POOL_BYTES = MIB;

/** For each path that has been checked: why it failed, or null. */
type Verdicts = Record<string, string | null>;

interface Failure {
  readonly reason: string;
  readonly lostDevice: boolean;
}

async function attempt(
  backend: Backend,
  capabilities: Capabilities,
  check: KnownAnswer,
): Promise<Failure | undefined> {
  const device = new DeviceRuntime(withCapabilities(backend, capabilities), CHECK_POOL_BYTES);
  try {
    return (await check(device)) ? undefined : { reason: 'a wrong answer', lostDevice: false };
  } catch (error) {
    // Lack of memory says nothing about the path, and must not be remembered against it.
    if (!(error instanceof LanewiseError) || error.code === 'OUT_OF_MEMORY') throw error;
    return { reason: error.message.split('\n')[0], lostDevice: error.code === 'DEVICE_LOST' };
  } finally {
    device.pool.slabs.trim(0);
  }
}

/**
 * Checks the paths that have no verdict, each with only earlier good ones switched on, so that the
 * blame falls on the right one. False if a check lost the device, which then has to be opened again.
 */
async function checkPaths(
  backend: Backend,
  paths: readonly FastPath[],
  verdicts: Verdicts,
): Promise<boolean> {
  const offered = backend.target.capabilities;
  const broken = await attempt(backend, switchOff(offered, paths), basics);
  if (broken) {
    throw new LanewiseError(
      'INIT_FAILED',
      `${backend.info.name} fails the simplest of kernels, with ${broken.reason}. Update its driver.`,
    );
  }
  for (const path of paths.filter(({ name }) => verdicts[name] === undefined)) {
    const off = paths.filter((other) => other !== path && (verdicts[other.name] !== null || other.alone));
    const failure = await attempt(backend, switchOff(offered, off), path.check);
    verdicts[path.name] = failure?.reason ?? null;
    if (failure?.lostDevice) return false;
  }
  return true;
}

/**
 * Opens a GPU with only the fast paths that give known answers on it. They are checked once for each
 * card and driver, and a failing one is warned of at every open.
 */
export async function openChecked(open: () => Promise<Backend>, verdictsSoFar?: Verdicts): Promise<Backend> {
  const backend = await open();
  const offered = backend.target.capabilities;
  const paths = fastPathsOf(offered);
  const note = new DeviceNote<Verdicts>('fast-paths', backend.info, offered);
  const known = verdictsSoFar ?? (await note.read());
  const verdicts = known ?? {};
  if (!known || paths.some(({ name }) => verdicts[name] === undefined)) {
    let usable = false;
    try {
      usable = await checkPaths(backend, paths, verdicts);
      await note.write(verdicts);
    } finally {
      if (!usable) await backend.close().catch(() => undefined);
    }
    if (!usable) return openChecked(open, verdicts);
  }
  const failed = paths.filter(({ name }) => verdicts[name] !== null);
  for (const { name } of failed) {
    const message = `Lanewise has switched off ${name} on ${backend.info.name}, where a check gave ${verdicts[name]}. Results stay right, but may be slower.`;
    process.emitWarning(message, { code: 'LANEWISE_FAST_PATH_OFF' });
  }
  return failed.length === 0 ? backend : withCapabilities(backend, switchOff(offered, failed));
}
