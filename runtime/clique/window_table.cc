#include "runtime/clique/window_table.h"

#include <utility>

#include "runtime/base/host_device.h"

namespace coterie {

std::shared_ptr<const SymmetricMemory> WindowTable::Add(
    SymmetricMemory memory) {
  std::list<Entry> added;
  const auto entry = added.insert(added.end(), {.memory = std::move(memory)});
  std::shared_ptr<const SymmetricMemory> shared(
      &entry->memory, [this, entry](const void*) {
        {
          const std::scoped_lock lock(mutex_);
          retired_.splice(retired_.end(), windows_, entry);
          is_empty_ = windows_.empty();
        }
        Sweep();
      });

  const std::scoped_lock lock(mutex_);
  last_number_ = last_number_ % Placement::kLastWindow + 1;
  entry->number = last_number_;
  entry->shared = shared;
  windows_.splice(windows_.end(), added);
  is_empty_ = false;
  return shared;
}

WindowTable::Location WindowTable::Search(const std::byte* data,
                                          size_t size) const {
  const std::scoped_lock lock(mutex_);
  for (const Entry& entry : windows_) {
    if (!Holds(entry.memory.data(), entry.memory.size, data, size)) continue;
    if (auto window = entry.shared.lock()) {
      return {std::move(window),
              Placement::At(entry.number, data - entry.memory.data())};
    }
  }
  return {};
}

void WindowTable::Sweep() {
  // One sweep at a time, so that when this one returns, an earlier one has too.
  const std::scoped_lock sweep_lock(sweep_mutex_);
  std::list<Entry> freed;
  const std::scoped_lock lock(mutex_);
  // A launch holds its windows until it counts as work, so none is missed here.
  if (!retired_.empty() && communicator_.IsIdle()) freed.swap(retired_);
}

}  // namespace coterie
