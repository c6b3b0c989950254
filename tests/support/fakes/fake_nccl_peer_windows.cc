// The fake NCCL's mappings of other ranks' windows.
#include <fcntl.h>
#include <unistd.h>

#include <cstdint>
#include <cstdlib>
#include <string>
#include <vector>

#include "tests/support/fakes/fake_nccl.h"

namespace coterie::fake {
namespace {

// How another process finds a window.
struct WindowFile {
  pid_t process = getpid();
  int descriptor = -1;
  size_t capacity = 0;  // Of the window's allocation.
  size_t offset = 0;
};

void AbortUnless(CUresult result) {
  if (result != CUDA_SUCCESS) std::abort();
}

std::shared_ptr<void> MapWindowFile(const WindowFile& file, CUdevice device) {
  if (std::getenv("FAKE_NCCL_LSA_LOSES") != nullptr)
    return std::make_shared<char[]>(file.capacity);
  const std::string path = "/proc/" + std::to_string(file.process) + "/fd/" +
                           std::to_string(file.descriptor);
  const intptr_t descriptor = open(path.c_str(), O_RDWR | O_CLOEXEC);
  CUmemGenericAllocationHandle handle = 0;
  AbortUnless(cuMemImportFromShareableHandle(
      &handle, reinterpret_cast<void*>(descriptor),
      CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR));
  close(static_cast<int>(descriptor));
  const size_t size = file.capacity;
  const CUmemAccessDesc access = {{CU_MEM_LOCATION_TYPE_DEVICE, device},
                                  CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
  CUdeviceptr base = 0;
  AbortUnless(cuMemAddressReserve(&base, size, 0, 0, 0));
  AbortUnless(cuMemMap(base, size, 0, handle, 0));
  AbortUnless(cuMemSetAccess(base, size, &access, 1));
  AbortUnless(cuMemRelease(handle));
  return {reinterpret_cast<void*>(base + file.offset), [=](void*) {
            cuMemUnmap(base, size);
            cuMemAddressFree(base, size);
          }};
}

}  // namespace

void MapPeerWindows(const ncclComm& comm, const Transport& transport,
                    ncclWindow_vidmem& window) {
  const int team_size = NumberFromEnvironment("FAKE_NCCL_LSA_SIZE", 1);
  if (team_size == 1) return;
  WindowFile own = {.capacity = window.capacity, .offset = window.offset};
  CUdevice device = 0;
  AbortUnless(cuPointerGetAttribute(
      &device, CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, window.address));
  AbortUnless(cuMemExportToShareableHandle(
      &own.descriptor, window.handle, CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR,
      0));
  std::vector<WindowFile> files(comm.num_ranks);
  const auto gather = [&] {
    client::Communicator_AllGather(
        {.communicator = transport.bootstrap.get(),
         .send = {&own, sizeof own},
         .recv = {files.data(), files.size() * sizeof own},
         .count = sizeof own,
         .element_type = COTERIE_TYPE_U8});
  };
  gather();
  for (int peer = 0; peer < comm.num_ranks; ++peer) {
    if (peer / team_size == comm.rank / team_size)
      window.of_peer[peer] = MapWindowFile(files[peer], device);
  }
  gather();  // Every rank has now opened the descriptor.
  close(own.descriptor);
}

}  // namespace coterie::fake

// NCCL 2.28 lacks the symbol, for which an error has to stand in.
extern "C" ncclResult_t ncclGetPeerDevicePointer(ncclWindow_t window,
                                                 size_t offset, int peer,
                                                 void** address) {
  if (coterie::fake::NcclVersion() < NCCL_VERSION(2, 29, 0))
    return ncclInvalidUsage;
  const auto found = window->of_peer.find(peer);
  *address = found == window->of_peer.end()
                 ? nullptr
                 : static_cast<char*>(found->second.get()) + offset;
  return ncclSuccess;
}
