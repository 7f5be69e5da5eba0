import type { DeviceInfo } from '../core/backend.js';
import type { KernelTiming } from './profiler.js';

export interface ChromeTrace {
  readonly traceEvents: readonly Readonly<Record<string, unknown>>[];
  readonly displayTimeUnit: 'ms';
}

interface Track {
  readonly title: string;
  readonly tid: number;
  endNs: number;
}

/** A track for each stream. Viewers drop spans that overlap in part, so such a span goes on a further track. */
export function chromeTrace({ name, backend }: DeviceInfo, timings: readonly KernelTiming[]): ChromeTrace {
  const { pid } = process;
  const tracks: Track[] = [];
  const spans = timings
    .toSorted((a, b) => a.startMs - b.startMs)
    .map((timing) => {
      const title = timing.source === 'manual' ? 'manual records' : `stream ${timing.stream}`;
      const startNs = Math.max(0, Math.round(timing.startMs * 1e6));
      const endNs = Math.round((timing.startMs + timing.durationMs) * 1e6);
      let track = tracks.find((known) => known.title === title && known.endNs <= startNs);
      if (!track) {
        track = { title, tid: pid + tracks.length + 1, endNs };
        tracks.push(track);
      }
      track.endNs = endNs;
      const [ts, dur] = [startNs / 1000, (endNs - startNs) / 1000];
      return { name: timing.name, cat: timing.source, ph: 'X', pid, tid: track.tid, ts, dur };
    });
  const traceEvents = [
    { name: 'process_name', ph: 'M', pid, args: { name: `${name} (${backend})` } },
    ...tracks.map(({ title, tid }) => ({ name: 'thread_name', ph: 'M', pid, tid, args: { name: title } })),
    ...spans,
  ];
  return { traceEvents, displayTimeUnit: 'ms' };
}
