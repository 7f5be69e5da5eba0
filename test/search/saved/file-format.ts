// Index files as docs/index-files.md specifies them, with none of the library's code.
import assert from 'node:assert/strict';
import { crc32 } from 'node:zlib';

const MAGIC = [0x89, 0x4c, 0x57, 0x49, 0x0d, 0x0a, 0x1a, 0x0a];
const BLOCK = 2 ** 20;
const WIDTHS: Record<string, number> = { u8: 1, i8: 1, f16: 2, i32: 4, f32: 4 };

export interface Parts {
  version: number;
  index: ReturnType<typeof JSON.parse>;
  arrays: Record<string, { dtype: string; bytes: Buffer }>;
}

const checksumsOf = (bytes: Buffer) =>
  Array.from({ length: Math.ceil(bytes.length / BLOCK) }, (_, n) =>
    crc32(bytes.subarray(n * BLOCK, (n + 1) * BLOCK)),
  );

export function unpack(file: Buffer): Parts {
  assert.deepEqual([...file.subarray(0, 8)], MAGIC);
  assert.equal(file.readUInt32LE(28), crc32(file.subarray(0, 28)));
  const text = file.subarray(Number(file.readBigUInt64LE(16)));
  assert.deepEqual([file.readUInt32LE(12), file.readUInt32LE(24)], [text.length, crc32(text)]);
  const directory = JSON.parse(text.toString());
  const arrays: Parts['arrays'] = {};
  let end = 32;
  for (const { name, dtype, length, checksums } of directory.arrays) {
    const bytes = Buffer.from(file.subarray(end, end + length * WIDTHS[dtype]));
    assert.deepEqual(checksums, checksumsOf(bytes));
    arrays[name] = { dtype, bytes };
    end += bytes.length;
  }
  assert.equal(end + text.length, file.length);
  return { version: file.readUInt32LE(8), index: directory.index, arrays };
}

export function pack({ version, index, arrays }: Parts): Buffer {
  const body = Buffer.concat(Object.values(arrays).map(({ bytes }) => bytes));
  const entries = Object.entries(arrays).map(([name, { dtype, bytes }]) => ({
    name,
    dtype,
    length: bytes.length / WIDTHS[dtype],
    checksums: checksumsOf(bytes),
  }));
  const text = Buffer.from(JSON.stringify({ index, arrays: entries }));
  const header = Buffer.alloc(32);
  header.set(MAGIC);
  header.writeUInt32LE(version, 8);
  header.writeUInt32LE(text.length, 12);
  header.writeBigUInt64LE(BigInt(32 + body.length), 16);
  header.writeUInt32LE(crc32(text), 24);
  header.writeUInt32LE(crc32(header.subarray(0, 28)), 28);
  return Buffer.concat([header, body, text]);
}
