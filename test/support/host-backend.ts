import type { Backend, Command, LaunchCommand, Region } from '../../src/core/backend.js';
import type { Target } from '../../src/core/capabilities.js';
import { GIB } from '../../src/core/sizes.js';

const JUNK = 0xcd;

export const bytesIn = ({ allocation, offset, bytes }: Region) =>
  (allocation as unknown as { data: Uint8Array }).data.subarray(offset, offset + bytes);

/** A backend whose memory is plain arrays, and which does each command at once. */
export function hostBackend(name: string, target: Target, launch: (command: LaunchCommand) => void): Backend {
  function run(command: Command) {
    if (command.kind === 'zero') bytesIn(command.to).fill(0);
    else if (command.kind === 'copy') bytesIn(command.to).set(bytesIn(command.from));
    else if (command.kind === 'write') bytesIn(command.to).set(command.from);
    else if (command.kind === 'read') command.to.set(bytesIn(command.from));
    else launch(command);
  }
  return {
    info: {
      name,
      backend: 'cpu',
      index: 0,
      vendor: 'Lanewise',
      memoryBytes: GIB / 4,
      freeMemoryBytes: GIB / 4,
      unifiedMemory: true,
      software: true,
      f16: false,
      f64: true,
      computeCapability: 'IR',
      driver: name,
    },
    target,
    // An explicit buffer lies outside JavaScript's heap, where native code can keep its address.
    allocate: (bytes) => ({ bytes, data: new Uint8Array(new ArrayBuffer(bytes)).fill(JUNK) }),
    free() {},
    load: (compiled) => ({ compiled }),
    submit: async (commands) => (commands as Command[]).forEach(run),
    async close() {},
  };
}
