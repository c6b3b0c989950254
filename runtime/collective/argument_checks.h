// The checks of a call's arguments. Each failure is an InvalidArgument that
// names the field, and success allocates nothing. The checks that every launch
// makes are inline and return a plain Status, because returning a StatusOr
// through memory would cost more than the check.
#ifndef COTERIE_RUNTIME_COLLECTIVE_ARGUMENT_CHECKS_H_
#define COTERIE_RUNTIME_COLLECTIVE_ARGUMENT_CHECKS_H_

#include <cstddef>
#include <cstdint>

#include "absl/status/status.h"
#include "absl/types/span.h"
#include "runtime/base/status_macros.h"
#include "runtime/collective/calls.h"

namespace coterie {

// Names a field of the C ABI in errors. `index` is set for an entry of a list.
struct Field {
  const char* name;
  int index = -1;
  bool is_input = false;

  constexpr Field At(int entry) const { return {name, entry, is_input}; }
};

inline constexpr Field kSend = {"send", -1, true};
inline constexpr Field kRecv = {"recv"};

// The part of a buffer that a call uses.
struct Extent {
  Field field;
  std::byte* data;
  size_t size;

  uintptr_t begin() const { return reinterpret_cast<uintptr_t>(data); }
  uintptr_t end() const { return begin() + size; }
};

// These functions compose the errors of the checks below. Where a check has
// several conditions, its function finds out which condition failed.
[[gnu::cold]] absl::Status ElementsError(Elements elements);
[[gnu::cold]] absl::Status ReductionError(int32_t reduction, ElementType type);
[[gnu::cold]] absl::Status RankError(Field field, int32_t rank, int num_ranks);
[[gnu::cold]] absl::Status BufferError(Field field, Buffer buffer,
                                       Elements elements, size_t size);
[[gnu::cold]] absl::Status OverlapError(Field a, Field b);
[[gnu::cold]] absl::Status PartialOverlapError(Field outer, Field inner,
                                               size_t offset);

inline bool Overlap(const std::byte* a, size_t a_size, const std::byte* b,
                    size_t b_size) {
  const auto a_begin = reinterpret_cast<uintptr_t>(a);
  const auto b_begin = reinterpret_cast<uintptr_t>(b);
  return a_size != 0 && b_size != 0 && a_begin < b_begin + b_size &&
         b_begin < a_begin + a_size;
}

// Checks the element type, and that the size of `num_blocks` blocks does not
// overflow.
inline absl::Status CheckElements(Elements elements, int num_blocks = 1) {
  ptrdiff_t size = 0;
  const bool is_valid =
      elements.type >= 1 && elements.type <= kLastElementType &&
      !__builtin_mul_overflow(
          elements.count, SizeOf(elements.element_type()) * num_blocks, &size);
  return is_valid ? absl::OkStatus() : ElementsError(elements);
}

inline absl::Status CheckReduction(int32_t reduction, int32_t checked_type) {
  const auto type = static_cast<ElementType>(checked_type);
  const bool is_valid = reduction >= 0 && reduction <= kLastReduction &&
                        HasMeaning(type, static_cast<Reduction>(reduction));
  return is_valid ? absl::OkStatus() : ReductionError(reduction, type);
}

inline absl::Status CheckRank(Field field, int32_t rank, int num_ranks) {
  if (rank >= 0 && rank < num_ranks) return absl::OkStatus();
  return RankError(field, rank, num_ranks);
}

[[gnu::always_inline]] inline absl::Status CheckBuffer(const Field& field,
                                                       Buffer buffer,
                                                       Elements elements,
                                                       int num_blocks = 1) {
  const size_t size = elements.bytes() * num_blocks;
  const auto begin = reinterpret_cast<uintptr_t>(buffer.data);
  const size_t alignment = InfoOf(elements.element_type()).alignment;
  const bool is_valid =
      size == 0 || (begin != 0 && buffer.size >= size &&
                    (begin & (alignment - 1)) == 0 && begin + size > begin);
  return is_valid ? absl::OkStatus()
                  : BufferError(field, buffer, elements, size);
}

// Checks that `inner` either lies apart from `outer`, or is exactly its block
// number `index`, as in an in-place call. `outer` has `num_blocks` blocks of
// `size` bytes, and `inner` has one such block.
inline absl::Status CheckDisjointOrInPlace(const Field& outer_field,
                                           const std::byte* outer,
                                           const Field& inner_field,
                                           const std::byte* inner, size_t size,
                                           int num_blocks = 1, int index = 0) {
  if (!Overlap(outer, size * num_blocks, inner, size) ||
      inner == outer + index * size)
    return absl::OkStatus();
  return PartialOverlapError(outer_field, inner_field, index * size);
}

// Checks both buffers of a call that has one block on each side.
[[gnu::always_inline]] inline absl::Status CheckBuffers(Buffer send,
                                                        Buffer recv,
                                                        Elements elements) {
  COTERIE_RETURN_IF_ERROR(CheckBuffer(kSend, send, elements));
  COTERIE_RETURN_IF_ERROR(CheckBuffer(kRecv, recv, elements));
  return CheckDisjointOrInPlace(kSend, send.start(), kRecv, recv.start(),
                                elements.bytes());
}

// Checks that no output overlaps another extent. Inputs may overlap each other.
// No extent may be empty, and `extents` may get sorted.
absl::Status CheckOutputsDisjoint(absl::Span<Extent> extents);

}  // namespace coterie

#endif  // COTERIE_RUNTIME_COLLECTIVE_ARGUMENT_CHECKS_H_
