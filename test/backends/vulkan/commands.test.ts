import { vulkanDriver } from '../../../src/backends/vulkan/index.js';
import { vulkanTests } from '../../support/vulkan.js';
import { commandSuite } from '../native/command-suite.js';
import { extensionSuite } from '../native/extension-suite.js';
import { foreignSuite } from './foreign-suite.js';
import { stepKernel } from './launch.js';

const subject = { test: await vulkanTests(), open: () => vulkanDriver.open(0) };

commandSuite({ ...subject, stepKernel });
extensionSuite({ ...subject, extensions: ['graphs', 'timestamps', 'unified', 'pinned', 'stopFlags'] });
foreignSuite(subject.test);
