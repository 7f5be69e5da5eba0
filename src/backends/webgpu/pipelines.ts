import { bindShader, ENTRY_POINT, readShader, type Shader } from '../../compiler/emit/wgsl/bindings.js';
import { VECTOR_BYTES } from '../../compiler/ir/types.js';
import { BUFFER_ALIGNMENT, type CompiledKernel, type LoadedKernel } from '../../core/backend.js';
import { LanewiseError } from '../../core/errors.js';
import { formatCount, KIB } from '../../core/sizes.js';
import { Kernels } from '../native/kernels.js';
import { type BindingLimits, bindingCount, planBindings, type Span } from './binding-plan.js';
import { GPUShaderStage } from './dawn.js';
import type { Device } from './device.js';

/** The size of the uniform binding through which a launch reads its arguments. */
export const MAX_ARGUMENT_BYTES = 16 * KIB;

interface Variant extends CompiledKernel {
  readonly bindingCount: number;
}

/** A kernel as `load` gives it. It is compiled for each way in which its buffers come to be bound. */
interface Source extends LoadedKernel {
  shader?: Shader;
  readonly variants: Map<string, LoadedKernel>;
}

/** A device's kernels, their pipelines and the layouts of those. */
export class Pipelines {
  readonly argumentLayout: GPUBindGroupLayout;
  private readonly device: Device;
  private readonly limits: BindingLimits;
  private readonly sources = new WeakSet<LoadedKernel>();
  private readonly variants = new Kernels((variant) => this.compile(variant as Variant));
  private readonly bufferLayouts: GPUBindGroupLayout[] = [];

  constructor(device: Device, limits: BindingLimits) {
    this.device = device;
    this.limits = limits;
    this.argumentLayout = this.layoutOf(1, { type: 'uniform', hasDynamicOffset: true });
  }

  load(compiled: CompiledKernel): LoadedKernel {
    const source: Source = { compiled, variants: new Map(), ready: () => this.compileUsualVariant(source) };
    this.sources.add(source);
    return source;
  }

  owns(kernel: LoadedKernel): boolean {
    return this.sources.has(kernel) || this.variants.owns(kernel);
  }

  shaderOf(kernel: LoadedKernel): Shader {
    const { name, code, paramBytes, bindings } = kernel.compiled;
    if (paramBytes + bindings.length * Uint32Array.BYTES_PER_ELEMENT + VECTOR_BYTES > MAX_ARGUMENT_BYTES) {
      const message = `Kernel ${name} has over ${formatCount(MAX_ARGUMENT_BYTES)} bytes of arguments. Pass some in a buffer.`;
      throw new LanewiseError('UNSUPPORTED', message);
    }
    const source = kernel as Source;
    source.shader ??= readShader(name, code);
    return source.shader;
  }

  /** The kernel for buffers that are bound like this, which may still be compiling. Offsets make no new one. */
  variantFor(kernel: LoadedKernel, spans: readonly Span[]): LoadedKernel {
    const { compiled, variants } = kernel as Source;
    const key = spans.map(({ members, windows }) => `${members}x${windows}`).join(' ');
    let variant = variants.get(key);
    if (!variant) {
      const code = new TextEncoder().encode(bindShader(this.shaderOf(kernel), spans, this.limits.bytes));
      const bound: Variant = { ...compiled, code, bindingCount: bindingCount(spans) };
      variant = this.variants.load(bound);
      variants.set(key, variant);
    }
    return variant;
  }

  bufferLayout(count: number): GPUBindGroupLayout {
    this.bufferLayouts[count] ??= this.layoutOf(count, { type: 'storage' });
    return this.bufferLayouts[count];
  }

  /** Waits for the compilers. The pipelines go with the device. */
  async close(): Promise<void> {
    await this.variants.takeAll();
  }

  /** The variant for separate buffers that each fit a binding, as most launches have. */
  private async compileUsualVariant(kernel: LoadedKernel): Promise<void> {
    const { bindings } = kernel.compiled;
    const allocation = { bytes: bindings.length * BUFFER_ALIGNMENT };
    const regions = bindings.map((_, n) => ({
      allocation,
      offset: n * BUFFER_ALIGNMENT,
      bytes: VECTOR_BYTES,
    }));
    const spans = planBindings(regions, this.shaderOf(kernel).accesses, this.limits);
    await this.variantFor(kernel, spans).ready?.();
  }

  private layoutOf(count: number, buffer: GPUBufferBindingLayout): GPUBindGroupLayout {
    return this.device.gpu.createBindGroupLayout({
      entries: Array.from({ length: count }, (_, binding) => ({
        binding,
        visibility: GPUShaderStage.COMPUTE,
        buffer,
      })),
    });
  }

  private async compile({ name, code, bindingCount: count }: Variant): Promise<GPUComputePipeline> {
    const { gpu } = this.device;
    gpu.pushErrorScope('validation');
    const module = gpu.createShaderModule({ label: name, code: new TextDecoder().decode(code) });
    const layout = gpu.createPipelineLayout({
      bindGroupLayouts: [this.bufferLayout(count), this.argumentLayout],
    });
    try {
      const invalid = await gpu.popErrorScope();
      if (invalid) throw invalid;
      return await gpu.createComputePipelineAsync({
        label: name,
        layout,
        compute: { module, entryPoint: ENTRY_POINT },
      });
    } catch (cause) {
      if (this.device.isLost) throw this.device.lostError(cause);
      throw new LanewiseError('COMPILE_ERROR', `Dawn refused kernel ${name}: ${(cause as Error).message}`, {
        cause,
      });
    }
  }
}
