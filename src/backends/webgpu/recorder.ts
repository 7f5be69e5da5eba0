import { WORD_BYTES } from '../../compiler/emit/wgsl/accessors.js';
import { BUFFER_ALIGNMENT, type Command, type LoadedKernel, type Region } from '../../core/backend.js';
import { roundUp } from '../../core/sizes.js';
import { STAGING_BYTES } from '../native/batch.js';
import type { NativeKernel } from '../native/kernels.js';
import type { WebGpuBatch } from './batch.js';
import { alignDown } from './describe.js';
import type { Device, Memory } from './device.js';
import type { Encoder } from './encoder.js';
import type { BoundLaunch, Launches } from './launches.js';
import { placeBytesLaunch } from './place-bytes.js';

const bufferOf = ({ allocation }: Region): GPUBuffer => (allocation as Memory).buffer;
const isWholeWords = ({ offset, bytes }: Region): boolean =>
  offset % WORD_BYTES === 0 && bytes % WORD_BYTES === 0;

function part({ allocation, offset, bytes }: Region, start: number, most = Infinity): Region {
  return { allocation, offset: offset + start, bytes: Math.min(most, bytes - start) };
}

/** How a region begins: with whole words, or else with part of one. */
function firstPiece(region: Region): Region {
  const partial = region.offset % WORD_BYTES;
  const words = alignDown(region.bytes, WORD_BYTES);
  return part(region, 0, partial === 0 && words > 0 ? words : WORD_BYTES - partial);
}

/** Turns commands into WebGPU's, which move only whole words and never copy within one buffer. */
export class Recorder {
  private readonly encoder: Encoder;
  private readonly launches: Launches;
  private readonly placeBytes: LoadedKernel;
  /** What WebGPU cannot move directly stops here on its way. */
  private readonly relay: Memory;
  private readonly relayedBytes: number;

  constructor(
    device: Device,
    encoder: Encoder,
    launches: Launches,
    placeBytes: LoadedKernel,
    bindingBytes: number,
  ) {
    this.encoder = encoder;
    this.launches = launches;
    this.placeBytes = placeBytes;
    this.relay = device.createMemory(Math.min(STAGING_BYTES, bindingBytes));
    // Either end of a piece then fits in one binding, wherever it starts.
    this.relayedBytes = this.relay.bytes - BUFFER_ALIGNMENT;
  }

  /** Compiles the one variant of the kernel that transfers launch, as recording cannot wait for it. */
  async prepare(): Promise<void> {
    const byte = { allocation: { bytes: 1 }, offset: 0, bytes: 1 };
    const variant = this.placing(0, byte).kernel as NativeKernel;
    await variant.settled;
    if (variant.failure) throw variant.failure;
  }

  /** Records the next piece of a command, and says how large that was. */
  record(batch: WebGpuBatch, command: Command, done: number): number {
    switch (command.kind) {
      case 'launch':
        this.encoder.dispatch(command as BoundLaunch, batch.timestampWrites);
        return 1;
      case 'read':
        return batch.download(part(command.from, done), command.to.subarray(done));
      case 'write':
        return this.write(batch, command.from.subarray(done), firstPiece(part(command.to, done)));
      case 'zero':
        return this.zero(firstPiece(part(command.to, done)));
      case 'copy':
        return this.copy(part(command.from, done), part(command.to, done));
    }
  }

  private write(batch: WebGpuBatch, from: Uint8Array, to: Region): number {
    if (isWholeWords(to)) {
      const bytes = batch.admitUpload(to.bytes);
      this.encoder.write(bufferOf(to), to.offset, from.subarray(0, bytes));
      return bytes;
    }
    const word = new Uint8Array(WORD_BYTES);
    word.set(from.subarray(0, to.bytes));
    this.encoder.write(this.relay.buffer, 0, word);
    this.encoder.dispatch(this.placing(0, to));
    return to.bytes;
  }

  private zero(to: Region): number {
    if (isWholeWords(to)) {
      this.encoder.commands.clearBuffer(bufferOf(to), to.offset, to.bytes);
    } else {
      this.encoder.commands.clearBuffer(this.relay.buffer, 0, WORD_BYTES);
      this.encoder.dispatch(this.placing(0, to));
    }
    return to.bytes;
  }

  private copy(from: Region, to: Region): number {
    const { commands } = this.encoder;
    const isAligned = isWholeWords(from) && isWholeWords(to);
    if (isAligned && from.allocation !== to.allocation) {
      commands.copyBufferToBuffer(bufferOf(from), from.offset, bufferOf(to), to.offset, to.bytes);
      return to.bytes;
    }
    const piece = part(to, 0, this.relayedBytes);
    const skew = from.offset % WORD_BYTES;
    const size = roundUp(skew + piece.bytes, WORD_BYTES);
    commands.copyBufferToBuffer(bufferOf(from), from.offset - skew, this.relay.buffer, 0, size);
    if (isAligned) commands.copyBufferToBuffer(this.relay.buffer, 0, bufferOf(to), to.offset, size);
    else this.encoder.dispatch(this.placing(skew, piece));
    return piece.bytes;
  }

  /** The launch that fills a region from the relay's bytes at `offset`. */
  private placing(offset: number, to: Region): BoundLaunch {
    const from = { allocation: this.relay, offset, bytes: to.bytes };
    return this.launches.bind(placeBytesLaunch(this.placeBytes, from, to));
  }
}
