#include "runtime/clique/window_table.h"

#include <utility>

#include "runtime/base/host_device.h"

namespace coterie {

std::shared_ptr<const SymmetricMemory> WindowTable::Add(
    SymmetricMemory memory) {
  std::list<Entry> added;
  const auto entry = added.insert(
      added.end(),
      {.memory = std::make_shared<SymmetricMemory>(std::move(memory))});
  std::shared_ptr<const SymmetricMemory> shared(
      entry->memory.get(), [this, entry](const void*) {
        std::unique_lock lock(mutex_);
        std::shared_ptr<const void> unused = std::move(entry->memory);
        windows_.erase(entry);
        is_empty_ = windows_.empty();
        lock.unlock();
        // A launch holds its windows until it is counted, so none is missed.
        communicator_.Retire(std::move(unused));
        communicator_.Sweep();
      });
  const std::scoped_lock lock(mutex_);
  last_number_ = last_number_ % Placement::kLastWindow + 1;
  entry->number = last_number_;
  entry->shared = shared;
  windows_.splice(windows_.end(), added);
  is_empty_ = false;
  return shared;
}

size_t WindowTable::total_size() const {
  const std::scoped_lock lock(mutex_);
  size_t total = 0;
  for (const Entry& entry : windows_) total += entry.memory->size;
  return total;
}

WindowTable::Location WindowTable::Search(const std::byte* data,
                                          size_t size) const {
  const std::scoped_lock lock(mutex_);
  for (const Entry& entry : windows_) {
    if (!Holds(entry.memory->data(), entry.memory->size, data, size)) continue;
    if (auto window = entry.shared.lock()) {
      return {std::move(window),
              Placement::At(entry.number, data - entry.memory->data())};
    }
  }
  return {};
}

}  // namespace coterie
