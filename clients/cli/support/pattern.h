// Generates inputs whose collective results any rank can predict bit for bit.
#ifndef COTERIE_CLIENTS_CLI_SUPPORT_PATTERN_H_
#define COTERIE_CLIENTS_CLI_SUPPORT_PATTERN_H_

#include <complex>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>

#include "clients/cli/support/catalog.h"

namespace coterie::cli {

// An endless sequence of elements for each rank, which varies with both the
// rank and the position.
//
// Without a reduction, or with a bitwise reduction, the elements are arbitrary
// bits. Otherwise they are whole numbers, small enough that no partial result
// rounds or overflows. The result is then the same in any order and any
// accumulator, NCCL's included.
class Pattern {
 public:
  // The sequences repeat, which makes long ones cheap. The period is prime so
  // that data misplaced by a chunk or a vector does not match.
  static constexpr uint64_t kPeriod = 4093;

  Pattern(const ElementType& type, const std::optional<Reduction>& reduction,
          int num_ranks);

  // Both fill `out` with the elements from position `first` on.
  void FillInput(int rank, uint64_t first, std::span<std::byte> out) const;
  void FillReduced(uint64_t first, std::span<std::byte> out) const;

 private:
  // A Value holds an element of any type exactly.
  using Value = std::complex<double>;

  bool AveragesFloats() const;
  bool Contributes(int rank, uint64_t position) const;
  Value Identity() const;
  Value Input(int rank, uint64_t position) const;
  double Draw(uint64_t noise) const;
  Value Combine(Value a, Value b) const;
  Value Reduced(uint64_t position) const;
  void Encode(Value value, std::byte* element) const;
  // A bitwise reduction takes its elements from the low bytes of these words.
  uint64_t InputBits(int rank, uint64_t position) const;
  uint64_t ReducedBits(uint64_t position) const;

  ElementType type_;
  std::optional<Coterie_Reduction> reduction_;
  int num_ranks_;
  // A narrow type cannot hold the result of a number from every rank. So at
  // each position only this many ranks contribute a number, and the rest give
  // the reduction's identity. The contributing ranks vary with the position.
  int contributors_;
  uint64_t max_magnitude_;
};

}  // namespace coterie::cli

#endif  // COTERIE_CLIENTS_CLI_SUPPORT_PATTERN_H_
