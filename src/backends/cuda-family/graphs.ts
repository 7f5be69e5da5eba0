import type { DeviceCommand } from '../../core/backend-extensions.js';
import type { GraphEngine } from '../native/graphs.js';
import { extentOf } from '../native/queue.js';
import type { Handle } from './c-types.js';
import { CU_STREAM_CAPTURE_MODE_RELAXED, CUDA_SUCCESS } from './constants.js';
import type { Context } from './context.js';
import { newSlot } from './host-arrays.js';
import type { Memories } from './memory.js';
import { pinningFor } from './pinned-copies.js';
import type { Recorder } from './recorder.js';

const RECORD = 'record a graph';

/** A CUgraphExec, or null for a graph with nothing to do. */
export type Executable = Handle | null;

/** Makes the driver's graphs by capturing the very calls that would have run the commands. */
export class Graphs implements GraphEngine<Executable> {
  private readonly context: Context;
  private readonly recorder: Recorder;
  private readonly memories: Memories;
  /** Nothing runs on it. Each capture begins and ends within one turn of the event loop. */
  private readonly stream: Handle;

  constructor(context: Context, recorder: Recorder, memories: Memories, stream: Handle) {
    this.context = context;
    this.recorder = recorder;
    this.memories = memories;
    this.stream = stream;
  }

  build(commands: readonly DeviceCommand[]): Executable | Promise<Executable> {
    const nodes = commands.filter((command) => extentOf(command) > 0);
    if (nodes.length === 0) return null;
    const built = Promise.all(nodes.map(pinningFor)).then(() => this.instantiate(this.capture(nodes)));
    this.memories.keepDuring(built);
    return built;
  }

  async destroy(executable: Executable): Promise<void> {
    if (executable !== null)
      await this.context.inBackground((thread) => thread.cuGraphExecDestroy(executable));
  }

  private capture(commands: readonly DeviceCommand[]): Handle {
    const { check } = this.context.results;
    const graph = newSlot();
    this.context.run((cu) => {
      // A stricter mode would make other threads' allocations fail meanwhile.
      check(cu.cuStreamBeginCapture(this.stream, CU_STREAM_CAPTURE_MODE_RELAXED), RECORD, 'UNSUPPORTED');
      try {
        for (const command of commands) this.recorder.issue(command, this.stream);
      } catch (error) {
        if (cu.cuStreamEndCapture(this.stream, graph) === CUDA_SUCCESS) cu.cuGraphDestroy(graph[0]);
        throw error;
      }
      check(cu.cuStreamEndCapture(this.stream, graph), RECORD, 'UNSUPPORTED');
    });
    return graph[0];
  }

  private instantiate(graph: Handle): Promise<Handle> {
    const { context } = this;
    return context.inBackground((thread) =>
      context.results
        .created(RECORD, 'UNSUPPORTED', (slot) => thread.cuGraphInstantiate(slot, graph, null, null, 0))
        .finally(() => thread.cuGraphDestroy(graph)),
    );
  }
}
