import type { Allocation, LaunchCommand } from '../../core/backend.js';
import type { DeviceCommand, NativeGraph } from '../../core/backend-extensions.js';
import { allocationsOf, snapshotOf } from '../native/graphs.js';
import { planInPlace, spanOf } from './launch-plan.js';
import type { Step } from './steps.js';

/** A copy or a fill as the workers do it. */
export function transferStep(command: Exclude<DeviceCommand, LaunchCommand>): Step {
  const to = spanOf(command.to);
  if (command.kind === 'zero') return { kind: 'zero', to, bytes: to.bytes };
  return { kind: 'copy', from: spanOf(command.from), to, bytes: to.bytes };
}

/** Commands whose steps are worked out once. */
export class CpuGraph implements NativeGraph {
  readonly commands: readonly DeviceCommand[];
  readonly allocations: readonly Allocation[];
  /** A launch over several banks borrows room each time it runs, so it stays a command. */
  readonly parts: readonly (Step | LaunchCommand)[] = [];
  readonly failure: unknown;

  constructor(commands: readonly DeviceCommand[]) {
    this.commands = snapshotOf(commands);
    this.allocations = allocationsOf(commands);
    try {
      this.parts = this.commands.flatMap((command): (Step | LaunchCommand)[] => {
        if (command.kind === 'launch') return [planInPlace(command) ?? command];
        return command.to.bytes > 0 ? [transferStep(command)] : [];
      });
    } catch (error) {
      this.failure = error;
    }
  }
}
