import {
  VK_API_VERSION_1_2,
  VK_MEMORY_HEAP_DEVICE_LOCAL_BIT,
  VK_PHYSICAL_DEVICE_TYPE_CPU,
  VK_QUEUE_COMPUTE_BIT,
} from './api/constants.js';
import type { Handle, InstanceFunctions } from './api/functions.js';
import { enumerate } from './api/results.js';
import { chain, type Fields, type Members, type StructType } from './api/struct.js';
import * as structs from './api/structs.js';

/** Each struct of a `pNext` chain, with the extension that it comes from. */
type Chain = readonly (readonly [type: StructType, extension?: string])[];
type Read<T> = T extends StructType<infer M extends Members> ? Required<Fields<M>> : never;
/** The members of all the structs in a chain, side by side. Those of an absent extension are 0. */
type Merged<C> = C extends readonly [readonly [infer T, ...unknown[]], ...infer Rest]
  ? Read<T> & Merged<Rest>
  : unknown;

const SIZE_CONTROL = 'VK_EXT_subgroup_size_control';
const COOPERATIVE_MATRIX = 'VK_KHR_cooperative_matrix';

/** We enable every feature named in these structs that the device has, and no other. */
export const FEATURES = [
  [structs.VkPhysicalDeviceFeatures2],
  [structs.VkPhysicalDeviceVulkan11Features],
  [structs.VkPhysicalDeviceVulkan12Features],
  [structs.VkPhysicalDeviceSubgroupSizeControlFeatures, SIZE_CONTROL],
  [structs.VkPhysicalDeviceShaderIntegerDotProductFeatures, 'VK_KHR_shader_integer_dot_product'],
  [structs.VkPhysicalDeviceShaderAtomicFloatFeaturesEXT, 'VK_EXT_shader_atomic_float'],
  [structs.VkPhysicalDeviceCooperativeMatrixFeaturesKHR, COOPERATIVE_MATRIX],
] as const;

const PROPERTIES = [
  [structs.VkPhysicalDeviceProperties2],
  [structs.VkPhysicalDeviceVulkan11Properties],
  [structs.VkPhysicalDeviceVulkan12Properties],
  [structs.VkPhysicalDeviceSubgroupSizeControlProperties, SIZE_CONTROL],
  [structs.VkPhysicalDeviceMaintenance4Properties, 'VK_KHR_maintenance4'],
  [structs.VkPhysicalDeviceCooperativeMatrixPropertiesKHR, COOPERATIVE_MATRIX],
  [structs.VkPhysicalDeviceShaderSMBuiltinsPropertiesNV, 'VK_NV_shader_sm_builtins'],
  [structs.VkPhysicalDeviceShaderCoreProperties2AMD, 'VK_AMD_shader_core_properties2'],
] as const;

export type Features = Merged<typeof FEATURES>;
export type Properties = Merged<typeof PROPERTIES>;

export interface DeviceMemory {
  readonly types: readonly Read<typeof structs.VkMemoryType>[];
  /** The largest device-local heap, which holds all buffers. */
  readonly heapIndex: number;
  readonly bytes: number;
  readonly freeBytes: number;
}

/** What the driver says about a device, as plain data. */
export interface PhysicalDevice {
  readonly handle: Handle;
  readonly extensions: ReadonlySet<string>;
  readonly features: Features;
  readonly properties: Properties;
  readonly maxGroups: readonly number[];
  readonly maxGroupSize: readonly number[];
  readonly matrices: readonly Read<typeof structs.VkCooperativeMatrixPropertiesKHR>[];
  readonly memory: DeviceMemory;
  readonly queueFamily: number;
  /** The width of that family's timestamps, or 0 if it has none. */
  readonly timestampBits: number;
}

export function isOffered(extensions: ReadonlySet<string>, [, extension]: Chain[number]): boolean {
  return extension === undefined || extensions.has(extension);
}

function query<C extends Chain>(
  links: C,
  extensions: ReadonlySet<string>,
  call: (first: Buffer) => void,
): Merged<C> {
  const filled = links.map(([type]) => type.create());
  call(chain(...filled.filter((_, n) => isOffered(extensions, links[n]))));
  return Object.assign({}, ...links.map(([type], n) => type.readAll(filled[n])));
}

export function queryMemory(
  vk: InstanceFunctions,
  handle: Handle,
  extensions: ReadonlySet<string>,
): DeviceMemory {
  const hasBudget = extensions.has('VK_EXT_memory_budget');
  const {
    VkPhysicalDeviceMemoryProperties2: Memory,
    VkPhysicalDeviceMemoryBudgetPropertiesEXT: Budget,
    VkMemoryHeap,
    VkMemoryType,
  } = structs;
  const [filled, budget] = [Memory.create(), Budget.create()];
  vk.vkGetPhysicalDeviceMemoryProperties2(handle, hasBudget ? chain(filled, budget) : filled);
  const { memoryTypes, memoryTypeCount, memoryHeaps, memoryHeapCount } = Memory.readAll(filled);
  const localBytes = VkMemoryHeap.split(memoryHeaps, memoryHeapCount)
    .map((heap) => VkMemoryHeap.readAll(heap))
    .map(({ size, flags }) => (flags & VK_MEMORY_HEAP_DEVICE_LOCAL_BIT ? size : 0));
  const bytes = Math.max(...localBytes);
  const heapIndex = localBytes.indexOf(bytes);
  const unused = Budget.read(budget, 'heapBudget', heapIndex) - Budget.read(budget, 'heapUsage', heapIndex);
  return {
    types: VkMemoryType.split(memoryTypes, memoryTypeCount).map((type) => VkMemoryType.readAll(type)),
    heapIndex,
    bytes,
    freeBytes: hasBudget ? Math.min(Math.max(unused, 0), bytes) : bytes,
  };
}

const Basics = structs.VkPhysicalDeviceProperties2;

function queryBasics(vk: InstanceFunctions, handle: Handle): ReturnType<typeof Basics.create> {
  const basics = Basics.create();
  vk.vkGetPhysicalDeviceProperties2(handle, basics);
  return basics;
}

export const isSoftware = (vk: InstanceFunctions, handle: Handle): boolean =>
  Basics.readAll(queryBasics(vk, handle)).deviceType === VK_PHYSICAL_DEVICE_TYPE_CPU;

/** Describes a device, or says why we cannot use it. */
export function queryDevice(
  vk: InstanceFunctions,
  handle: Handle,
): PhysicalDevice | { readonly unusable: string } {
  const basics = queryBasics(vk, handle);
  const { deviceName, apiVersion } = Basics.readAll(basics);
  if (apiVersion < VK_API_VERSION_1_2) return { unusable: `${deviceName} lacks Vulkan 1.2` };

  const offered = enumerate(structs.VkExtensionProperties, (count, items) =>
    vk.vkEnumerateDeviceExtensionProperties(handle, null, count, items),
  );
  const extensions = new Set(offered.map(({ extensionName }) => extensionName));
  const features = query(FEATURES, extensions, (first) => vk.vkGetPhysicalDeviceFeatures2(handle, first));
  if (!features.bufferDeviceAddress) return { unusable: `${deviceName} lacks buffer device addresses` };
  // With the memory model on but not its device scope, even a GLSL-model kernel could have no atomics.
  features.vulkanMemoryModel &= features.vulkanMemoryModelDeviceScope;

  const families = enumerate(structs.VkQueueFamilyProperties, (count, items) =>
    vk.vkGetPhysicalDeviceQueueFamilyProperties(handle, count, items),
  );
  const queueFamily = families.findIndex(({ queueFlags }) => queueFlags & VK_QUEUE_COMPUTE_BIT);
  if (queueFamily < 0) return { unusable: `${deviceName} has no compute queue` };

  return {
    handle,
    extensions,
    features,
    queueFamily,
    timestampBits: families[queueFamily].timestampValidBits,
    properties: query(PROPERTIES, extensions, (first) => vk.vkGetPhysicalDeviceProperties2(handle, first)),
    maxGroups: [0, 1, 2].map((axis) => Basics.read(basics, 'maxComputeWorkGroupCount', axis)),
    maxGroupSize: [0, 1, 2].map((axis) => Basics.read(basics, 'maxComputeWorkGroupSize', axis)),
    matrices: features.cooperativeMatrix
      ? enumerate(structs.VkCooperativeMatrixPropertiesKHR, (count, items) =>
          vk.vkGetPhysicalDeviceCooperativeMatrixPropertiesKHR(handle, count, items),
        )
      : [],
    memory: queryMemory(vk, handle, extensions),
  };
}
