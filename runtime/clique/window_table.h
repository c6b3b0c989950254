#ifndef COTERIE_RUNTIME_CLIQUE_WINDOW_TABLE_H_
#define COTERIE_RUNTIME_CLIQUE_WINDOW_TABLE_H_

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <list>
#include <memory>
#include <mutex>

#include "runtime/core/communicator.h"
#include "runtime/core/signature.h"
#include "runtime/core/symmetric_memory.h"

namespace coterie {

// One rank's registrations, or windows, which its collectives notice. All ranks
// register in one order, so a window's number is the same on each. Thread-safe.
class WindowTable {
 public:
  // Where a range lies. `window` is null, and `placement` empty, if in none.
  struct Location {
    std::shared_ptr<const SymmetricMemory> window;
    Placement placement;
  };

  explicit WindowTable(Communicator& communicator)
      : communicator_(communicator) {}

  // The window leaves the table with the last copy of the result, which must
  // not outlive the table. Its mappings stay until no launch can be using them.
  std::shared_ptr<const SymmetricMemory> Add(SymmetricMemory memory);

  // The oldest window that holds all of the range. Allocates nothing.
  Location Find(const std::byte* data, size_t size) const {
    return size == 0 || is_empty_.load(std::memory_order_relaxed)
               ? Location{}
               : Search(data, size);
  }

  // Of this rank's registered ranges.
  size_t total_size() const;

 private:
  struct Entry {
    uint32_t number;
    std::shared_ptr<const SymmetricMemory> memory;
    std::weak_ptr<const SymmetricMemory> shared;
  };

  Location Search(const std::byte* data, size_t size) const;

  Communicator& communicator_;
  mutable std::mutex mutex_;
  uint32_t last_number_ = 0;
  std::list<Entry> windows_;
  std::atomic<bool> is_empty_ = true;
};

}  // namespace coterie

#endif  // COTERIE_RUNTIME_CLIQUE_WINDOW_TABLE_H_
