// Host memory that a framework could share by itself.
#ifndef COTERIE_TESTS_SUPPORT_MAPPED_FILE_H_
#define COTERIE_TESTS_SUPPORT_MAPPED_FILE_H_

#include <sys/mman.h>
#include <unistd.h>

#include <cstddef>
#include <cstdint>

#include "coterie/coterie.h"
#include "tests/support/require.h"

namespace coterie::test {

// A file without a name, mapped whole.
struct MappedFile {
  explicit MappedFile(size_t size, int sharing = MAP_SHARED) {
    REQUIRE(ftruncate(descriptor, size) == 0);
    range = {
        mmap(nullptr, size, PROT_READ | PROT_WRITE, sharing, descriptor, 0),
        size};
    REQUIRE(range.data != MAP_FAILED);
  }
  MappedFile(const MappedFile&) = delete;
  MappedFile& operator=(const MappedFile&) = delete;
  ~MappedFile() {
    munmap(range.data, range.size);
    close(descriptor);
  }

  const int32_t descriptor = memfd_create("range", MFD_CLOEXEC);
  Coterie_Buffer range;
};

}  // namespace coterie::test

#endif  // COTERIE_TESTS_SUPPORT_MAPPED_FILE_H_
