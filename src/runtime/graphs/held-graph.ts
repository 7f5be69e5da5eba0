import type { DeviceCommand, GraphSupport, ReplayCommand } from '../../core/backend-extensions.js';
import { Uses } from '../streams/uses.js';

/** A driver's graph, which outlives the jobs that replay it. */
export class HeldGraph {
  readonly replay: ReplayCommand;
  readonly uses = new Uses();
  private readonly support: GraphSupport;

  constructor(support: GraphSupport, commands: readonly DeviceCommand[]) {
    this.support = support;
    this.replay = { kind: 'replay', graph: support.record(commands) };
  }

  free(): void {
    this.uses.whenOver(() => this.support.free(this.replay.graph));
  }
}
