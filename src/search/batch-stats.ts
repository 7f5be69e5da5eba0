const RECENT_LATENCIES = 4096;

/** Of the searches for one query that have been answered. */
export interface BatchStats {
  readonly queries: number;
  /** Those that shared their launch with another. */
  readonly coalesced: number;
  readonly launches: number;
  /** Queries in a launch. */
  readonly meanBatch: number;
  /** From call to answer, among the last 4,096. */
  readonly p99LatencyMs: number;
}

export class BatchCounter {
  private queries = 0;
  private coalesced = 0;
  private launches = 0;
  private latencies: Float32Array | undefined;

  /** Counts a launch that answers calls made at these times. */
  count(callers: readonly { readonly calledAt: number }[]): void {
    const now = performance.now();
    this.latencies ??= new Float32Array(RECENT_LATENCIES);
    for (const { calledAt } of callers) this.latencies[this.queries++ % RECENT_LATENCIES] = now - calledAt;
    if (callers.length > 1) this.coalesced += callers.length;
    this.launches++;
  }

  stats(): BatchStats {
    const { queries, coalesced, launches } = this;
    const sorted = this.latencies?.slice(0, queries).sort();
    return {
      queries,
      coalesced,
      launches,
      meanBatch: launches && queries / launches,
      p99LatencyMs: sorted?.[Math.ceil(0.99 * sorted.length) - 1] ?? 0,
    };
  }
}
