// A GPU, its properties, and a scope that makes it current.
#ifndef COTERIE_RUNTIME_CUDA_DEVICE_H_
#define COTERIE_RUNTIME_CUDA_DEVICE_H_

#include <cstdint>
#include <map>
#include <mutex>
#include <string>
#include <utility>

#include "absl/status/statusor.h"
#include "runtime/cuda/driver.h"

namespace coterie::cuda {

// A GPU's place on the PCI bus, as one number.
inline uint64_t PciAddress(uint32_t domain, uint32_t bus, uint32_t device) {
  return uint64_t{domain} << 16 | bus << 8 | device;
}

// What the driver says of a GPU. Querying it creates no context.
struct DeviceProperties {
  int ordinal;
  CUdevice handle;
  std::string name;
  std::string uuid;  // The same in every process.
  uint64_t pci_address;
  int major_capability;
  int minor_capability;
  int num_multiprocessors;
  int l2_cache_size;
  // Whether its virtual memory can be exported as a file descriptor.
  bool can_export_memory;
  // Nonzero if it supports multicast objects (NVLS).
  int has_multicast;
  int has_rdma;  // Nonzero if GPUDirect RDMA works on its virtual memory.
};

absl::StatusOr<DeviceProperties> QueryDevice(int ordinal);

// A GPU and its primary context, which is the context that frameworks use. A
// Device and its modules are never freed, because releasing a context or a
// module waits for the whole GPU. Thread-safe.
class Device {
 public:
  // Returns the process's Device for `ordinal`. Call LoadDriver first.
  static absl::StatusOr<Device*> Get(int ordinal);

  const DeviceProperties& properties() const { return properties_; }
  CUcontext context() const { return context_; }

  // Loads the kernel `name` from a fatbin immediately. CUDA's lazy loading, at
  // the first launch, could wait for a running kernel that is itself waiting
  // for that launch.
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

// Makes a device's context current on this thread, and sets the thread's stream
// capture mode to relaxed, so that its driver calls do not invalidate a graph
// capture elsewhere in the process. The destructor restores both.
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
