import type { Allocation } from '../../core/backend.js';
import { LanewiseError } from '../../core/errors.js';
import { FreeRanges } from '../../core/free-ranges.js';
import { formatCount } from '../../core/sizes.js';
import { type Bank, FLAGS_END, FLAGS_START } from './bank.js';

/** A launch's buffers start at multiples of this. */
const SPACING = 16;

/** A stop flag's memory: the word at one address in every bank, so that it never has to visit. */
export class FlagWord implements Allocation {
  readonly bytes = Int32Array.BYTES_PER_ELEMENT;
  readonly address: number;
  /** Those in which kernels have been given it. */
  private readonly banks: Bank[] = [];
  private value = 0;

  constructor(address: number) {
    this.address = address;
  }

  addressIn(bank: Bank): number {
    if (!this.banks.includes(bank)) {
      this.banks.push(bank);
      this.storeIn(bank);
    }
    return this.address;
  }

  raise(): void {
    this.value = 1;
    for (const bank of this.banks) this.storeIn(bank);
  }

  private storeIn({ lowWords }: Bank): void {
    Atomics.store(lowWords, this.address / this.bytes, this.value);
  }
}

/** The flags of all the devices that share the banks. */
export class Flags {
  private readonly free = new FreeRanges(FLAGS_START, FLAGS_END);

  take(): FlagWord {
    const address = this.free.take(SPACING);
    if (address !== undefined) return new FlagWord(address);
    const message = `The CPU runs at most ${formatCount((FLAGS_END - FLAGS_START) / SPACING)} cancellable jobs at once. Wait for some to finish.`;
    throw new LanewiseError('OUT_OF_MEMORY', message);
  }

  release({ address }: FlagWord): void {
    this.free.release(address, SPACING);
  }
}
