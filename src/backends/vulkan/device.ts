import { callSlow } from './api/ffi.js';
import { bindFunctions, DEVICE_FUNCTIONS, type DeviceFunctions, type Handle } from './api/functions.js';
import { check, newSlot } from './api/results.js';
import { chain, type StructType } from './api/struct.js';
import { VkDeviceCreateInfo, VkDeviceQueueCreateInfo } from './api/structs.js';
import type { Instance } from './instance.js';
import { FEATURES, isOffered, type PhysicalDevice, queryMemory } from './physical-device.js';
import type { ValidationLog } from './validation.js';

/** A logical device with one compute queue. */
export interface Device {
  readonly vk: DeviceFunctions;
  readonly handle: Handle;
  readonly queue: Handle;
  readonly physical: PhysicalDevice;
  readonly validation: ValidationLog | undefined;
  freeBytes(): number;
}

/** A driver that offers this, as MoltenVK does, requires it to be enabled. */
const PORTABILITY_SUBSET = 'VK_KHR_portability_subset';

export async function createDevice(instance: Instance, physical: PhysicalDevice): Promise<Device> {
  const links = FEATURES.filter((link) => isOffered(physical.extensions, link));
  const enabled = links.map(([type]: readonly [StructType, string?]) =>
    type.create(
      Object.fromEntries(Object.entries(physical.features).filter(([name]) => name in type.members)),
    ),
  );
  const extensions: string[] = links.flatMap(([, extension]) => extension ?? []);
  if (physical.extensions.has(PORTABILITY_SUBSET)) extensions.push(PORTABILITY_SUBSET);
  const info = VkDeviceCreateInfo.create({
    queueCreateInfoCount: 1,
    pQueueCreateInfos: VkDeviceQueueCreateInfo.create({
      queueFamilyIndex: physical.queueFamily,
      queueCount: 1,
      pQueuePriorities: Float32Array.of(1),
    }),
    enabledExtensionCount: extensions.length,
    ppEnabledExtensionNames: extensions,
  });

  const slot = newSlot();
  const result = await callSlow(
    instance.vk.vkCreateDevice,
    physical.handle,
    chain(info, ...enabled),
    null,
    slot,
  );
  check(result, `open ${physical.properties.deviceName}`, 'INIT_FAILED');
  const [handle] = slot;
  // Looking functions up on the device skips the loader's dispatch on every call.
  const vk = bindFunctions(DEVICE_FUNCTIONS, (name) => instance.vk.vkGetDeviceProcAddr(handle, name));
  vk.vkGetDeviceQueue(handle, physical.queueFamily, 0, slot);
  const freeBytes = (): number => queryMemory(instance.vk, physical.handle, physical.extensions).freeBytes;
  return { vk, handle, queue: slot[0], physical, validation: instance.validation, freeBytes };
}
