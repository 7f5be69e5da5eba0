/* A Vulkan driver that passes everything on to REAL_DRIVER, but has no room for large allocations and
   is lost once it has been asked for a fatal one. It gives Dawn failures that lavapipe never has. */
#include <dlfcn.h>
#include <string.h>
#include <vulkan/vulkan_core.h>

#define TOO_LARGE (256u << 20)
#define FATAL (512u << 20)

static PFN_vkGetDeviceProcAddr realGetDeviceProcAddr;
static PFN_vkAllocateMemory realAllocateMemory;
static PFN_vkQueueSubmit realQueueSubmit;
static int isLost;

static void *real(const char *name) { return dlsym(dlopen(REAL_DRIVER, RTLD_NOW), name); }

static VkResult allocateMemory(VkDevice device, const VkMemoryAllocateInfo *info,
                               const VkAllocationCallbacks *callbacks, VkDeviceMemory *memory) {
  isLost |= info->allocationSize >= FATAL;
  if (info->allocationSize >= TOO_LARGE) return VK_ERROR_OUT_OF_DEVICE_MEMORY;
  return realAllocateMemory(device, info, callbacks, memory);
}

static VkResult queueSubmit(VkQueue queue, uint32_t count, const VkSubmitInfo *submits, VkFence fence) {
  return isLost ? VK_ERROR_DEVICE_LOST : realQueueSubmit(queue, count, submits, fence);
}

#define REPLACE(symbol, saved, own)  \
  if (!strcmp(name, symbol)) {       \
    saved = (__typeof__(saved))found; \
    return (PFN_vkVoidFunction)own;  \
  }

static PFN_vkVoidFunction getDeviceProcAddr(VkDevice device, const char *name) {
  PFN_vkVoidFunction found = realGetDeviceProcAddr(device, name);
  if (!strcmp(name, "vkGetDeviceProcAddr")) return (PFN_vkVoidFunction)getDeviceProcAddr;
  REPLACE("vkAllocateMemory", realAllocateMemory, allocateMemory)
  REPLACE("vkQueueSubmit", realQueueSubmit, queueSubmit)
  return found;
}

PFN_vkVoidFunction vk_icdGetInstanceProcAddr(VkInstance instance, const char *name) {
  PFN_vkVoidFunction found = ((PFN_vkGetInstanceProcAddr)real("vk_icdGetInstanceProcAddr"))(instance, name);
  REPLACE("vkGetDeviceProcAddr", realGetDeviceProcAddr, getDeviceProcAddr)
  return found;
}
