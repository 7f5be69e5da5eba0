import assert from 'node:assert/strict';
import koffi from 'koffi';
import { findHipLibrary } from './hip-toolkit.js';

/** Reads one of the kernel's figures from the MessagePack note of an AMD code object, such as `.vgpr_count`. */
export function figureOf(object: Buffer, key: string): number {
  const packed = Buffer.from([0xa0 + key.length, ...Buffer.from(key)]);
  const start = object.indexOf(packed);
  assert.ok(start >= 0, `the code object has no ${key}`);
  const tag = object[start + packed.length];
  // A small number is its own tag. 0xcc, 0xcd and 0xce come before 1, 2 and 4 bytes.
  return tag < 0x80 ? tag : object.readUIntBE(start + packed.length + 1, 2 ** (tag - 0xcc));
}

/** The one section of a 64-bit ELF file that is executable. */
function textOf(object: Buffer): Buffer {
  const SHF_EXECINSTR = 4;
  const field = (offset: number) => Number(object.readBigUInt64LE(offset));
  let header = field(0x28);
  while (!(field(header + 0x08) & SHF_EXECINSTR)) header += object.readUInt16LE(0x3a);
  return object.subarray(field(header + 0x18)).subarray(0, field(header + 0x20));
}

/** The machine code, an instruction a line, by the disassembler in AMD's code object manager. */
export function disassemble(object: Buffer, architecture: string): string {
  const comgr = koffi.load(findHipLibrary('libamd_comgr.so').path);
  const text = textOf(object);
  const lines: string[] = [];
  const callback = (body: (...args: never[]) => unknown, result: string, parameters: string[]) =>
    koffi.register(body, koffi.pointer(koffi.proto(result, parameters)));
  const callbacks = [
    callback(
      (from: number, to: bigint, size: number) => {
        const bytes = text.subarray(from, from + size);
        koffi.encode(to, 'uint8_t', bytes, bytes.length);
        return bytes.length;
      },
      'uint64_t',
      ['uint64_t', 'void *', 'uint64_t', 'void *'],
    ),
    callback((line: string) => void lines.push(line.trim()), 'void', ['const char *', 'void *']),
    callback(() => {}, 'void', ['uint64_t', 'void *']),
  ];
  const create = comgr.func(
    'int amd_comgr_create_disassembly_info(const char *, void *, void *, void *, _Out_ uint64_t *)',
  );
  const decode = comgr.func(
    'int amd_comgr_disassemble_instruction(uint64_t, uint64_t, void *, _Out_ uint64_t *)',
  );
  const [info, size] = [[0], [0]];
  assert.equal(create(`amdgcn-amd-amdhsa--${architecture}`, ...callbacks, info), 0);
  for (let at = 0; at < text.length; at += size[0]) assert.equal(decode(info[0], at, null, size), 0);
  comgr.func('int amd_comgr_destroy_disassembly_info(uint64_t)')(info[0]);
  for (const registered of callbacks) koffi.unregister(registered);
  return lines.join('\n');
}
