const NS_PER_MS = 1e6;

/** Turns a queue's timestamps into milliseconds since its first. The counter may be as narrow as 36 bits, and wrap. */
export class Clock {
  private readonly bits: number;
  private readonly tickMs: number;
  private readonly wrapMs: number;
  private last: { ticks: bigint; ms: number; hostMs: number } | undefined;

  constructor(validBits: number, periodNs: number) {
    this.bits = validBits;
    this.tickMs = periodNs / NS_PER_MS;
    this.wrapMs = 2 ** validBits * this.tickMs;
  }

  /** `hostMs` is roughly when the timestamp was taken, which tells how often the counter wrapped in a long pause. */
  read(ticks: bigint, hostMs: number): number {
    const last = this.last ?? { ticks, ms: 0, hostMs };
    const { wrapMs } = this;
    const nearest = Number(BigInt.asIntN(this.bits, ticks - last.ticks)) * this.tickMs;
    const ms = last.ms + nearest + wrapMs * Math.round((hostMs - last.hostMs - nearest) / wrapMs);
    this.last = { ticks, ms, hostMs };
    return ms;
  }
}
