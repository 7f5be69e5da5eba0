import { parseArgs } from 'node:util';

/**
 * Reads `[part ...] [options]`, where no part means all but `optIn`. It answers --help, and ends the process on a
 * mistake, as do the checks `among` and `count` that it gives.
 */
export function readCommandLine(usage, partNames, options, optIn = []) {
  const refuse = (problem) => {
    console.error(`${problem}\n\n${usage}`);
    process.exit(1);
  };
  const among = (known) => (name) =>
    known.includes(name) ? name : refuse(`"${name}" is not one of ${known.join(', ')}.`);
  const count = (text) => (/^[1-9]\d*$/.test(text) ? Number(text) : refuse(`"${text}" is not a count.`));
  let parsed;
  try {
    parsed = parseArgs({
      options: { ...options, help: { type: 'boolean', short: 'h' } },
      allowPositionals: true,
    });
  } catch (error) {
    refuse(error.message);
  }
  const { values, positionals } = parsed;
  if (values.help) {
    console.log(usage);
    process.exit(0);
  }
  const parts =
    positionals.length > 0
      ? [...new Set(positionals.map(among(partNames)))]
      : partNames.filter((name) => !optIn.includes(name));
  return { values, parts, among, count };
}
