import { spawnSync } from 'node:child_process';

/** Has a compiler hold constant expressions against a header. Gives its complaints, or '' if all are true. */
export function refuted(command: readonly string[], prelude: string, claims: readonly string[]): string {
  const input =
    prelude + claims.map((claim) => `static_assert(${claim}, ${JSON.stringify(claim)});`).join('\n');
  const { status, stderr } = spawnSync(command[0], [...command.slice(1), '-fsyntax-only', '-'], {
    input,
    encoding: 'utf8',
  });
  return status === 0 ? '' : stderr;
}
