import { createHmac, randomUUID, timingSafeEqual } from 'node:crypto';
import { mkdir, readFile, rename, rm, writeFile } from 'node:fs/promises';
import { homedir } from 'node:os';
import { dirname, join } from 'node:path';
import { cacheKey } from './cache-key.js';

const SEAL_BYTES = 32;

function cacheFolder(): string {
  const { LANEWISE_CACHE_DIR, LOCALAPPDATA, XDG_CACHE_HOME } = process.env;
  if (LANEWISE_CACHE_DIR) return LANEWISE_CACHE_DIR;
  if (process.platform === 'darwin') return join(homedir(), 'Library', 'Caches', 'lanewise');
  const root = process.platform === 'win32' ? LOCALAPPDATA : XDG_CACHE_HOME;
  return join(root || join(homedir(), '.cache'), 'lanewise');
}

/** It covers the name, so that one entry cannot stand in for another. No name holds a NUL. */
async function seal(folder: string, name: string, data: Uint8Array): Promise<Buffer> {
  return createHmac('sha256', await cacheKey(folder))
    .update(`${name}\0`)
    .update(data)
    .digest();
}

/** What this user saved under this name, unless it is missing, damaged or forged. Drivers run it unchecked. */
export async function readCacheFile(name: string): Promise<Uint8Array | undefined> {
  try {
    const folder = cacheFolder();
    const file = await readFile(join(folder, name));
    const data = file.subarray(SEAL_BYTES);
    const isAuthentic = timingSafeEqual(await seal(folder, name, data), file.subarray(0, SEAL_BYTES));
    return isAuthentic ? new Uint8Array(data) : undefined;
  } catch {
    return undefined;
  }
}

/** Replaces the file whole or not at all. A cache only saves time, so failing to write it is no error. */
export async function writeCacheFile(name: string, data: Uint8Array): Promise<void> {
  let temporary: string | undefined;
  try {
    const folder = cacheFolder();
    const path = join(folder, name);
    await mkdir(dirname(path), { recursive: true });
    temporary = `${path}.${randomUUID()}`;
    await writeFile(temporary, [await seal(folder, name, data), data]);
    await rename(temporary, path);
  } catch {
    if (temporary) await rm(temporary).catch(() => undefined);
  }
}
