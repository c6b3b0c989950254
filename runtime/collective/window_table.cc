// Adds windows to a rank's table, and searches it.
#include "runtime/collective/window_table.h"

#include <algorithm>
#include <utility>

#include "runtime/base/ranges.h"

namespace coterie {

std::shared_ptr<const SymmetricMemory> WindowTable::Add(
    SymmetricMemory memory) {
  auto owner = std::make_shared<const SymmetricMemory>(std::move(memory));
  const SymmetricMemory* added = owner.get();
  total_size_ += added->size;
  std::shared_ptr<const SymmetricMemory> window(
      added, [this, owner = std::move(owner)](const void*) mutable {
        total_size_ -= owner->size;
        owner->EndMulticastCharge();
        // A BatchBuilder holds a launch's windows until the backend has counted
        // the launch. `retire_` keeps the memory until all launches counted so
        // far have ended, which therefore includes every launch that uses this
        // window.
        retire_(std::move(owner));
      });

  std::erase_if(entries_,
                [](const Entry& entry) { return entry.window.expired(); });
  last_number_ = last_number_ % Placement::kLastWindow + 1;
  entries_.push_back({last_number_, added->data(), added->size, window});
  UpdateBounds();
  return window;
}

void WindowTable::UpdateBounds() {
  lowest_ = UINTPTR_MAX;
  highest_ = 0;
  for (const Entry& entry : entries_) {
    const auto start = reinterpret_cast<uintptr_t>(entry.data);
    lowest_ = std::min(lowest_, start);
    highest_ = std::max(highest_, start + entry.size);
  }
}

WindowTable::Location WindowTable::Search(const std::byte* data,
                                          size_t size) const {
  for (const Entry& entry : entries_) {
    if (!Holds(entry.data, entry.size, data, size)) continue;
    if (auto window = entry.window.lock()) {
      return {std::move(window),
              Placement::At(entry.number, data - entry.data)};
    }
  }
  return {};
}

}  // namespace coterie
