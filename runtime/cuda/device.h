#ifndef COTERIE_RUNTIME_CUDA_DEVICE_H_
#define COTERIE_RUNTIME_CUDA_DEVICE_H_

#include <cstddef>
#include <map>
#include <mutex>
#include <string>
#include <utility>

#include "absl/status/statusor.h"
#include "runtime/cuda/driver.h"

namespace coterie::cuda {

// Known without making a context.
struct DeviceProperties {
  int ordinal;
  CUdevice handle;
  std::string name;
  std::string uuid;  // The same in every process.
  int major_capability;
  int minor_capability;
  int num_multiprocessors;
  int l2_cache_size;
  bool can_export_memory;
  int has_multicast;
  int has_rdma;  // For virtual memory.
};

absl::StatusOr<DeviceProperties> QueryDevice(int ordinal);

// A GPU and its primary context, which is the one that frameworks use. Devices
// and their modules last as long as the process, because releasing either waits
// for the whole GPU. Thread-safe.
class Device {
 public:
  static absl::StatusOr<Device*> Get(int ordinal);

  const DeviceProperties& properties() const { return properties_; }
  CUcontext context() const { return context_; }

  // Loads a kernel from a fatbin now. Loaded lazily, at its first launch, it
  // could wait for a kernel that is itself waiting for that launch.
  absl::StatusOr<CUfunction> LoadKernel(const void* fatbin,
                                        const std::string& name);

 private:
  Device(DeviceProperties properties, CUcontext context)
      : properties_(std::move(properties)), context_(context) {}

  const DeviceProperties properties_;
  CUcontext context_;
  std::mutex mutex_;
  std::map<const void*, CUmodule> modules_;
};

// Makes a device current, and keeps this thread's calls from spoiling a graph
// capture that is under way in the process. It puts both back.
class DeviceScope {
 public:
  explicit DeviceScope(const Device& device);
  ~DeviceScope();
  DeviceScope(const DeviceScope&) = delete;
  DeviceScope& operator=(const DeviceScope&) = delete;

 private:
  bool has_pushed_ = false;
  CUstreamCaptureMode capture_mode_ = CU_STREAM_CAPTURE_MODE_RELAXED;
};

}  // namespace coterie::cuda

#endif  // COTERIE_RUNTIME_CUDA_DEVICE_H_
