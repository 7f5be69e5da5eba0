import type { CompiledKernel } from '../../core/backend.js';
import { LanewiseError } from '../../core/errors.js';
import { roundUp } from '../../core/sizes.js';
import type { Signature } from '../cuda-family/foreign.js';

const BUNDLE_MAGIC = '__CLANG_OFFLOAD_BUNDLE__';
const ELF_MAGIC = '\x7fELF';
const EM_AMDGPU = 224;
const PT_NOTE = 4;
const NT_AMDGPU_METADATA = 32;
/** The places of members in ELF64's file header and program headers. */
const ELF = {
  machine: 18,
  phoff: 32,
  shoff: 40,
  phentsize: 54,
  phnum: 56,
  shentsize: 58,
  shnum: 60,
} as const;
const SEGMENT = { type: 0, offset: 8, filesz: 32 } as const;
const NOTE_HEADER_BYTES = 12;

/** The part of a code object's metadata that we read, as LLVM's AMDGPU guide defines it from version 4 on. */
interface Metadata {
  readonly 'amdhsa.target': string;
  readonly 'amdhsa.kernels': readonly {
    readonly '.name': string;
    readonly '.args'?: readonly { readonly '.size': number; readonly '.value_kind': string }[];
    readonly '.reqd_workgroup_size'?: readonly number[];
  }[];
}

const startsWith = (file: Buffer, magic: string): boolean =>
  file.toString('latin1', 0, magic.length) === magic;
const size64 = (file: Buffer, at: number): number => Number(file.readBigUInt64LE(at));

/** The runtime is given no length, and would read past the end of a file that is cut short. */
function part(file: Buffer, offset: number, bytes: number): Buffer {
  if (offset + bytes > file.length) throw new RangeError('it is cut short');
  return file.subarray(offset, offset + bytes);
}

/** `hipcc --genco` bundles an object for each architecture with an empty one for the host. */
function objectsIn(file: Buffer): Buffer[] {
  if (!startsWith(file, BUNDLE_MAGIC)) return [file];
  const objects: Buffer[] = [];
  let at = BUNDLE_MAGIC.length + 8;
  for (let left = size64(file, BUNDLE_MAGIC.length); left > 0; left--) {
    const [offset, bytes, idBytes] = [size64(file, at), size64(file, at + 8), size64(file, at + 16)];
    const id = part(file, at + 24, idBytes).toString();
    if (!id.startsWith('host')) objects.push(part(file, offset, bytes));
    at += 24 + idBytes;
  }
  return objects;
}

function metadataNote(elf: Buffer): Buffer {
  if (!startsWith(elf, ELF_MAGIC) || elf.readUInt16LE(ELF.machine) !== EM_AMDGPU)
    throw new RangeError('it is not an ELF file for an AMD GPU, or an uncompressed bundle of them');
  part(elf, size64(elf, ELF.shoff), elf.readUInt16LE(ELF.shentsize) * elf.readUInt16LE(ELF.shnum));
  let found: Buffer | undefined;
  for (let n = 0; n < elf.readUInt16LE(ELF.phnum); n++) {
    const header = size64(elf, ELF.phoff) + n * elf.readUInt16LE(ELF.phentsize);
    const segment = part(elf, size64(elf, header + SEGMENT.offset), size64(elf, header + SEGMENT.filesz));
    if (elf.readUInt32LE(header + SEGMENT.type) !== PT_NOTE) continue;
    for (let at = 0; at < segment.length; ) {
      const [nameBytes, bytes, type] = [0, 4, 8].map((offset) => segment.readUInt32LE(at + offset));
      const start = at + NOTE_HEADER_BYTES + roundUp(nameBytes, 4);
      if (type === NT_AMDGPU_METADATA) found = part(segment, start, bytes);
      at = start + roundUp(bytes, 4);
    }
  }
  if (!found) throw new RangeError('it has no metadata');
  return found;
}

/** `amdgcn-amd-amdhsa--gfx90a:xnack-` is for gfx90a. */
const architectureOf = (metadata: Metadata): string => metadata['amdhsa.target'].split('--')[1].split(':')[0];

/** The kernels for one architecture in a user's code object. HIP's runtime does not describe their parameters. */
export async function codeObjectSignatures(
  { name, code }: Pick<CompiledKernel, 'name' | 'code'>,
  architecture: string,
): Promise<Map<string, Signature>> {
  const { decode } = await import('@msgpack/msgpack');
  let present: string[];
  try {
    const objects = objectsIn(Buffer.from(code.buffer, code.byteOffset, code.length));
    const described = objects.map((elf) => decode(metadataNote(elf)) as Metadata);
    present = described.map(architectureOf);
    // The runtime knows which cards a generic object, such as one for gfx11-generic, suits.
    const chosen =
      described[present.indexOf(architecture)] ??
      described[present.findIndex((name) => name.endsWith('-generic'))];
    if (chosen) return signaturesOf(chosen);
  } catch (cause) {
    const message = `The code of kernel ${name} is not a HIP code object: ${(cause as Error).message}. Make one with \`hipcc --genco --offload-arch=${architecture}\`.`;
    throw new LanewiseError('COMPILE_ERROR', message, { cause });
  }
  const message = `The code of kernel ${name} is for ${present.join(', ') || 'no GPU'}. Compile it with --offload-arch=${architecture}.`;
  throw new LanewiseError('UNSUPPORTED', message);
}

function signaturesOf(metadata: Metadata): Map<string, Signature> {
  const entries = metadata['amdhsa.kernels'].map((kernel): [string, Signature] => {
    // The runtime fills in the hidden ones.
    const parameters = (kernel['.args'] ?? []).filter((arg) => !arg['.value_kind'].startsWith('hidden_'));
    const parameterBytes = parameters.map((arg) => arg['.size']);
    return [kernel['.name'], { parameterBytes, requiredBlock: kernel['.reqd_workgroup_size'] }];
  });
  return new Map(entries);
}
