import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import { LanewiseError } from '../../core/errors.js';
import { DAWN_FLAGS, dawnUrl } from './dawn.js';

/** What an adapter says of itself, and how to ask for it again. */
export interface Adapter
  extends Pick<GPUAdapterInfo, 'vendor' | 'device' | 'description' | 'isFallbackAdapter'> {
  readonly powerPreference: GPUPowerPreference;
  readonly features: readonly string[];
  readonly maxBufferSize: number;
}

const PROBE_TIMEOUT_MS = 60_000;

/** WebGPU has no list of adapters, only a favourite for each power preference. */
const PROBE = `
const [url, ...flags] = process.argv.slice(1);
globalThis.gpu = (await import(url)).create(flags);
const found = [];
for (const powerPreference of ['high-performance', 'low-power']) {
  const adapter = await gpu.requestAdapter({ powerPreference });
  if (!adapter) break;
  const { vendor, device, description, isFallbackAdapter } = adapter.info;
  const features = [...adapter.features];
  const { maxBufferSize } = adapter.limits;
  found.push({ powerPreference, vendor, device, description, isFallbackAdapter, features, maxBufferSize });
}
console.log('\\n' + JSON.stringify(found));`;

/** The probe takes none of the application's preloads, and runs as plain Node under Electron too. */
const PROBE_ENVIRONMENT = {
  NODE_OPTIONS: '',
  NODE_V8_COVERAGE: '',
  NODE_EXTRA_CA_CERTS: '',
  ELECTRON_RUN_AS_NODE: '1',
};

const firstComplaint = (stderr = ''): string => stderr.match(/^\w*(?:Error|Warning): (.*)/m)?.[1] ?? '';

async function probe(url: string): Promise<Adapter[]> {
  const { stdout, stderr } = await promisify(execFile)(
    process.execPath,
    ['--input-type=module', '--eval', PROBE, url, ...DAWN_FLAGS],
    { env: { ...process.env, ...PROBE_ENVIRONMENT }, timeout: PROBE_TIMEOUT_MS, windowsHide: true },
  ).catch((cause: Error & { stderr?: string; signal?: string; code?: string }) => {
    const reason = firstComplaint(cause.stderr) || `it ended with ${cause.signal ?? cause.code}`;
    const message = `Dawn did not start: ${reason}. Reinstall the webgpu package, or update the GPU's driver.`;
    throw new LanewiseError('INIT_FAILED', message, { cause });
  });
  const found: Adapter[] = JSON.parse(stdout.trim().split('\n').at(-1) as string);
  if (found.length > 0) return found.filter(({ device }, n) => n === 0 || device !== found[0].device);
  const reason = firstComplaint(stderr);
  throw new LanewiseError(
    'NO_DEVICE',
    `Dawn found no GPU${reason && ` (${reason})`}. Install or update the GPU's driver.`,
  );
}

let probed: Promise<Adapter[]> | undefined;

/**
 * The adapters, best first; there is at least one. A child process looks for them once, because Dawn
 * blocks while it starts drivers, prints its warnings, and cannot be unloaded.
 */
export async function usableAdapters(): Promise<Adapter[]> {
  probed ??= probe(dawnUrl());
  return probed;
}
