import { Capability } from '../../compiler/emit/spirv/enums.js';
import type { ForeignEntry } from '../../core/backend-extensions.js';
import { LanewiseError } from '../../core/errors.js';
import { VK_SHADER_STAGE_COMPUTE_BIT } from './api/constants.js';
import { floatControls } from './describe.js';
import { FEATURES, isOffered, type PhysicalDevice } from './physical-device.js';

/* What enables each SPIR-V capability and extension is from the Vulkan registry, vk.xml. */

const IN_VULKAN_1_2 = [
  'SPV_EXT_descriptor_indexing',
  'SPV_KHR_16bit_storage',
  'SPV_KHR_8bit_storage',
  'SPV_KHR_float_controls',
  'SPV_KHR_physical_storage_buffer',
  'SPV_KHR_storage_buffer_storage_class',
  'SPV_KHR_variable_pointers',
  'SPV_KHR_vulkan_memory_model',
];
const FROM_VULKAN_EXTENSION = new Map([
  ['VK_EXT_shader_atomic_float', 'SPV_EXT_shader_atomic_float_add'],
  ['VK_KHR_cooperative_matrix', 'SPV_KHR_cooperative_matrix'],
  ['VK_KHR_shader_integer_dot_product', 'SPV_KHR_integer_dot_product'],
]);

function enabledCapabilities(device: PhysicalDevice): Record<keyof typeof Capability, number | boolean> {
  const { features, properties } = device;
  const modes = floatControls(device).map(({ mode }) => mode);
  // VkSubgroupFeatureFlagBits has a bit for each of these capabilities, in their order.
  const inSubgroups = (capability: number): number =>
    properties.subgroupSupportedStages & VK_SHADER_STAGE_COMPUTE_BIT &&
    properties.subgroupSupportedOperations & (1 << (capability - Capability.GroupNonUniform));
  return {
    Matrix: true,
    Shader: true,
    ShaderNonUniform: true,
    Float16: features.shaderFloat16,
    Float64: features.shaderFloat64,
    Int8: features.shaderInt8,
    Int16: features.shaderInt16,
    Int64: features.shaderInt64,
    Int64Atomics: features.shaderBufferInt64Atomics || features.shaderSharedInt64Atomics,
    GroupNonUniform: inSubgroups(Capability.GroupNonUniform),
    GroupNonUniformVote: inSubgroups(Capability.GroupNonUniformVote),
    GroupNonUniformArithmetic: inSubgroups(Capability.GroupNonUniformArithmetic),
    GroupNonUniformBallot: inSubgroups(Capability.GroupNonUniformBallot),
    GroupNonUniformShuffle: inSubgroups(Capability.GroupNonUniformShuffle),
    GroupNonUniformShuffleRelative: inSubgroups(Capability.GroupNonUniformShuffleRelative),
    GroupNonUniformClustered: inSubgroups(Capability.GroupNonUniformClustered),
    GroupNonUniformQuad: inSubgroups(Capability.GroupNonUniformQuad),
    StorageBuffer8BitAccess: features.storageBuffer8BitAccess,
    StorageBuffer16BitAccess: features.storageBuffer16BitAccess,
    DenormPreserve: modes.includes('DenormPreserve'),
    SignedZeroInfNanPreserve: modes.includes('SignedZeroInfNanPreserve'),
    RoundingModeRTE: modes.includes('RoundingModeRTE'),
    VulkanMemoryModel: features.vulkanMemoryModel,
    VulkanMemoryModelDeviceScope: features.vulkanMemoryModelDeviceScope,
    PhysicalStorageBufferAddresses: features.bufferDeviceAddress,
    DotProduct: features.shaderIntegerDotProduct,
    DotProductInputAll: features.shaderIntegerDotProduct,
    DotProductInput4x8Bit: features.shaderIntegerDotProduct,
    DotProductInput4x8BitPacked: features.shaderIntegerDotProduct,
    CooperativeMatrixKHR: features.cooperativeMatrix,
    AtomicFloat32AddEXT: features.shaderBufferFloat32AtomicAdd || features.shaderSharedFloat32AtomicAdd,
    AtomicFloat64AddEXT: features.shaderBufferFloat64AtomicAdd || features.shaderSharedFloat64AtomicAdd,
  };
}

/** Refuses a user's module that declares a capability or an extension which the device was not opened with. */
export function checkForeignNeeds(device: PhysicalDevice, name: string, { needs }: ForeignEntry): void {
  if (!needs) return;
  const capabilities = Object.entries(enabledCapabilities(device)) as [keyof typeof Capability, unknown][];
  const extensions = FEATURES.filter((link) => isOffered(device.extensions, link)).map(([, extension]) =>
    FROM_VULKAN_EXTENSION.get(extension ?? ''),
  );
  const missing = [
    ...needs.capabilities.flatMap((number) => {
      const [known, isEnabled] = capabilities.find(([each]) => Capability[each] === number) ?? [];
      return isEnabled ? [] : `capability ${known ?? number}`;
    }),
    ...needs.extensions.filter((each) => !IN_VULKAN_1_2.includes(each) && !extensions.includes(each)),
  ];
  if (missing.length === 0) return;
  const message = `Kernel ${name} needs SPIR-V ${missing.join(', ')}, which is not enabled on ${device.properties.deviceName}. Build the module without it.`;
  throw new LanewiseError('UNSUPPORTED', message);
}
