import { scratchFolder } from '../../cli/processes.js';
import { cacheSuite } from './cache-suite.js';
import { foreignSuite } from './foreign-suite.js';
import { gateSuite } from './gate-suite.js';
import { prepareSuite } from './prepare-suite.js';
import { spirvSuite } from './spirv-suite.js';

// One process serves them all, since starting one costs more than its tests.
process.env.XDG_STATE_HOME = scratchFolder();
process.env.LANEWISE_CACHE_DIR = scratchFolder();
gateSuite();
prepareSuite();
foreignSuite();
spirvSuite();
cacheSuite();
