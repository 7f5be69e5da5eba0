import type { Driver } from '../../core/backend.js';
import { LanewiseError } from '../../core/errors.js';
import { VulkanBackend } from './backend.js';
import { byPreference, describeDevice } from './describe.js';
import { createDevice } from './device.js';
import { type Instance, noDevice, sharedInstance } from './instance.js';
import { isSoftware, type PhysicalDevice, queryDevice } from './physical-device.js';

/** The devices that we can use, best first. There is at least one. */
export function usableDevices({ vk, physicalDevices }: Instance): PhysicalDevice[] {
  const found = physicalDevices.map((handle) => queryDevice(vk, handle));
  const usable = found.filter((device) => 'handle' in device);
  if (usable.length > 0) return usable.sort(byPreference);
  const reasons = found.flatMap((device) => ('unusable' in device ? device.unusable : []));
  throw noDevice(`No Vulkan device can be used: ${reasons.join('; ')}.`);
}

export const vulkanDriver: Driver = {
  async list() {
    return usableDevices(await sharedInstance()).map(describeDevice);
  },

  seesNoGpu: () =>
    sharedInstance().then(
      ({ vk, physicalDevices }) => physicalDevices.every((handle) => isSoftware(vk, handle)),
      // Without koffi, or with a wrong path, the system's own loader was never asked.
      ({ code, cause }: LanewiseError) =>
        code === 'NO_DEVICE' ||
        (code === 'LOADER_NOT_FOUND' && !cause && !process.env.LANEWISE_VULKAN_LOADER),
    ),

  async open(index) {
    const instance = await sharedInstance();
    const devices = usableDevices(instance);
    const physical = devices[index];
    if (!physical) {
      const choices = devices.map(({ properties }, n) => `${n} (${properties.deviceName})`);
      throw new LanewiseError(
        'NO_DEVICE',
        `There is no Vulkan device ${index}. Choose from ${choices.join(', ')}.`,
      );
    }
    return VulkanBackend.open(await createDevice(instance, physical), describeDevice(physical, index));
  },
};
