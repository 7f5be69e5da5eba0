import assert from 'node:assert/strict';
import { createHash, createHmac } from 'node:crypto';
import { chmodSync, existsSync, readFileSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { beforeEach, describe, test } from 'node:test';
import { readCacheFile, writeCacheFile } from '../../../src/backends/native/cache-file.js';
import { scratchFile, scratchFolder } from '../../cli/processes.js';

const DATA = Uint8Array.of(1, 2, 3);
const OTHER = Uint8Array.of(4, 5, 6);

describe('the cache', { skip: process.platform !== 'linux' && 'the key is moved by XDG_STATE_HOME' }, () => {
  let cache: string;
  let keyFile: string;
  beforeEach(() => {
    cache = scratchFolder();
    process.env.LANEWISE_CACHE_DIR = cache;
    process.env.XDG_STATE_HOME = scratchFolder();
    keyFile = join(process.env.XDG_STATE_HOME, 'lanewise', 'cache-key');
  });

  const sealed = (key: Buffer, name: string, data: Uint8Array) =>
    Buffer.concat([createHmac('sha256', key).update(`${name}\0`).update(data).digest(), data]);

  test('writers that start together make one private key, outside the cache folder', async () => {
    const names = ['a', 'b', 'c/d', 'e'];
    await Promise.all(names.map((name) => writeCacheFile(name, DATA)));
    for (const name of names) assert.deepEqual(await readCacheFile(name), DATA);
    assert.equal(statSync(keyFile).mode & 0o777, 0o600);
    assert.deepEqual(readFileSync(join(cache, 'a')), sealed(readFileSync(keyFile), 'a', DATA));
    assert.equal(existsSync(join(cache, 'cache-key')), false);
  });

  test('an entry that was edited, cut short, checksummed again or swapped is not read', async () => {
    await Promise.all([writeCacheFile('a', DATA), writeCacheFile('b', OTHER)]);
    const path = join(cache, 'a');
    const file = readFileSync(path);
    const forgeries = [
      Buffer.concat([file.subarray(0, 32), OTHER]),
      file.subarray(0, 5),
      Buffer.concat([createHash('sha256').update(OTHER).digest(), OTHER]),
      readFileSync(join(cache, 'b')),
    ];
    for (const forgery of forgeries) {
      writeFileSync(path, forgery);
      assert.equal(await readCacheFile('a'), undefined);
    }
  });

  test('a key that came with the cache folder is not trusted', async () => {
    const key = Buffer.alloc(32, 7);
    writeFileSync(join(cache, 'cache-key'), key, { mode: 0o600 });
    writeFileSync(join(cache, 'a'), sealed(key, 'a', DATA));
    assert.equal(await readCacheFile('a'), undefined);
  });

  test('a key that others can read is replaced', async () => {
    await writeCacheFile('a', DATA);
    chmodSync(keyFile, 0o644);
    assert.equal(await readCacheFile('a'), undefined);
    await writeCacheFile('a', OTHER);
    assert.deepEqual(await readCacheFile('a'), OTHER);
  });

  test('a user with nowhere else to write keeps the key in the cache folder', async () => {
    process.env.XDG_STATE_HOME = scratchFile('not-a-folder', '');
    await writeCacheFile('a', DATA);
    assert.deepEqual(await readCacheFile('a'), DATA);
    assert.equal(statSync(join(cache, 'cache-key')).mode & 0o777, 0o600);
  });
});
