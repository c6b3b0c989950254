// Hands out parts of a buffer without calling the device, which makes it safe
// while collectives are in flight.
#ifndef COTERIE_TESTS_SUPPORT_ARENA_H_
#define COTERIE_TESTS_SUPPORT_ARENA_H_

#include <cstddef>

#include "clients/common/device.h"
#include "coterie/coterie.h"
#include "tests/support/require.h"

namespace coterie::test {

// Ranks that allocate alike get equal offsets. It must outlive its parts.
class Arena {
 public:
  explicit Arena(Coterie_Buffer space) : space_(space) {}
  Arena(const Arena&) = delete;
  Arena& operator=(const Arena&) = delete;

  size_t size() const { return space_.size; }

  // The space is reused once all of it has been freed.
  client::Device::Memory Allocate(size_t size) {
    constexpr size_t kAlignment = 256;
    REQUIRE(used_ + size <= space_.size);
    std::byte* data = static_cast<std::byte*>(space_.data) + used_;
    used_ += (size / kAlignment + 1) * kAlignment;
    ++live_parts_;
    return {data, [this](std::byte* /*data*/) {
              if (--live_parts_ == 0) used_ = 0;
            }};
  }

 private:
  Coterie_Buffer space_;
  size_t used_ = 0;
  int live_parts_ = 0;
};

}  // namespace coterie::test

#endif  // COTERIE_TESTS_SUPPORT_ARENA_H_
