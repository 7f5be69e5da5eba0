import { WEBGPU_BASELINE } from '../../../src/backends/webgpu/capabilities.js';
import { compileProgram } from '../../../src/compiler/compile-program.js';
import type { CompiledKernel } from '../../../src/core/backend.js';
import { stepProgram } from '../native/step.js';

export const stepKernel = (): CompiledKernel =>
  compileProgram(stepProgram(), { format: 'wgsl', capabilities: WEBGPU_BASELINE });
