import { LanewiseError } from '../../../core/errors.js';

export const notLowered = (what: string): LanewiseError =>
  new LanewiseError('COMPILE_ERROR', `WGSL has no form for ${what}, which lowering has to remove first.`);
