import { channel } from 'node:diagnostics_channel';

/** Every message has the `device`'s info. docs/profiling.md lists the other fields. */
export const CHANNELS = {
  job: channel('lanewise:job'),
  kernel: channel('lanewise:kernel'),
  compile: channel('lanewise:compile'),
  memory: channel('lanewise:memory'),
  fallback: channel('lanewise:fallback'),
  close: channel('lanewise:close'),
};
