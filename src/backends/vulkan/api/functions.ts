import { koffi } from '../../native/ffi.js';
import type { NativeFunction } from './ffi.js';

export type Handle = bigint;
export const NULL_HANDLE: Handle = 0n;

interface Arguments {
  handle: Handle;
  u32: number;
  u64: number;
  pointer: ArrayBufferView | null;
  text: string;
}

interface Results {
  void: undefined;
  result: number;
  /** Null for 0. */
  address: bigint | null;
}

const KOFFI_TYPES: Record<keyof Arguments | keyof Results, string> = {
  handle: 'void *',
  u32: 'uint32_t',
  u64: 'uint64_t',
  pointer: 'void *',
  text: 'const char *',
  void: 'void',
  result: 'int32_t',
  address: 'void *',
};

type Signature = readonly [result: keyof Results, ...args: (keyof Arguments)[]];
type Signatures = Readonly<Record<string, Signature>>;
type ArgumentsOf<S> = S extends readonly [unknown, ...infer A]
  ? { -readonly [N in keyof A]: Arguments[A[N] & keyof Arguments] }
  : never;
type Bound<T extends Signatures> = { [K in keyof T]: NativeFunction<ArgumentsOf<T[K]>, Results[T[K][0]]> };

/** (owner, create info, allocator, the new handle) */
const CREATE = ['result', 'handle', 'pointer', 'pointer', 'pointer'] as const;
/** (owner, handle, allocator) */
const DESTROY = ['void', 'handle', 'handle', 'pointer'] as const;
/** (physical device, the struct to fill) */
const QUERY = ['void', 'handle', 'pointer'] as const;

export const GLOBAL_FUNCTIONS = {
  vkEnumerateInstanceExtensionProperties: ['result', 'pointer', 'pointer', 'pointer'],
  vkCreateInstance: ['result', 'pointer', 'pointer', 'pointer'],
} as const satisfies Signatures;

export const INSTANCE_FUNCTIONS = {
  vkDestroyInstance: ['void', 'handle', 'pointer'],
  vkCreateDebugUtilsMessengerEXT: CREATE,
  vkEnumeratePhysicalDevices: ['result', 'handle', 'pointer', 'pointer'],
  vkEnumerateDeviceExtensionProperties: ['result', 'handle', 'pointer', 'pointer', 'pointer'],
  vkGetPhysicalDeviceProperties2: QUERY,
  vkGetPhysicalDeviceFeatures2: QUERY,
  vkGetPhysicalDeviceMemoryProperties2: QUERY,
  vkGetPhysicalDeviceQueueFamilyProperties: ['void', 'handle', 'pointer', 'pointer'],
  vkGetPhysicalDeviceCooperativeMatrixPropertiesKHR: ['result', 'handle', 'pointer', 'pointer'],
  vkCreateDevice: CREATE,
  vkGetDeviceProcAddr: ['address', 'handle', 'text'],
} as const satisfies Signatures;

export const DEVICE_FUNCTIONS = {
  vkDestroyDevice: ['void', 'handle', 'pointer'],
  vkDeviceWaitIdle: ['result', 'handle'],
  vkGetDeviceQueue: ['void', 'handle', 'u32', 'u32', 'pointer'],
  vkQueueSubmit: ['result', 'handle', 'u32', 'pointer', 'handle'],

  vkCreateBuffer: CREATE,
  vkDestroyBuffer: DESTROY,
  vkGetBufferMemoryRequirements: ['void', 'handle', 'handle', 'pointer'],
  vkGetBufferDeviceAddress: ['address', 'handle', 'pointer'],
  vkAllocateMemory: CREATE,
  vkFreeMemory: DESTROY,
  vkBindBufferMemory: ['result', 'handle', 'handle', 'handle', 'u64'],
  vkMapMemory: ['result', 'handle', 'handle', 'u64', 'u64', 'u32', 'pointer'],

  vkCreateShaderModule: CREATE,
  vkDestroyShaderModule: DESTROY,
  vkCreatePipelineLayout: CREATE,
  vkDestroyPipelineLayout: DESTROY,
  vkCreatePipelineCache: CREATE,
  vkDestroyPipelineCache: DESTROY,
  vkGetPipelineCacheData: ['result', 'handle', 'handle', 'pointer', 'pointer'],
  vkCreateComputePipelines: ['result', 'handle', 'handle', 'u32', 'pointer', 'pointer', 'pointer'],
  vkDestroyPipeline: DESTROY,

  vkCreateDescriptorSetLayout: CREATE,
  vkDestroyDescriptorSetLayout: DESTROY,
  vkCreateDescriptorPool: CREATE,
  vkDestroyDescriptorPool: DESTROY,
  vkResetDescriptorPool: ['result', 'handle', 'handle', 'u32'],
  vkAllocateDescriptorSets: ['result', 'handle', 'pointer', 'pointer'],
  vkUpdateDescriptorSets: ['void', 'handle', 'u32', 'pointer', 'u32', 'pointer'],

  vkCreateQueryPool: CREATE,
  vkDestroyQueryPool: DESTROY,

  vkCreateFence: CREATE,
  vkDestroyFence: DESTROY,
  vkResetFences: ['result', 'handle', 'u32', 'pointer'],
  vkGetFenceStatus: ['result', 'handle', 'handle'],
  vkWaitForFences: ['result', 'handle', 'u32', 'pointer', 'u32', 'u64'],

  vkCreateCommandPool: CREATE,
  vkDestroyCommandPool: DESTROY,
  vkResetCommandPool: ['result', 'handle', 'handle', 'u32'],
  vkAllocateCommandBuffers: ['result', 'handle', 'pointer', 'pointer'],
  vkBeginCommandBuffer: ['result', 'handle', 'pointer'],
  vkEndCommandBuffer: ['result', 'handle'],
  vkCmdPipelineBarrier: [
    'void',
    'handle',
    'u32',
    'u32',
    'u32',
    'u32',
    'pointer',
    'u32',
    'pointer',
    'u32',
    'pointer',
  ],
  vkCmdBindPipeline: ['void', 'handle', 'u32', 'handle'],
  vkCmdBindDescriptorSets: ['void', 'handle', 'u32', 'handle', 'u32', 'u32', 'pointer', 'u32', 'pointer'],
  vkCmdExecuteCommands: ['void', 'handle', 'u32', 'pointer'],
  vkCmdResetQueryPool: ['void', 'handle', 'handle', 'u32', 'u32'],
  vkCmdWriteTimestamp: ['void', 'handle', 'u32', 'handle', 'u32'],
  vkCmdCopyQueryPoolResults: ['void', 'handle', 'handle', 'u32', 'u32', 'handle', 'u64', 'u64', 'u32'],
  vkCmdPushConstants: ['void', 'handle', 'handle', 'u32', 'u32', 'u32', 'pointer'],
  vkCmdDispatch: ['void', 'handle', 'u32', 'u32', 'u32'],
  vkCmdCopyBuffer: ['void', 'handle', 'handle', 'handle', 'u32', 'pointer'],
  vkCmdFillBuffer: ['void', 'handle', 'handle', 'u64', 'u64', 'u32'],
  vkCmdUpdateBuffer: ['void', 'handle', 'handle', 'u64', 'u64', 'pointer'],
} as const satisfies Signatures;

export type InstanceFunctions = Bound<typeof INSTANCE_FUNCTIONS>;
export type DeviceFunctions = Bound<typeof DEVICE_FUNCTIONS>;

/** koffi never frees a type, so each is made once however many devices are opened. */
const prototypes = new Map<Signature, ReturnType<typeof koffi.proto>>();

/** Binds a table of functions. One that the driver lacks stays undefined: it belongs to an absent extension. */
export function bindFunctions<T extends Signatures>(
  table: T,
  addressOf: (name: string) => bigint | null,
): Bound<T> {
  const entries = Object.entries(table).map(([name, signature]) => {
    const [result, ...args] = signature.map((kind) => KOFFI_TYPES[kind]);
    const prototype = prototypes.get(signature) ?? koffi.proto(result, args);
    prototypes.set(signature, prototype);
    const address = addressOf(name);
    return [name, address ? koffi.decode(address, prototype) : undefined];
  });
  return Object.fromEntries(entries);
}
