import { createHash } from 'node:crypto';
import {
  ADDRESS_BYTES,
  type ArgumentLayout,
  argumentLayout,
  ENTRY_NAME,
  MAX_ARGUMENT_BYTES,
} from '../../compiler/emit/ptx/abi.js';
import type { CompiledKernel } from '../../core/backend.js';
import { LanewiseError } from '../../core/errors.js';
import { formatBytes, roundUp } from '../../core/sizes.js';
import { readCacheFile, writeCacheFile } from '../native/cache-file.js';
import { Kernels } from '../native/kernels.js';
import type { Handle } from './c-types.js';
import { CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK, CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES } from './constants.js';
import type { Context } from './context.js';
import { checkForeignEntry } from './foreign.js';
import type { DriverThread } from './functions.js';
import { holding, sharedCopy } from './host-arrays.js';

interface Module {
  /** The CUfunction. */
  readonly entry: Handle;
  unload(thread: DriverThread): Promise<unknown>;
}

export interface GpuProgram extends Module {
  readonly layout: ArgumentLayout;
}

const threadsOf = ({ threads, foreign }: CompiledKernel): number =>
  foreign?.threads.reduce((product, size) => product * size) ?? threads;

/** Turns kernels into modules, from the cache on disk or by compiling them, and owns the modules. */
export class Modules {
  readonly kernels = new Kernels<GpuProgram>(
    (compiled) => this.prepare(compiled),
    (program) => this.unloadSoon(program),
  );
  private readonly context: Context;
  private saved: Promise<void> = Promise.resolve();
  private unloaded: Promise<unknown> = Promise.resolve();

  constructor(context: Context) {
    this.context = context;
  }

  /** Waits for the compilers, and for what they made to reach the disk. */
  async finish(): Promise<void> {
    for (const { unload } of await this.kernels.takeAll()) this.context.onRelease(unload);
    await Promise.all([this.saved, this.unloaded]);
  }

  /** A driver refuses only when it has lost the module with its device. */
  private unloadSoon({ unload }: Module): void {
    this.unloaded = this.unloaded.then(() => this.context.stalling(unload)).catch(() => undefined);
  }

  /** A launch that the driver refused would end all work on the device, so such a kernel never gets that far. */
  private async prepare(compiled: CompiledKernel): Promise<GpuProgram> {
    const { name, format, foreign } = compiled;
    const { context } = this;
    const { info, target } = context.gpu;
    if (format !== target.format) {
      const message = `The code of kernel ${name} is ${format}, but ${info.name} runs ${target.format}.`;
      throw new LanewiseError('COMPILE_ERROR', message);
    }
    const layout = argumentLayout(compiled.bindings.length, roundUp(compiled.paramBytes, ADDRESS_BYTES));
    if (layout.bytes > MAX_ARGUMENT_BYTES) {
      const message = `Kernel ${name} has more than ${formatBytes(MAX_ARGUMENT_BYTES)} of arguments. Pass them in a buffer.`;
      throw new LanewiseError('UNSUPPORTED', message);
    }
    this.checkLimits(compiled, target.capabilities.maxThreads, 0);
    if (foreign) {
      const signatures = await context.signaturesIn(compiled);
      // The compiler says best what is wrong with text that has no entry at all.
      if (signatures.size === 0 && !context.isBinary(compiled)) await context.compile(compiled);
      checkForeignEntry(compiled, foreign, signatures);
    }
    const module = await (context.isBinary(compiled)
      ? this.load(compiled, compiled.code)
      : this.build(compiled));
    return { ...module, layout };
  }

  private checkLimits(compiled: CompiledKernel, maxThreads: number, ownSharedBytes: number): void {
    const { info, target } = this.context.gpu;
    const { maxSharedBytes } = target.capabilities;
    const [threads, sharedBytes] = [threadsOf(compiled), ownSharedBytes + compiled.scratchBytes];
    if (threads <= maxThreads && sharedBytes <= maxSharedBytes) return;
    const message = `Kernel ${compiled.name} has ${threads} threads and ${sharedBytes} bytes of shared memory, but ${info.name} allows it ${maxThreads} and ${maxSharedBytes}.`;
    throw new LanewiseError('UNSUPPORTED', message);
  }

  private async build(compiled: CompiledKernel): Promise<Module> {
    const file = this.cacheFile(compiled);
    const cached = compiled.bypassCache ? undefined : await readCacheFile(file);
    // If the driver refuses an intact entry, compiling afresh either replaces it or says what is wrong.
    const known = cached && (await this.load(compiled, cached).catch(() => undefined));
    if (known) return known;
    const binary = await this.context.compile(compiled);
    const module = await this.load(compiled, binary);
    this.saved = this.saved.then(() => writeCacheFile(file, binary));
    return module;
  }

  private cacheFile({ code }: CompiledKernel): string {
    const { backend, name, computeCapability, driver } = this.context.gpu.info;
    const maker = [name, computeCapability, driver, this.context.compiler].join('\n');
    return `${backend}/${createHash('sha256').update(`${maker}\0`).update(code).digest('hex')}.bin`;
  }

  private load(compiled: CompiledKernel, binary: Uint8Array): Promise<Module> {
    const { context } = this;
    const action = `load kernel ${compiled.name}`;
    const image = sharedCopy(binary);
    return context.stalling(async (thread) => {
      const module = await context.results.created(action, 'COMPILE_ERROR', (slot) =>
        thread.cuModuleLoadData(slot, context.api.addressOf(image)),
      );
      // HIP goes on reading the image after the call, so it lives as long as the module.
      const unload = (later: DriverThread): Promise<unknown> =>
        holding([image], () => later.cuModuleUnload(module));
      try {
        return { entry: await this.entryOf(thread, module, compiled), unload };
      } catch (error) {
        await unload(thread);
        throw error;
      }
    });
  }

  private async entryOf(thread: DriverThread, module: Handle, compiled: CompiledKernel): Promise<Handle> {
    const { context } = this;
    const action = `load kernel ${compiled.name}`;
    const entry = await context.results.created(action, 'COMPILE_ERROR', (slot) =>
      thread.cuModuleGetFunction(slot, module, compiled.foreign?.entry ?? ENTRY_NAME),
    );
    const attribute = async (which: number): Promise<number> => {
      const value = new Int32Array(new SharedArrayBuffer(4));
      context.results.check(await thread.cuFuncGetAttribute(value, which, entry), action, 'COMPILE_ERROR');
      return value[0];
    };
    // A function's registers and launch bounds can allow it fewer threads than the device does.
    const maxThreads = await attribute(CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK);
    const ownSharedBytes = await attribute(CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES);
    this.checkLimits(compiled, maxThreads, ownSharedBytes);
    context.allowSharedMemory?.(entry, compiled, ownSharedBytes);
    return entry;
  }
}
