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

// Travels between ranks as it is. Fields that an operation lacks are zero.
struct Signature {
  uint64_t count;
  Operation operation;
  ElementType type;
  Reduction reduction;
  int32_t root;

  bool operator==(const Signature&) const = default;

  // The size of `count` elements.
  uint64_t bytes() const { return count * SizeOf(type); }
};
static_assert(sizeof(Signature) == 16 &&
              std::has_unique_object_representations_v<Signature>);

constexpr bool Reduces(Operation operation) {
  return operation == Operation::kAllReduce ||
         operation == Operation::kReduceScatter;
}

}  // namespace coterie

#endif  // COTERIE_RUNTIME_CORE_SIGNATURE_H_
