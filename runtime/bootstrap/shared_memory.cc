#include "runtime/bootstrap/shared_memory.h"

#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "absl/strings/str_cat.h"

namespace coterie {

absl::StatusOr<UniqueFd> CreateSharedMemory(size_t size) {
  UniqueFd memory(memfd_create("coterie", MFD_CLOEXEC));
  if (!memory.is_valid() ||
      ftruncate(memory.get(), static_cast<off_t>(size)) != 0) {
    return ErrnoError(
        absl::StrCat("cannot make ", size, " bytes of shared memory"));
  }
  return memory;
}

absl::StatusOr<SharedMapping> MapSharedMemory(int descriptor, size_t size,
                                              size_t offset) {
  // Touching a page past the end would be SIGBUS.
  struct stat about{};
  if (fstat(descriptor, &about) != 0)
    return ErrnoError("cannot map shared memory");
  const auto available = static_cast<size_t>(about.st_size);
  if (offset > available || size > available - offset) {
    return absl::InvalidArgumentError(
        absl::StrCat("cannot map ", size, " bytes at offset ", offset,
                     " of shared memory that has ", available));
  }
  void* address = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED,
                       descriptor, static_cast<off_t>(offset));
  if (address == MAP_FAILED) {
    return ErrnoError(
        absl::StrCat("cannot map ", size, " bytes of shared memory"));
  }
  return SharedMapping(static_cast<std::byte*>(address),
                       [size](std::byte* data) { munmap(data, size); });
}

}  // namespace coterie
