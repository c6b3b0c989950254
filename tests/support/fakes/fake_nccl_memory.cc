// The fake NCCL's allocator, which gives virtual memory that can be exported.
#include "tests/support/fakes/fake_nccl.h"

ncclResult_t ncclMemAlloc(void** data, size_t size) {
  const CUmemLocation location = {CU_MEM_LOCATION_TYPE_DEVICE,
                                  coterie::fake::CurrentDevice()};
  const CUmemAllocationProp properties = {
      .type = CU_MEM_ALLOCATION_TYPE_PINNED,
      .requestedHandleTypes = CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR,
      .location = location};
  const CUmemAccessDesc access = {location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
  size_t unit = 1;
  cuMemGetAllocationGranularity(&unit, &properties,
                                CU_MEM_ALLOC_GRANULARITY_RECOMMENDED);
  size = (size + unit - 1) / unit * unit;
  CUmemGenericAllocationHandle handle = 0;
  CUdeviceptr address = 0;
  if (cuMemCreate(&handle, size, &properties, 0) != CUDA_SUCCESS ||
      cuMemAddressReserve(&address, size, unit, 0, 0) != CUDA_SUCCESS ||
      cuMemMap(address, size, 0, handle, 0) != CUDA_SUCCESS ||
      cuMemSetAccess(address, size, &access, 1) != CUDA_SUCCESS ||
      cuMemRelease(handle) != CUDA_SUCCESS)
    return ncclUnhandledCudaError;
  *data = reinterpret_cast<void*>(address);
  return ncclSuccess;
}

ncclResult_t ncclMemFree(void* data) {
  const auto address = reinterpret_cast<CUdeviceptr>(data);
  size_t size = 0;
  return cuMemGetAddressRange(nullptr, &size, address) == CUDA_SUCCESS &&
                 cuMemUnmap(address, size) == CUDA_SUCCESS &&
                 cuMemAddressFree(address, size) == CUDA_SUCCESS
             ? ncclSuccess
             : ncclUnhandledCudaError;
}
