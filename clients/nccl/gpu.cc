// Calls the CUDA driver for contexts, events and scratch memory.
#include "clients/nccl/gpu.h"

#include <string>

#include "clients/common/cuda_driver.h"
#include "clients/nccl/errors.h"
#include "coterie/coterie.hpp"

namespace coterie::drop_in {
namespace {

int CountGpus() {
  try {
    int count = 0;
    COTERIE_CU(cuInit, 0);
    COTERIE_CU(cuDeviceGetCount, &count);
    return count;
  } catch (const client::Error& error) {
    throw Error(ncclUnhandledCudaError, error.what());
  }
}

}  // namespace

Gpu Gpu::At(int ordinal) {
  if (const int count = CountGpus(); ordinal < 0 || ordinal >= count) {
    Refuse("there is no device " + std::to_string(ordinal) + " among the " +
           std::to_string(count) + " in view");
  }
  Gpu gpu = {ordinal};
  CUdevice device = 0;
  COTERIE_CU(cuDeviceGet, &device, ordinal);
  COTERIE_CU(cuDevicePrimaryCtxRetain, &gpu.context, device);
  COTERIE_CU(cuDeviceGetUuid, &gpu.uuid, device);
  return gpu;
}

Gpu Gpu::Current() {
  const int count = CountGpus();
  CUcontext context = nullptr;
  COTERIE_CU(cuCtxGetCurrent, &context);
  if (context == nullptr) return At(0);
  CUdevice current = 0;
  COTERIE_CU(cuCtxGetDevice, &current);
  int ordinal = 0;
  for (CUdevice device = 0; ordinal < count; ++ordinal) {
    COTERIE_CU(cuDeviceGet, &device, ordinal);
    if (device == current) break;
  }
  return At(ordinal);
}

GpuScope::GpuScope(const Gpu& gpu) {
  COTERIE_CU(cuCtxPushCurrent, gpu.context);
}

GpuScope::~GpuScope() {
  CUcontext popped = nullptr;
  COTERIE_CU_FUNCTION(cuCtxPopCurrent)(&popped);
}

CudaEvent MakeEvent() {
  CUevent event = nullptr;
  COTERIE_CU(cuEventCreate, &event, CU_EVENT_DISABLE_TIMING);
  return {event, COTERIE_CU_FUNCTION(cuEventDestroy)};
}

void OrderStreams(CUstream leader, CUstream follower) {
  const CudaEvent event = MakeEvent();
  COTERIE_CU(cuEventRecord, event.get(), leader);
  COTERIE_CU(cuStreamWaitEvent, follower, event.get(), 0);
}

Scratch AllocateScratch(size_t size, CUstream stream) {
  CUdeviceptr address = 0;
  COTERIE_CU(cuMemAllocAsync, &address, size, stream);
  return {reinterpret_cast<std::byte*>(address), {stream}};
}

void FreeOnStream::operator()(std::byte* data) const {
  COTERIE_CU_FUNCTION(cuMemFreeAsync)(reinterpret_cast<CUdeviceptr>(data),
                                      stream);
}

}  // namespace coterie::drop_in
