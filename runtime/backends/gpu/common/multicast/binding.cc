// Makes the driver's calls that create, bind and map a multicast object.
#include "runtime/backends/gpu/common/multicast/binding.h"

#include "absl/strings/str_cat.h"
#include "runtime/base/ranges.h"
#include "runtime/base/status_macros.h"

namespace coterie::gpu {

MulticastBinding::~MulticastBinding() {
  const cuda::DeviceScope scope(device_);
  mapping_.reset();
  for (const Part& part : bound_) {
    cuda::TheDriver().cuMulticastUnbind(*object_, device_.properties().handle,
                                        part.offset, part.size);
  }
}

absl::Status MulticastBinding::Plan(const MemoryRange& range, int num_ranks) {
  COTERIE_ASSIGN_OR_RETURN(backing_, FindBacking(device_, range));
  if (!backing_.is_exportable || !backing_.holds_range) {
    return absl::FailedPreconditionError(
        "multicast needs one allocation of exportable virtual memory, as from "
        "Allocation_Create");
  }
  properties_ = {.numDevices = static_cast<unsigned>(num_ranks),
                 .size = range.size,
                 .handleTypes = CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR};
  COTERIE_RETURN_IF_ERROR(COTERIE_CUDA(cuMulticastGetGranularity, &granule_,
                                       &properties_,
                                       CU_MULTICAST_GRANULARITY_MINIMUM));
  if (RoundUp(backing_.offset + range.size, granule_) > backing_.size) {
    return absl::FailedPreconditionError(
        absl::StrCat("multicast needs an allocation that is a multiple of ",
                     granule_, " bytes"));
  }
  properties_.size =
      RoundUp(offset_in_granule() + range.size, granule_) + granule_;
  return absl::OkStatus();
}

absl::StatusOr<UniqueFd> MulticastBinding::Create() {
  CUmemGenericAllocationHandle handle = 0;
  COTERIE_RETURN_IF_ERROR(
      COTERIE_CUDA(cuMulticastCreate, &handle, &properties_));
  object_ = cuda::OwnPhysical(device_, handle);
  return cuda::ExportPhysical(object_);
}

absl::Status MulticastBinding::Import(const UniqueFd& descriptor) {
  COTERIE_ASSIGN_OR_RETURN(object_,
                           cuda::ImportPhysical(device_, descriptor.get()));
  return absl::OkStatus();
}

absl::Status MulticastBinding::AddDevice() const {
  return COTERIE_CUDA(cuMulticastAddDevice, *object_,
                      device_.properties().handle);
}

absl::Status MulticastBinding::BindAndMap(const cuda::PhysicalMemory& scratch) {
  const size_t end_of_range = properties_.size - granule_;
  const Part parts[] = {{0, end_of_range, backing_.physical,
                         backing_.offset - offset_in_granule()},
                        {end_of_range, granule_, scratch, 0}};
  for (const Part& part : parts) {
    COTERIE_RETURN_IF_ERROR(COTERIE_CUDA(cuMulticastBindMem, *object_,
                                         part.offset, *part.memory,
                                         part.memory_offset, part.size, 0));
    bound_.push_back(part);
  }
  COTERIE_ASSIGN_OR_RETURN(
      mapping_, cuda::VirtualMemory::Map(object_, properties_.size, {&device_},
                                         granule_));
  return absl::OkStatus();
}

}  // namespace coterie::gpu
