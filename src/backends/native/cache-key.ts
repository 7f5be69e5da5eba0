import { randomBytes, randomUUID } from 'node:crypto';
import { link, mkdir, open, rename, rm, writeFile } from 'node:fs/promises';
import { homedir } from 'node:os';
import { dirname, join } from 'node:path';

const KEY_BYTES = 32;
const KEY_FILE = 'cache-key';
const GROUP_AND_OTHERS = 0o077;

function stateFolder(): string {
  const { APPDATA, XDG_STATE_HOME } = process.env;
  if (process.platform === 'darwin') return join(homedir(), 'Library', 'Application Support', 'lanewise');
  const root = process.platform === 'win32' ? APPDATA : XDG_STATE_HOME;
  return join(root || join(homedir(), '.local', 'state'), 'lanewise');
}

/** Rejects unless the file holds a key that only this user could have written or read. Windows has no such modes. */
async function readKey(path: string): Promise<Buffer> {
  const file = await open(path);
  try {
    const { uid, mode, size } = await file.stat();
    const isPrivate = !process.geteuid || (uid === process.geteuid() && (mode & GROUP_AND_OTHERS) === 0);
    if (!isPrivate || size !== KEY_BYTES) throw new Error(`${path} is not a private key.`);
    return await file.readFile();
  } finally {
    await file.close();
  }
}

async function makeKey(path: string): Promise<Buffer> {
  const temporary = `${path}.${randomUUID()}`;
  await mkdir(dirname(path), { recursive: true });
  try {
    await writeFile(temporary, randomBytes(KEY_BYTES), { mode: 0o600, flag: 'wx' });
    // Linking fails if there is a file, so processes that start together agree. Only an unfit key is replaced.
    await link(temporary, path)
      .catch(() => readKey(path))
      .catch(() => rename(temporary, path));
  } finally {
    await rm(temporary, { force: true });
  }
  return readKey(path);
}

const keyAt = (path: string): Promise<Buffer> => readKey(path).catch(() => makeKey(path));

/** The user's secret, made on first use. It lies in the cache folder only if the user has nowhere else to write. */
export async function cacheKey(cacheFolder: string): Promise<Buffer> {
  try {
    return await keyAt(join(stateFolder(), KEY_FILE));
  } catch {
    return keyAt(join(cacheFolder, KEY_FILE));
  }
}
