// What ranks must agree on about a call. Kernels use this header too.
#ifndef COTERIE_RUNTIME_CORE_SIGNATURE_H_
#define COTERIE_RUNTIME_CORE_SIGNATURE_H_

#include <cstdint>
#include <type_traits>

#include "runtime/base/element_type.h"

namespace coterie {

enum class Operation : uint16_t {
  kAllReduce = 1,
  kBroadcast,
  kReduceScatter,
  kAllGather,
  kAllToAll,
  kTransfer,  // One side of a send and its receive.
};

// Where a buffer lies in symmetric memory: a window's number, and an offset in
// it. Zero means in none.
struct Placement {
  static constexpr int kOffsetBits = 40;
  static constexpr uint64_t kLargestOffset = (uint64_t{1} << kOffsetBits) - 1;
  static constexpr uint32_t kLastWindow = UINT64_MAX >> kOffsetBits;

  static constexpr Placement At(uint64_t window, uint64_t offset) {
    return {window << kOffsetBits | offset};
  }

  uint32_t window() const { return static_cast<uint32_t>(bits >> kOffsetBits); }
  uint64_t offset() const { return bits & kLargestOffset; }
  bool operator==(const Placement&) const = default;

  uint64_t bits;
};

// Travels between ranks as it is. Fields that an operation lacks are zero.
struct Signature {
  uint64_t count;
  Operation operation;
  ElementType type;
  Reduction reduction;
  int32_t root;
  // Set only for the buffers that other ranks reach when staging is skipped,
  // and only if all of those are symmetric.
  Placement send;
  Placement recv;

  bool operator==(const Signature&) const = default;

  bool is_symmetric() const { return (send.bits | recv.bits) != 0; }

  // The size of `count` elements.
  uint64_t bytes() const { return count * SizeOf(type); }
};
static_assert(sizeof(Signature) == 32 &&
              std::has_unique_object_representations_v<Signature>);

constexpr bool Reduces(Operation operation) {
  return operation == Operation::kAllReduce ||
         operation == Operation::kReduceScatter;
}

}  // namespace coterie

#endif  // COTERIE_RUNTIME_CORE_SIGNATURE_H_
