// A timeout that can change while its users hold it.
#ifndef COTERIE_RUNTIME_BASE_SHARED_TIMEOUT_H_
#define COTERIE_RUNTIME_BASE_SHARED_TIMEOUT_H_

#include <atomic>
#include <memory>

#include "runtime/base/deadline.h"

namespace coterie {

// A handle on a clique's timeout. All copies share one value, so they all see a
// Set. A wait reads the value once, and quotes that reading in its error.
// Thread-safe.
class SharedTimeout {
 public:
  explicit SharedTimeout(Duration timeout)
      : value_(std::make_shared<std::atomic<Duration>>(timeout)) {}

  Duration get() const { return value_->load(std::memory_order_relaxed); }
  void Set(Duration timeout) {
    value_->store(timeout, std::memory_order_relaxed);
  }

 private:
  std::shared_ptr<std::atomic<Duration>> value_;
};

}  // namespace coterie

#endif  // COTERIE_RUNTIME_BASE_SHARED_TIMEOUT_H_
