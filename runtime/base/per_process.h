#ifndef COTERIE_RUNTIME_BASE_PER_PROCESS_H_
#define COTERIE_RUNTIME_BASE_PER_PROCESS_H_

#include <atomic>
#include <cstdint>
#include <memory>

#include "runtime/base/posix.h"

namespace coterie {

// The process's one T. It is never destroyed, since other threads may go on
// during exit. A forked child gets a new one: its parent's may have been locked
// by a thread that the child lacks.
template <typename T>
T& PerProcess() {
  struct Instance {
    uint32_t generation = ForkGeneration();
    T value;
  };
  static std::atomic<Instance*> current = nullptr;
  Instance* seen = current.load();
  if (seen != nullptr && seen->generation == ForkGeneration())
    return seen->value;
  auto fresh = std::make_unique<Instance>();
  return current.compare_exchange_strong(seen, fresh.get())
             ? fresh.release()->value
             : seen->value;
}

}  // namespace coterie

#endif  // COTERIE_RUNTIME_BASE_PER_PROCESS_H_
