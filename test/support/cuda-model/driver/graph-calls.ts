import * as cuda from '../../../../src/backends/cuda/api/constants.js';
import type { Context } from './context.js';
import { type Calls, give } from './machine.js';
import { type Operation, runOf } from './operations.js';
import { demand } from './refusal.js';
import { uncaptured } from './stream-calls.js';
import { Stream, type Work } from './streams.js';

class Graph {
  constructor(readonly operations: readonly Operation[]) {}
}

class ExecutableGraph {
  lastLaunch: Work | undefined;
  constructor(readonly operations: readonly Operation[]) {}
}

/** A real driver would use whatever lies at the addresses now. */
function demandIntact(context: Context, operations: readonly Operation[]): void {
  for (const { name, segments, entry } of operations) {
    demand(
      segments.every((segment) => context.holds(segment)),
      `${name} in the graph names freed memory`,
    );
    demand(!entry || context.objects.has(entry), `the module of ${name} in the graph was unloaded`);
  }
}

export const GRAPH_CALLS = {
  cuStreamBeginCapture({ context }, stream, mode) {
    demand(mode === cuda.CU_STREAM_CAPTURE_MODE_RELAXED, 'the model has only the relaxed mode');
    context.captures.set(uncaptured(context, stream), []);
  },
  cuStreamEndCapture({ context }, handle, graph) {
    const stream = context.get(Stream, handle);
    const operations = context.captures.get(stream);
    demand(operations, 'the stream is not being captured');
    context.captures.delete(stream);
    give(graph, context.add(new Graph(operations)));
  },
  cuGraphInstantiate({ context }, executable, graph, _node, log, logBytes) {
    const { operations } = context.get(Graph, graph);
    demand(logBytes <= (log?.length ?? 0), 'the log has less room than stated');
    demandIntact(context, operations);
    give(executable, context.add(new ExecutableGraph(operations)));
  },
  /** Launches of one executable follow each other, on whichever streams. */
  cuGraphLaunch({ context }, handle, stream) {
    const graph = context.get(ExecutableGraph, handle);
    demandIntact(context, graph.operations);
    graph.lastLaunch = context.scheduler.enqueue(
      uncaptured(context, stream),
      runOf(context, graph.operations),
      graph.lastLaunch,
    );
  },
  cuGraphExecDestroy: ({ context }, executable) => void context.remove(ExecutableGraph, executable),
  cuGraphDestroy: ({ context }, graph) => void context.remove(Graph, graph),
} satisfies Partial<Calls>;
