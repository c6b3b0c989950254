// Queries GPUs, retains their primary contexts, and loads kernels.
#include "runtime/cuda/device.h"

#include <array>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "runtime/base/status_macros.h"

namespace coterie::cuda {
namespace {

// Without machine code for a GPU, the driver must compile the kernels' PTX.
// That takes a driver as new as the toolkit, minor version included.
absl::Status KernelLoadError(const DeviceProperties& gpu, CUresult result) {
  absl::Status error = DriverError(result, "cuModuleLoadData");
  if (result == CUDA_ERROR_OUT_OF_MEMORY) return error;
  const std::string architecture =
      absl::StrCat(gpu.major_capability, gpu.minor_capability);
  return absl::UnavailableError(absl::StrCat(
      "the ", gpu.name, " (sm_", architecture,
      ") cannot load Coterie's kernels, which every GPU backend needs, nccl "
      "too: ",
      error.message(), "; ",
      result == CUDA_ERROR_UNSUPPORTED_PTX_VERSION
          ? absl::StrCat("use a driver for CUDA ", FormatVersion(CUDA_VERSION),
                         " or newer, or ")
          : "",
      "build the plugin with -Dgpu_architectures=", architecture));
}

}  // namespace

absl::StatusOr<DeviceProperties> QueryDevice(int ordinal) {
  DeviceProperties found = {.ordinal = ordinal};
  COTERIE_RETURN_IF_ERROR(COTERIE_CUDA(cuDeviceGet, &found.handle, ordinal));

  std::array<char, 256> name{};
  COTERIE_RETURN_IF_ERROR(COTERIE_CUDA(cuDeviceGetName, name.data(),
                                       name.size() - 1, found.handle));
  found.name = name.data();
  CUuuid uuid{};
  COTERIE_RETURN_IF_ERROR(COTERIE_CUDA(cuDeviceGetUuid, &uuid, found.handle));
  found.uuid = absl::BytesToHexString({uuid.bytes, sizeof uuid.bytes});

  int has_virtual_memory = 0;
  int has_descriptors = 0;
  int pci_domain = 0;
  int pci_bus = 0;
  int pci_device = 0;
  const std::pair<CUdevice_attribute, int*> attributes[] = {
      {CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, &found.major_capability},
      {CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, &found.minor_capability},
      {CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, &found.num_multiprocessors},
      {CU_DEVICE_ATTRIBUTE_MULTICAST_SUPPORTED, &found.has_multicast},
      {CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_WITH_CUDA_VMM_SUPPORTED,
       &found.has_rdma},
      {CU_DEVICE_ATTRIBUTE_PCI_DOMAIN_ID, &pci_domain},
      {CU_DEVICE_ATTRIBUTE_PCI_BUS_ID, &pci_bus},
      {CU_DEVICE_ATTRIBUTE_PCI_DEVICE_ID, &pci_device},
      {CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE, &found.l2_cache_size},
      {CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED,
       &has_virtual_memory},
      {CU_DEVICE_ATTRIBUTE_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR_SUPPORTED,
       &has_descriptors}};
  for (const auto& [attribute, value] : attributes) {
    COTERIE_RETURN_IF_ERROR(
        COTERIE_CUDA(cuDeviceGetAttribute, value, attribute, found.handle));
  }
  found.pci_address = PciAddress(pci_domain, pci_bus, pci_device);
  found.can_export_memory = has_virtual_memory != 0 && has_descriptors != 0;
  return found;
}

absl::StatusOr<Device*> Device::Get(int ordinal) {
  static auto& mutex = *new std::mutex;
  static auto& devices = *new std::map<int, Device*>;

  const std::scoped_lock lock(mutex);
  Device*& device = devices[ordinal];
  if (device == nullptr) {
    COTERIE_ASSIGN_OR_RETURN(DeviceProperties properties, QueryDevice(ordinal));
    CUcontext context = nullptr;
    COTERIE_RETURN_IF_ERROR(
        COTERIE_CUDA(cuDevicePrimaryCtxRetain, &context, properties.handle));
    device = new Device(std::move(properties), context);
  }
  return device;
}

absl::StatusOr<CUfunction> Device::LoadKernel(const void* fatbin,
                                              const std::string& name) {
  const DeviceScope scope(*this);
  const std::scoped_lock lock(mutex_);
  if (!modules_.contains(fatbin)) {
    CUmodule module = nullptr;
    const CUresult result = TheDriver().cuModuleLoadData(&module, fatbin);
    if (result != CUDA_SUCCESS) return KernelLoadError(properties_, result);
    modules_[fatbin] = module;
  }
  CUfunction kernel = nullptr;
  COTERIE_RETURN_IF_ERROR(COTERIE_CUDA(cuModuleGetFunction, &kernel,
                                       modules_[fatbin], name.c_str()));
  return kernel;
}

// Errors are ignored here. If one of these calls fails, the driver calls inside
// the scope fail too, and report the reason.
DeviceScope::DeviceScope(const Device& device) {
  CUcontext current = nullptr;
  TheDriver().cuCtxGetCurrent(&current);
  has_pushed_ = current != device.context() &&
                TheDriver().cuCtxPushCurrent(device.context()) == CUDA_SUCCESS;
  TheDriver().cuThreadExchangeStreamCaptureMode(&capture_mode_);
}

DeviceScope::~DeviceScope() {
  TheDriver().cuThreadExchangeStreamCaptureMode(&capture_mode_);
  CUcontext popped = nullptr;
  if (has_pushed_) TheDriver().cuCtxPopCurrent(&popped);
}

}  // namespace coterie::cuda
