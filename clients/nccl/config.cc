// Copies and reads a communicator's configuration.
#include "clients/nccl/config.h"

#include <algorithm>
#include <cstring>

#include "clients/nccl/errors.h"
#include "clients/nccl/variables.h"

namespace coterie::drop_in {

size_t CheckInitialized(const void* versioned_struct, const char* name) {
  constexpr unsigned kMagic = 0xcafebeef;
  constexpr size_t kLargestSize = 4096;
  struct {
    size_t size;
    unsigned magic;
    unsigned version;
  } start = {};
  std::memcpy(&start, versioned_struct, sizeof start);
  if (start.magic != kMagic || start.size < sizeof start ||
      start.size > kLargestSize)
    Refuse(std::string(name) + " was not set from its initializer in nccl.h");
  return start.size;
}

Config::Config(const ncclConfig_t* given) {
  if (given != nullptr) {
    // The fields that an older caller lacks are left at zero.
    const size_t size = CheckInitialized(given, "config");
    storage_.resize((size / sizeof *given) + 1);
    ncclConfig_t& copy = storage_[0];
    std::memcpy(storage_.data(), given, size);
    if (copy.netName != nullptr)
      copy.netName = net_name_.assign(copy.netName).c_str();
    if (copy.commName != nullptr)
      copy.commName = comm_name_.assign(copy.commName).c_str();
    copy_ = &copy;
    is_blocking_ = copy.blocking != 0;
    max_blocks_ = std::max(copy.maxCTAs, 0);
  }
  const std::string blocking = Variable("NCCL_COMM_BLOCKING");
  if (blocking == "0" || blocking == "1") is_blocking_ = blocking == "1";
}

}  // namespace coterie::drop_in
