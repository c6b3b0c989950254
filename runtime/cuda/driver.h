// The CUDA driver API, loaded at run time so that the plugin also works on
// machines without a GPU. Thread-safe.
#ifndef COTERIE_RUNTIME_CUDA_DRIVER_H_
#define COTERIE_RUNTIME_CUDA_DRIVER_H_

#include <cuda.h>

#include <string>

#include "absl/status/statusor.h"

// Calls a driver function and returns its result as an absl::Status. LoadDriver
// must have succeeded.
#define COTERIE_CUDA(function, ...) \
  ::coterie::cuda::ToStatus(        \
      ::coterie::cuda::TheDriver().function(__VA_ARGS__), #function)

// Applies X to every driver function that the plugin calls. The macros of
// cuda.h map each name to its current version, such as cuMemAlloc_v2.
#define COTERIE_FOR_EACH_DRIVER_FUNCTION(X) \
  X(cuCtxEnablePeerAccess)                  \
  X(cuCtxGetCurrent)                        \
  X(cuCtxPopCurrent)                        \
  X(cuCtxPushCurrent)                       \
  X(cuDeviceCanAccessPeer)                  \
  X(cuDeviceGet)                            \
  X(cuDeviceGetAttribute)                   \
  X(cuDeviceGetCount)                       \
  X(cuDeviceGetName)                        \
  X(cuDeviceGetUuid)                        \
  X(cuDevicePrimaryCtxRetain)               \
  X(cuDriverGetVersion)                     \
  X(cuEventCreate)                          \
  X(cuEventDestroy)                         \
  X(cuEventQuery)                           \
  X(cuEventRecord)                          \
  X(cuFuncGetAttribute)                     \
  X(cuGetErrorName)                         \
  X(cuGraphAddDependencies)                 \
  X(cuGraphAddEventRecordNode)              \
  X(cuGraphNodeGetDependencies)             \
  X(cuGraphRemoveDependencies)              \
  X(cuGraphRetainUserObject)                \
  X(cuInit)                                 \
  X(cuIpcCloseMemHandle)                    \
  X(cuIpcGetMemHandle)                      \
  X(cuIpcOpenMemHandle)                     \
  X(cuLaunchKernel)                         \
  X(cuMemAddressFree)                       \
  X(cuMemAddressReserve)                    \
  X(cuMemAlloc)                             \
  X(cuMemCreate)                            \
  X(cuMemExportToShareableHandle)           \
  X(cuMemFree)                              \
  X(cuMemGetAddressRange)                   \
  X(cuMemGetAllocationGranularity)          \
  X(cuMemGetAllocationPropertiesFromHandle) \
  X(cuMemHostAlloc)                         \
  X(cuMemHostGetDevicePointer)              \
  X(cuMemHostRegister)                      \
  X(cuMemHostUnregister)                    \
  X(cuMemImportFromShareableHandle)         \
  X(cuMemMap)                               \
  X(cuMemRelease)                           \
  X(cuMemRetainAllocationHandle)            \
  X(cuMemSetAccess)                         \
  X(cuMemUnmap)                             \
  X(cuMemcpyDtoDAsync)                      \
  X(cuMemcpyDtoHAsync)                      \
  X(cuMemcpyHtoDAsync)                      \
  X(cuMemsetD8Async)                        \
  X(cuModuleGetFunction)                    \
  X(cuModuleLoadData)                       \
  X(cuMulticastAddDevice)                   \
  X(cuMulticastBindMem)                     \
  X(cuMulticastCreate)                      \
  X(cuMulticastGetGranularity)              \
  X(cuMulticastUnbind)                      \
  X(cuPointerGetAttribute)                  \
  X(cuStreamCreate)                         \
  X(cuStreamDestroy)                        \
  X(cuStreamGetCaptureInfo)                 \
  X(cuStreamGetDevice)                      \
  X(cuStreamGetId)                          \
  X(cuStreamUpdateCaptureDependencies)      \
  X(cuStreamWaitEvent)                      \
  X(cuStreamWriteValue32)                   \
  X(cuThreadExchangeStreamCaptureMode)      \
  X(cuUserObjectCreate)                     \
  X(cuUserObjectRelease)

namespace coterie::cuda {

struct Driver {
#define COTERIE_DECLARE_POINTER(function) decltype(&::function) function;
  COTERIE_FOR_EACH_DRIVER_FUNCTION(COTERIE_DECLARE_POINTER)
#undef COTERIE_DECLARE_POINTER
};

struct DriverInfo {
  std::string description;  // Such as "CUDA 13.0 from /usr/lib/libcuda.so.1".
  int num_devices;
};

// Loads and initializes the driver. Later calls return the first call's result.
// The error's code is Unavailable if there is no driver or no GPU, and
// FailedPrecondition if there is a GPU whose driver is too old. Any other code
// means that the driver has failed to start.
absl::StatusOr<DriverInfo> LoadDriver();

// Turns a version such as 12080 into "12.8".
std::string FormatVersion(int version);

// Returns the driver's functions, which are valid once LoadDriver has
// succeeded.
const Driver& TheDriver();

[[gnu::cold]] absl::Status DriverError(CUresult result, const char* function);

inline absl::Status ToStatus(CUresult result, const char* function) {
  return result == CUDA_SUCCESS ? absl::OkStatus()
                                : DriverError(result, function);
}

inline CUdeviceptr AddressOf(const void* pointer) {
  return reinterpret_cast<CUdeviceptr>(pointer);
}

}  // namespace coterie::cuda

#endif  // COTERIE_RUNTIME_CUDA_DRIVER_H_
