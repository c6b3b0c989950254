// The signature of a call: everything about it that the ranks must agree on.
// Kernels include this header too.
#ifndef COTERIE_RUNTIME_COLLECTIVE_SIGNATURE_H_
#define COTERIE_RUNTIME_COLLECTIVE_SIGNATURE_H_

#include <cstdint>
#include <type_traits>

#include "runtime/base/element_type.h"
#include "runtime/collective/operation.h"

namespace coterie {

// The most ranks that a clique can have, on any backend.
inline constexpr int kMaxCliqueSize = 1 << 20;

// Where a buffer lies in symmetric memory: the number of its window (a range
// that all ranks have registered), and its offset in that window. Zero means
// that the buffer is in no window.
struct Placement {
  static constexpr int kOffsetBits = 40;
  static constexpr uint64_t kLargestOffset = (uint64_t{1} << kOffsetBits) - 1;
  static constexpr uint32_t kLastWindow = UINT64_MAX >> kOffsetBits;

  static constexpr Placement At(uint64_t window, uint64_t offset) {
    return {window << kOffsetBits | offset};
  }

  // Marks a buffer that is in no window, but that NCCL registers because the
  // call is captured in a graph. It appears only in the signatures that ranks
  // compare before NCCL runs such a call.
  static constexpr Placement RegisteredByGraph() { return At(0, 1); }

  uint32_t window() const { return static_cast<uint32_t>(bits >> kOffsetBits); }
  uint64_t offset() const { return bits & kLargestOffset; }
  bool operator==(const Placement&) const = default;

  uint64_t bits;
};

// A signature travels between ranks byte for byte. Fields that an operation
// lacks are zero.
struct Signature {
  // If the operation has a count for each rank (HasSharedCounts), `count` is
  // the sum of the counts. Such an operation has no root, so `root` holds a
  // hash of the counts instead. In an operation that Normalizes, `root` holds
  // the number of elements in a row.
  uint64_t count;
  Operation operation;
  ElementType type;
  Reduction reduction;
  int32_t root;
  // Where the buffers lie in symmetric memory. A placement is set only for a
  // buffer that other ranks would read or write directly, and only if all such
  // buffers of the call are symmetric.
  Placement send;
  Placement recv;

  bool operator==(const Signature&) const = default;

  bool is_symmetric() const { return (send.bits | recv.bits) != 0; }

  // The type whose kernel runs the call's reduction.
  ElementType reduced_as() const { return ReducedAs(type, reduction); }

  // The size of `count` elements, in bytes.
  uint64_t bytes() const { return count * SizeOf(type); }

  // The bytes of a row, in an operation that Normalizes.
  uint64_t row_size() const { return root * SizeOf(type); }
};
static_assert(sizeof(Signature) == 32 &&
              std::has_unique_object_representations_v<Signature>);

// A Signature as plain words, for hashing and comparing.
struct SignatureWords {
  static constexpr int kCount = sizeof(Signature) / sizeof(uint64_t);

  uint64_t at[kCount];
};

// The bytes of the larger of a rank's two buffers. Benchmarks and tuning rules
// call that the size of the message.
inline uint64_t MessageSize(const Signature& signature, int num_ranks) {
  const Operation operation = signature.operation;
  const bool counts_one_block = (Scatters(operation) || Gathers(operation)) &&
                                !HasSharedCounts(operation);
  return signature.bytes() * (counts_one_block ? num_ranks : 1);
}

}  // namespace coterie

#endif  // COTERIE_RUNTIME_COLLECTIVE_SIGNATURE_H_
