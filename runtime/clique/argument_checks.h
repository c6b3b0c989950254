// The checks that calls are made of. Each failure is InvalidArgument, and names
// the field. Success allocates nothing.
#ifndef COTERIE_RUNTIME_CLIQUE_ARGUMENT_CHECKS_H_
#define COTERIE_RUNTIME_CLIQUE_ARGUMENT_CHECKS_H_

#include <cstddef>
#include <cstdint>

#include "absl/status/statusor.h"
#include "runtime/clique/calls.h"
#include "runtime/core/signature.h"

namespace coterie {

// A field, or an entry of one that is a list.
struct Field {
  const char* name;
  int index = -1;
};

// The part of a buffer that a call uses.
struct Extent {
  Field field;
  std::byte* data;
  size_t size;

  uintptr_t begin() const { return reinterpret_cast<uintptr_t>(data); }
  uintptr_t end() const { return begin() + size; }
};

// Checks that `num_blocks` blocks of these elements have a size.
absl::StatusOr<Signature> CheckElements(Operation operation, Elements elements,
                                        int num_blocks);

absl::StatusOr<Reduction> CheckReduction(int32_t reduction, ElementType type);

absl::Status CheckRank(Field field, int32_t rank, int num_ranks);

absl::StatusOr<Extent> CheckBuffer(Field field, Buffer buffer,
                                   const Signature& signature,
                                   int num_blocks = 1);

absl::Status CheckDisjoint(const Extent& a, const Extent& b);

// Also accepts `inner` at `offset` in `outer`.
absl::Status CheckDisjointOrInPlace(const Extent& outer, const Extent& inner,
                                    size_t offset = 0);

}  // namespace coterie

#endif  // COTERIE_RUNTIME_CLIQUE_ARGUMENT_CHECKS_H_
