/** The unused parts of an address range, handed out first fit. */
export class FreeRanges {
  /** In order of address, none touching the next. */
  readonly gaps: { start: number; end: number }[];

  constructor(start: number, end: number) {
    this.gaps = [{ start, end }];
  }

  get largest(): number {
    return this.gaps.reduce((most, { start, end }) => Math.max(most, end - start), 0);
  }

  /** The start of `size` free units that end by `limit`, if there are any. */
  take(size: number, limit = Infinity): number | undefined {
    const n = this.gaps.findIndex(({ start, end }) => start + size <= Math.min(end, limit));
    if (n < 0) return undefined;
    const gap = this.gaps[n];
    gap.start += size;
    if (gap.start === gap.end) this.gaps.splice(n, 1);
    return gap.start - size;
  }

  release(start: number, size: number): void {
    const { gaps } = this;
    const freed = { start, end: start + size };
    let n = gaps.findIndex((gap) => gap.start > start);
    if (n < 0) n = gaps.length;
    if (gaps[n]?.start === freed.end) freed.end = gaps.splice(n, 1)[0].end;
    if (n > 0 && gaps[n - 1].end === start) gaps[n - 1].end = freed.end;
    else gaps.splice(n, 0, freed);
  }
}
