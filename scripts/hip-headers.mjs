// conda-forge has HIP's libraries but not their headers, so the tests take those from Debian's package.
import { execFileSync } from 'node:child_process';
import { existsSync, mkdirSync, mkdtempSync, readdirSync, renameSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';

const PACKAGE = 'libamdhip64-dev';
/** The first Debian release with HIP 6. */
const SUITE = 'forky';
const KEYRING = '/usr/share/keyrings/debian-archive-keyring.gpg';

/** Unpacks the headers into `folder`, from the machine's own mirror. It installs nothing, and needs no root. */
export function fetchHipHeaders(folder) {
  if (existsSync(folder) || !existsSync(KEYRING)) return;
  const work = mkdtempSync(join(tmpdir(), 'lanewise-hip-'));
  const run = (program, ...args) =>
    execFileSync(program, args, { cwd: work, encoding: 'utf8', stdio: 'pipe' });
  const unpacked = `${folder}.${process.pid}`;
  try {
    const mirrors = run('apt-get', 'indextargets', '--no-release-info', '--format', '$(REPO_URI)').split(
      '\n',
    );
    const mirror = mirrors.find((uri) => uri.endsWith('/debian/')) ?? mirrors[0];
    writeFileSync(join(work, 'sources.list'), `deb [signed-by=${KEYRING}] ${mirror} ${SUITE} main\n`);
    mkdirSync(join(work, 'lists', 'partial'), { recursive: true });
    const options = Object.entries({
      'Dir::Etc::SourceList': join(work, 'sources.list'),
      'Dir::Etc::SourceParts': '-',
      'Dir::State::Lists': join(work, 'lists'),
      'Dir::Cache': work,
    }).flatMap((option) => ['-o', option.join('=')]);
    run('apt-get', ...options, 'update');
    run('apt-get', ...options, 'download', PACKAGE);
    mkdirSync(unpacked, { recursive: true });
    run(
      'dpkg-deb',
      '--extract',
      readdirSync(work).find((name) => name.endsWith('.deb')),
      unpacked,
    );
    renameSync(unpacked, folder);
  } catch (error) {
    console.error(`No HIP headers: ${error.message}`);
  } finally {
    for (const path of [work, unpacked]) rmSync(path, { recursive: true, force: true });
  }
}
