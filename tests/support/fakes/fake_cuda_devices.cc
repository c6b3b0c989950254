// Devices and contexts.
#include <algorithm>
#include <array>
#include <cstdio>
#include <cstring>
#include <string>
#include <vector>

#include "runtime/cuda/kernels/kernel.h"
#include "tests/support/fakes/cpu_grid.h"
#include "tests/support/fakes/fake_cuda.h"
#include "tests/support/fakes/fake_machine.h"

struct CUctx_st {};

namespace {

std::array<CUctx_st, coterie::fake::kMaxDevices> primary_contexts;

// Fixed in size, so that it is still there while a thread's destructors run.
struct ContextStack {
  std::array<CUcontext, 16> contexts;
  size_t size;
};
thread_local ContextStack stack;
thread_local bool has_torn_down = false;

// The GPUs that the process sees, by ordinal.
std::vector<int> VisibleGpus() {
  // It is never destroyed, since the plugin may still use the driver at exit.
  static const std::string* const selection = [] {
    const char* text = std::getenv("CUDA_VISIBLE_DEVICES");
    return text != nullptr ? new std::string(text) : nullptr;
  }();
  return selection != nullptr ? coterie::fake::SelectGpus(*selection)
                              : coterie::fake::GpusOfContainer();
}

int NumDevices() { return static_cast<int>(VisibleGpus().size()); }

}  // namespace

CUcontext coterie::fake::CurrentContext() {
  if (has_torn_down) std::abort();
  return stack.size == 0 ? nullptr : stack.contexts[stack.size - 1];
}

CUdevice coterie::fake::CurrentDevice() { return DeviceOf(CurrentContext()); }

CUdevice coterie::fake::DeviceOf(CUcontext context) {
  return context != nullptr
             ? static_cast<CUdevice>(context - primary_contexts.data())
             : -1;
}

CUcontext coterie::fake::PrimaryContext(CUdevice device) {
  return &primary_contexts.at(device);
}

bool coterie::fake::IsDevice(CUdevice device) {
  return device >= 0 && device < NumDevices();
}

int coterie::fake::GpuOf(CUdevice device) { return VisibleGpus().at(device); }

CUdevice coterie::fake::OrdinalOf(int gpu) {
  const std::vector<int> gpus = VisibleGpus();
  const auto found = std::ranges::find(gpus, gpu);
  return found != gpus.end() ? static_cast<CUdevice>(found - gpus.begin()) : -1;
}

bool coterie::fake::IsToldToFail(const char* function, CUdevice device) {
  const char* failing = std::getenv("FAKE_CUDA_FAIL");
  if (failing == nullptr) return false;
  const std::string name = function;
  return failing == name || failing == name + "@" + std::to_string(device);
}

CUresult cuInit(unsigned /*flags*/) {
  [[maybe_unused]] static const bool is_strict =
      std::getenv("FAKE_CUDA_STRICT_EXIT") != nullptr &&
      std::atexit([] { has_torn_down = true; }) == 0;
  if (const int error =
          coterie::fake::NumberFromEnvironment("FAKE_CUDA_INIT_ERROR", 0))
    return static_cast<CUresult>(error);
  return NumDevices() > 0 ? CUDA_SUCCESS : CUDA_ERROR_NO_DEVICE;
}

CUresult cuDriverGetVersion(int* version) {
  *version = coterie::fake::NumberFromEnvironment("FAKE_CUDA_DRIVER_VERSION",
                                                  CUDA_VERSION);
  return CUDA_SUCCESS;
}

CUresult cuGetErrorName(CUresult error, const char** name) {
  *name = error == CUDA_ERROR_OUT_OF_MEMORY   ? "CUDA_ERROR_OUT_OF_MEMORY"
          : error == CUDA_ERROR_NOT_SUPPORTED ? "CUDA_ERROR_NOT_SUPPORTED"
          : error == CUDA_ERROR_NO_DEVICE     ? "CUDA_ERROR_NO_DEVICE"
                                              : nullptr;
  return *name != nullptr ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuDeviceGetCount(int* count) {
  *count = NumDevices();
  return CUDA_SUCCESS;
}

CUresult cuDeviceGet(CUdevice* device, int ordinal) {
  if (!coterie::fake::IsDevice(ordinal)) return CUDA_ERROR_INVALID_DEVICE;
  *device = ordinal;
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetName(char* name, int size, CUdevice /*device*/) {
  std::snprintf(name, size, "GPU emulated on CPU threads");
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetUuid(CUuuid* uuid, CUdevice device) {
  if (!coterie::fake::IsDevice(device)) return CUDA_ERROR_INVALID_DEVICE;
  const auto bytes = coterie::fake::UuidOf(coterie::fake::GpuOf(device));
  std::memcpy(uuid->bytes, bytes.data(), bytes.size());
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute attribute,
                              CUdevice device) {
  if (!coterie::fake::IsDevice(device)) return CUDA_ERROR_INVALID_DEVICE;
  switch (attribute) {
    case CU_DEVICE_ATTRIBUTE_PCI_DOMAIN_ID:
    case CU_DEVICE_ATTRIBUTE_PCI_DEVICE_ID:
      *value = 0;
      break;
    case CU_DEVICE_ATTRIBUTE_PCI_BUS_ID:
      *value = coterie::fake::PciBusOf(coterie::fake::GpuOf(device));
      break;
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR:
      *value = 9;
      break;
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR:
      *value = 0;
      break;
    case CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT:
      *value = coterie::fake::CpuGrid::kResidentBlocks /
               coterie::cuda::kMostBlocksPerCta;
      break;
    case CU_DEVICE_ATTRIBUTE_HANDLE_TYPE_FABRIC_SUPPORTED:
      *value = coterie::fake::HasFabricHandles();
      break;
    case CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE:
      *value = 512 << 10;
      break;
    case CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED:
    case CU_DEVICE_ATTRIBUTE_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR_SUPPORTED:
    case CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_WITH_CUDA_VMM_SUPPORTED:
      *value = 1;
      break;
    case CU_DEVICE_ATTRIBUTE_MULTICAST_SUPPORTED:
      *value = coterie::fake::NumMulticastSlots() >= 0 &&
               coterie::fake::MachineLinks() == coterie::fake::Links::kNvSwitch;
      break;
    default:
      return CUDA_ERROR_INVALID_VALUE;
  }
  return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice device) {
  *context = coterie::fake::PrimaryContext(device);
  return CUDA_SUCCESS;
}

CUresult cuCtxGetCurrent(CUcontext* context) {
  *context = coterie::fake::CurrentContext();
  return CUDA_SUCCESS;
}

CUresult cuCtxGetDevice(CUdevice* device) {
  *device = coterie::fake::CurrentDevice();
  return *device >= 0 ? CUDA_SUCCESS : CUDA_ERROR_INVALID_CONTEXT;
}

CUresult cuCtxSetCurrent(CUcontext context) {
  if (stack.size > 0) --stack.size;
  return context != nullptr ? cuCtxPushCurrent(context) : CUDA_SUCCESS;
}

CUresult cuCtxPushCurrent(CUcontext context) {
  stack.contexts.at(stack.size++) = context;
  return CUDA_SUCCESS;
}

CUresult cuCtxPopCurrent(CUcontext* context) {
  if (stack.size == 0) return CUDA_ERROR_INVALID_CONTEXT;
  *context = stack.contexts[--stack.size];
  return CUDA_SUCCESS;
}
