// A reduction that takes its inputs a few at a time.
#ifndef COTERIE_RUNTIME_BACKENDS_CPU_NET_RUNNING_REDUCTION_H_
#define COTERIE_RUNTIME_BACKENDS_CPU_NET_RUNNING_REDUCTION_H_

#include <cstddef>

#include "absl/types/span.h"
#include "runtime/collective/signature.h"

namespace coterie::cpu::net {

// Gives the same bits as one Reduce of all the ranks' inputs, provided that the
// inputs come in rank order. For that, the running total of a narrow float is
// an f32, and only the last step rounds it or divides it.
class RunningReduction {
 public:
  RunningReduction(const Signature& signature, int num_ranks);

  // The bytes of the running total for `size` bytes of each input.
  size_t TotalSizeFor(size_t size) const { return size * widening_; }

  // Reduces `total`, unless it is null, and then `size` bytes of each input.
  // `output` gets the result if these are the last inputs, and else the new
  // total. It may be `total` or an input, if that has the same size. Only
  // `output` needs alignment. There are at most 64 inputs.
  void Add(const std::byte* total, absl::Span<const std::byte* const> inputs,
           bool is_last, std::byte* output, size_t size) const;

 private:
  void AddWidened(const std::byte* total,
                  absl::Span<const std::byte* const> inputs, bool is_last,
                  std::byte* output, size_t count) const;
  Reduction ReductionAt(bool is_last) const;

  const ElementType type_;
  const Reduction reduction_;
  const int num_ranks_;
  const size_t widening_;
};

}  // namespace coterie::cpu::net

#endif  // COTERIE_RUNTIME_BACKENDS_CPU_NET_RUNNING_REDUCTION_H_
