// Implements CallRing, with a seqlock in each cell.
#include "runtime/fault/flight_recorder/call_ring.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>

#include "absl/strings/str_cat.h"
#include "runtime/collective/call_errors.h"
#include "runtime/collective/thunk_label.h"

namespace coterie {

std::string FlightEntry::ToString() const {
  if (kind == Kind::kHostCall) return std::string(label());
  if (is_one_sided()) {
    return absl::StrCat(
        NameOf(one_sided_kind()),
        kind == Kind::kWaitSignal ? " from rank " : " to rank ", peer,
        signature.root >= 0 ? absl::StrCat(", signal ", signature.root) : "");
  }
  const std::string thunk =
      thunk_id >= 0 ? DescribeThunk(thunk_id, label()) + ", " : "";
  if (kind == Kind::kCollective)
    return thunk + DescribeCollective(sequence, signature);
  return absl::StrCat(thunk, kind == Kind::kSend ? "send " : "receive ",
                      sequence,
                      kind == Kind::kSend ? " to rank " : " from rank ", peer,
                      ", ", coterie::ToString(signature));
}

void CallRing::Append(const FlightEntry& entry) {
  const uint64_t index = num_entries_.load(std::memory_order_relaxed);
  Cell& cell = cells_[index % kCapacity];
  cell.stamp.store(0, std::memory_order_relaxed);
  // Pairs with the fence in Latest: a reader that sees any of the new words
  // also sees that the old stamp is gone.
  std::atomic_thread_fence(std::memory_order_release);
  const auto store_word = [&](size_t at) {
    uint64_t word = 0;
    std::memcpy(&word, reinterpret_cast<const char*>(&entry) + at, sizeof word);
    cell.words[at / sizeof word].store(word, std::memory_order_relaxed);
  };
  constexpr size_t kLabelStart = offsetof(FlightEntry, label_bytes);
  static_assert(kLabelStart % sizeof(uint64_t) == 0);
#pragma GCC unroll 8
  for (size_t at = 0; at < kLabelStart; at += sizeof(uint64_t)) store_word(at);
  for (size_t at = 0; at < entry.label_size; at += sizeof(uint64_t))
    store_word(kLabelStart + at);
  cell.stamp.store(index + 1, std::memory_order_release);
  num_entries_.store(index + 1, std::memory_order_release);
}

std::vector<FlightEntry> CallRing::Latest(uint64_t count) const {
  const uint64_t end = num_entries_.load(std::memory_order_acquire);
  std::vector<FlightEntry> entries;
  for (uint64_t index = end - std::min({end, count, kCapacity}); index < end;
       ++index) {
    const Cell& cell = cells_[index % kCapacity];
    std::array<uint64_t, kNumWords> words{};
    for (size_t i = 0; i < kNumWords; ++i)
      words[i] = cell.words[i].load(std::memory_order_relaxed);
    // Pairs with the fence in Append.
    std::atomic_thread_fence(std::memory_order_acquire);
    if (cell.stamp.load(std::memory_order_relaxed) == index + 1)
      entries.push_back(std::bit_cast<FlightEntry>(words));
  }
  return entries;
}

}  // namespace coterie
