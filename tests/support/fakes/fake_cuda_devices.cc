// Devices and contexts.
#include <array>
#include <cstdio>

#include "runtime/cuda/kernels/kernel.h"
#include "tests/support/fakes/cpu_grid.h"
#include "tests/support/fakes/fake_cuda.h"

struct CUctx_st {};

namespace {

std::array<CUctx_st, 16> primary_contexts;

// Fixed in size, so that it is still there while a thread's destructors run.
struct ContextStack {
  std::array<CUcontext, 16> contexts;
  size_t size;
};
thread_local ContextStack stack;

int NumDevices() {
  const char* count = std::getenv("FAKE_CUDA_DEVICES");
  return count != nullptr ? static_cast<int>(std::strtol(count, nullptr, 10))
                          : 1;
}

}  // namespace

CUcontext coterie::fake::CurrentContext() {
  return stack.size == 0 ? nullptr : stack.contexts[stack.size - 1];
}

CUresult cuInit(unsigned /*flags*/) {
  return NumDevices() > 0 ? CUDA_SUCCESS : CUDA_ERROR_NO_DEVICE;
}

CUresult cuDriverGetVersion(int* version) {
  *version = CUDA_VERSION;
  return CUDA_SUCCESS;
}

CUresult cuGetErrorName(CUresult error, const char** name) {
  *name = error == CUDA_ERROR_OUT_OF_MEMORY ? "CUDA_ERROR_OUT_OF_MEMORY"
          : error == CUDA_ERROR_NO_DEVICE   ? "CUDA_ERROR_NO_DEVICE"
                                            : nullptr;
  return *name != nullptr ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuDeviceGetCount(int* count) {
  *count = NumDevices();
  return CUDA_SUCCESS;
}

CUresult cuDeviceGet(CUdevice* device, int ordinal) {
  if (ordinal < 0 || ordinal >= NumDevices()) return CUDA_ERROR_INVALID_DEVICE;
  *device = ordinal;
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetName(char* name, int size, CUdevice /*device*/) {
  std::snprintf(name, size, "GPU emulated on CPU threads");
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetUuid(CUuuid* uuid, CUdevice device) {
  *uuid = {{static_cast<char>(device)}};
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute attribute,
                              CUdevice /*device*/) {
  switch (attribute) {
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR:
      *value = 9;
      break;
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR:
      *value = 0;
      break;
    case CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT:
      *value = coterie::fake::CpuGrid::kResidentBlocks /
               coterie::cuda::kBlocksPerMultiprocessor;
      break;
    case CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE:
      *value = 512 << 10;
      break;
    case CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED:
    case CU_DEVICE_ATTRIBUTE_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR_SUPPORTED:
      *value = 1;
      break;
    default:
      return CUDA_ERROR_INVALID_VALUE;
  }
  return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice device) {
  *context = &primary_contexts.at(device);
  return CUDA_SUCCESS;
}

CUresult cuCtxGetCurrent(CUcontext* context) {
  *context = coterie::fake::CurrentContext();
  return CUDA_SUCCESS;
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
