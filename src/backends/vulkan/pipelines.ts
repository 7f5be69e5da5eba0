import { type FloatControl, usesSubgroups, withFloatControls } from '../../compiler/emit/spirv/binary.js';
import {
  type ArgumentLayout,
  argumentLayout,
  PUSH_CONSTANT_BYTES,
} from '../../compiler/emit/spirv/launch-arguments.js';
import { ENTRY_POINT } from '../../compiler/emit/spirv/module.js';
import type { CompiledKernel } from '../../core/backend.js';
import { LanewiseError } from '../../core/errors.js';
import { Kernels } from '../native/kernels.js';
import {
  VK_PIPELINE_SHADER_STAGE_CREATE_REQUIRE_FULL_SUBGROUPS_BIT,
  VK_SHADER_STAGE_COMPUTE_BIT,
} from './api/constants.js';
import { callSlow } from './api/ffi.js';
import { type Handle, NULL_HANDLE } from './api/functions.js';
import { check, created, newSlot } from './api/results.js';
import { chain } from './api/struct.js';
import * as structs from './api/structs.js';
import { floatControls, subgroupPlan } from './describe.js';
import type { Device } from './device.js';
import { checkForeignKernel } from './foreign.js';
import { checkForeignNeeds } from './foreign-needs.js';
import { Layout } from './layout.js';
import type { PipelineCache } from './pipeline-cache.js';

/** The most that vkCmdUpdateBuffer writes. */
export const MAX_ARGUMENT_BYTES = 65_536;
const SPIRV_MAGIC = 0x07230203;

export interface Pipeline {
  readonly handle: Handle;
  readonly layout: Layout;
  /** Undefined for a user's own SPIR-V. */
  readonly arguments: ArgumentLayout | undefined;
}

/** Compiles kernels in the background, and owns the pipelines. */
export class Pipelines {
  readonly kernels = new Kernels<Pipeline>(
    (compiled) => this.compile(compiled),
    (pipeline) => this.destroyPipeline(pipeline),
  );
  private readonly device: Device;
  private readonly cache: PipelineCache;
  /** By the numbers of buffers and of pushed bytes. All of our own kernels share one. */
  private readonly layouts = new Map<string, Layout>();
  private readonly controls: readonly FloatControl[];

  constructor(device: Device, cache: PipelineCache) {
    this.device = device;
    this.cache = cache;
    this.controls = floatControls(device.physical);
  }

  async destroy(): Promise<void> {
    for (const pipeline of await this.kernels.takeAll()) this.destroyPipeline(pipeline);
    for (const layout of this.layouts.values()) layout.destroy();
  }

  private destroyPipeline({ handle }: Pipeline): void {
    this.device.vk.vkDestroyPipeline(this.device.handle, handle, null);
  }

  private async compile(compiled: CompiledKernel): Promise<Pipeline> {
    const { name, code, format, bindings, paramBytes, foreign } = compiled;
    const given = format === 'spirv' && code.length % 4 === 0 && new Uint32Array(new Uint8Array(code).buffer);
    const words =
      given && given[0] === SPIRV_MAGIC && (foreign ? given : withFloatControls(given, this.controls));
    if (!words)
      throw new LanewiseError('COMPILE_ERROR', `The code of kernel ${name} is not a SPIR-V compute shader.`);
    if (foreign) {
      checkForeignKernel(this.device.physical, compiled, foreign);
      checkForeignNeeds(this.device.physical, name, foreign);
      const layout = this.layoutFor(bindings.length, paramBytes);
      const handle = await this.create(compiled, words, layout, (module) =>
        this.stage(module, foreign.entry, false),
      );
      return { handle, layout, arguments: undefined };
    }
    const places = argumentLayout(bindings.length, paramBytes);
    if (places.bytes > MAX_ARGUMENT_BYTES) {
      throw new LanewiseError(
        'UNSUPPORTED',
        `Kernel ${name} has more than 64 KiB of arguments. Pass them in a buffer.`,
      );
    }
    const layout = this.layoutFor(0, PUSH_CONSTANT_BYTES);
    const handle = await this.create(compiled, words, layout, (module) =>
      this.stage(module, ENTRY_POINT, usesSubgroups(words)),
    );
    return { handle, layout, arguments: places };
  }

  private layoutFor(buffers: number, pushBytes: number): Layout {
    const key = `${buffers} ${pushBytes}`;
    const layout = this.layouts.get(key) ?? new Layout(this.device, buffers, pushBytes);
    this.layouts.set(key, layout);
    return layout;
  }

  private async create(
    { name, bypassCache }: CompiledKernel,
    words: Uint32Array,
    layout: Layout,
    stageOf: (module: Handle) => Buffer,
  ): Promise<Handle> {
    const { vk, handle, validation } = this.device;
    const action = `compile kernel ${name}`;
    const source = structs.VkShaderModuleCreateInfo.create({ codeSize: words.byteLength, pCode: words });
    const module = created(
      action,
      (slot) => vk.vkCreateShaderModule(handle, source, null, slot),
      'COMPILE_ERROR',
    );
    try {
      // Invalid code can crash the driver's compiler, so it must not get that far.
      const invalid = validation?.take();
      if (invalid) throw invalid;
      const info = structs.VkComputePipelineCreateInfo.create({
        stage: stageOf(module),
        layout: layout.handle,
      });
      const slot = newSlot();
      const cache = bypassCache ? NULL_HANDLE : this.cache.handle;
      check(
        await callSlow(vk.vkCreateComputePipelines, handle, cache, 1, info, null, slot),
        action,
        'COMPILE_ERROR',
      );
      this.cache.saveSoon();
      return slot[0];
    } finally {
      vk.vkDestroyShaderModule(handle, module, null);
    }
  }

  /** A kernel without subgroup operations leaves the driver free to pick the fastest size. */
  private stage(module: Handle, entry: string, subgroups: boolean): Buffer {
    const { width, pinned } = subgroupPlan(this.device.physical);
    const stage = structs.VkPipelineShaderStageCreateInfo.create({
      flags: subgroups ? VK_PIPELINE_SHADER_STAGE_CREATE_REQUIRE_FULL_SUBGROUPS_BIT : 0,
      stage: VK_SHADER_STAGE_COMPUTE_BIT,
      module,
      pName: entry,
    });
    if (!subgroups || !pinned) return stage;
    return chain(
      stage,
      structs.VkPipelineShaderStageRequiredSubgroupSizeCreateInfo.create({ requiredSubgroupSize: width }),
    );
  }
}
