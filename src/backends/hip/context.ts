import type { CompiledKernel } from '../../core/backend.js';
import { Context } from '../cuda-family/context.js';
import type { Signature } from '../cuda-family/foreign.js';
import type { Gpu } from '../cuda-family/gpu.js';
import type { HipCalls, HipRuntime, Hiprtc, HipThread } from './api/functions.js';
import { results } from './api/results.js';
import { codeObjectSignatures } from './code-object.js';
import { compileHip, optionsFor, versionOf } from './hiprtc.js';

const MAKE_CURRENT = 'make its device current';

/** A device of HIP's. It has nothing to retain: the runtime keeps every device open until the process ends. */
export class HipContext extends Context {
  readonly api: HipRuntime;
  readonly gpu: Gpu;
  readonly results = results;
  readonly compiler: string;
  private readonly hiprtc: Hiprtc;
  /** The architecture with the features that the card runs with, as in `gfx90a:sramecc+:xnack-`. */
  private readonly targetId: string;
  private readonly current = new Int32Array(1);

  constructor(runtime: HipRuntime, hiprtc: Hiprtc, gpu: Gpu, targetId: string) {
    super();
    this.api = runtime;
    this.hiprtc = hiprtc;
    this.gpu = gpu;
    this.targetId = targetId;
    this.compiler = `hiprtc ${versionOf(hiprtc)} ${optionsFor(targetId).join(' ')}`;
  }

  run<T>(work: (cu: HipCalls) => T): T {
    const { cu } = this.api;
    results.check(cu.hipGetDevice(this.current), MAKE_CURRENT);
    const previous = this.current[0];
    if (previous === this.gpu.device) return work(cu);
    results.check(cu.hipSetDevice(this.gpu.device), MAKE_CURRENT);
    try {
      return work(cu);
    } finally {
      cu.hipSetDevice(previous);
    }
  }

  inBackground<T>(work: (thread: HipThread) => Promise<T>): Promise<T> {
    return this.api.onThread(async (thread) => {
      results.check(await thread.hipSetDevice(this.gpu.device), MAKE_CURRENT);
      return work(thread);
    });
  }

  isBinary({ foreign }: CompiledKernel): boolean {
    return foreign !== undefined;
  }

  compile(compiled: CompiledKernel): Promise<Uint8Array> {
    return compileHip(this.hiprtc, compiled, this.targetId);
  }

  signaturesIn(compiled: CompiledKernel): Promise<Map<string, Signature>> {
    return codeObjectSignatures(compiled, this.gpu.info.computeCapability);
  }
}
