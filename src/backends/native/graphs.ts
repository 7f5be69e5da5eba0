import type { Allocation, Region } from '../../core/backend.js';
import type { DeviceCommand, NativeGraph } from '../../core/backend-extensions.js';
import type { NativeKernel, Preparing } from './kernels.js';

/** How a backend makes the driver's own graphs. */
export interface GraphEngine<Program> {
  /** The commands have been checked, their kernels have compiled, and their memory is held when this is called. */
  build(commands: readonly DeviceCommand[]): Program | Promise<Program>;
  /** No replay of it is in flight. */
  destroy(program: Program): void | Promise<void>;
}

function regionsOf(command: DeviceCommand): readonly Region[] {
  if (command.kind === 'launch') return command.buffers;
  return command.kind === 'copy' ? [command.from, command.to] : [command.to];
}

/** All that the commands name, each once. */
export function allocationsOf(commands: readonly DeviceCommand[]): Allocation[] {
  return [...new Set(commands.flatMap(regionsOf).map(({ allocation }) => allocation))];
}

/** The commands with their scalars as they are now. */
export function snapshotOf(commands: readonly DeviceCommand[]): DeviceCommand[] {
  return commands.map((command) =>
    command.kind === 'launch' ? { ...command, params: new Uint8Array(command.params) } : command,
  );
}

/** A graph that the driver records as soon as its kernels have compiled. */
export class RecordedGraph<Program = unknown> implements NativeGraph, Preparing<Program> {
  readonly commands: readonly DeviceCommand[];
  readonly allocations: readonly Allocation[];
  program: Program | undefined;
  failure: unknown;
  readonly settled: Promise<void>;
  private readonly engine: GraphEngine<Program>;

  /** `checkCommands` is called at once, and `checkMemory` just before the driver sees the graph. */
  constructor(
    commands: readonly DeviceCommand[],
    engine: GraphEngine<Program>,
    checkCommands: () => void,
    checkMemory: (allocation: Allocation) => void,
  ) {
    this.commands = snapshotOf(commands);
    this.allocations = allocationsOf(commands);
    this.engine = engine;
    this.settled = this.build(checkCommands, checkMemory).catch((error: unknown) => {
      this.failure = error;
    });
  }

  async destroy(): Promise<void> {
    await this.settled;
    if (this.program !== undefined) await this.engine.destroy(this.program);
  }

  private async build(
    checkCommands: () => void,
    checkMemory: (allocation: Allocation) => void,
  ): Promise<void> {
    checkCommands();
    for (const command of this.commands) {
      const kernel = command.kind === 'launch' ? (command.kernel as NativeKernel) : undefined;
      if (!kernel || kernel.program !== undefined) continue;
      await kernel.settled;
      if (kernel.failure) throw kernel.failure;
    }
    this.allocations.forEach(checkMemory);
    this.program = await this.engine.build(this.commands);
  }
}
