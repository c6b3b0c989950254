// Builds RunningReduction on the shared reducers.
#include "runtime/backends/cpu/net/running_reduction.h"

#include <algorithm>

#include "runtime/backends/cpu/common/reduce.h"
#include "runtime/backends/cpu/shm/segment.h"
#include "runtime/base/arithmetic.h"

namespace coterie::cpu::net {
namespace {

template <typename Storage>
constexpr size_t kTotalSize =
    IsNarrowFloat<Storage> ? sizeof(float) : sizeof(Storage);

size_t WideningOf(ElementType type) {
  switch (type) {
#define COTERIE_CASE(enumerator, Storage, name) \
  case ElementType::enumerator:                 \
    return kTotalSize<Storage> / sizeof(Storage);
    COTERIE_FOR_EACH_REDUCIBLE_TYPE(COTERIE_CASE)
#undef COTERIE_CASE
    default:  // Validation refuses to reduce any other type.
      return 1;
  }
}

}  // namespace

RunningReduction::RunningReduction(const Signature& signature, int num_ranks)
    : type_(signature.type),
      reduction_(signature.reduction),
      num_ranks_(num_ranks),
      widening_(WideningOf(type_)) {}

Reduction RunningReduction::ReductionAt(bool is_last) const {
  return reduction_ == Reduction::kAverage && !is_last ? Reduction::kSum
                                                       : reduction_;
}

void RunningReduction::Add(const std::byte* total,
                           absl::Span<const std::byte* const> inputs,
                           bool is_last, std::byte* output, size_t size) const {
  const bool is_whole = total == nullptr && is_last;
  if (widening_ > 1 && !is_whole)
    return AddWidened(total, inputs, is_last, output, size / SizeOf(type_));
  const std::byte* all[1 + shm::kMaxRanks];
  size_t count = 0;
  if (total != nullptr) all[count++] = total;
  for (const std::byte* input : inputs) all[count++] = input;
  Reduce(type_, ReductionAt(is_last), {all, count}, output, size, num_ranks_);
}

// It works in tiles that stay in the first-level cache.
void RunningReduction::AddWidened(const std::byte* total,
                                  absl::Span<const std::byte* const> inputs,
                                  bool is_last, std::byte* output,
                                  size_t count) const {
  constexpr size_t kTile = 2048;
  alignas(kCacheLine) std::byte next[kTile * sizeof(float)];
  alignas(kCacheLine) std::byte last_total[kTile * sizeof(float)];
  const size_t width = SizeOf(type_);
  for (size_t at = 0; at < count; at += kTile) {
    const size_t length = std::min(kTile, count - at);
    std::byte* const sum = is_last ? last_total : output + at * sizeof(float);
    const std::byte* so_far =
        total != nullptr ? total + at * sizeof(float) : nullptr;
    for (const std::byte* const& input : inputs) {
      WidenToF32(type_, input + at * width, so_far != nullptr ? next : sum,
                 length);
      if (so_far != nullptr) {
        Reduce(ElementType::kF32,
               ReductionAt(is_last && &input == &inputs.back()), {so_far, next},
               sum, length * sizeof(float), num_ranks_);
      }
      so_far = sum;
    }
    if (is_last) NarrowFromF32(type_, sum, output + at * width, length);
  }
}

}  // namespace coterie::cpu::net
