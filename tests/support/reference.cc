#include "tests/support/reference.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

namespace coterie::test {
namespace {

// The bits of one scalar on each rank.
using Column = std::vector<uint64_t>;

uint64_t ReduceBits(Coterie_Reduction reduction, const Column& column) {
  uint64_t all = ~uint64_t{0};
  uint64_t any = 0;
  uint64_t parity = 0;
  for (const uint64_t bits : column) {
    all &= bits;
    any |= bits;
    parity ^= bits;
  }
  if (reduction == COTERIE_REDUCTION_AND) return all;
  return reduction == COTERIE_REDUCTION_OR ? any : parity;
}

uint64_t ReduceBools(Coterie_Reduction reduction, const Column& column) {
  const bool is_or =
      reduction == COTERIE_REDUCTION_SUM || reduction == COTERIE_REDUCTION_MAX;
  return is_or ? std::ranges::max(column) : std::ranges::min(column);
}

int64_t SignExtend(const ElementType& type, uint64_t bits) {
  const size_t unused = 64 - 8 * type.scalar_size;
  return static_cast<int64_t>(bits << unused) >> unused;
}

uint64_t ReduceIntegers(const ElementType& type, Coterie_Reduction reduction,
                        const Column& column) {
  const bool is_signed = type.kind == ElementType::kSigned;
  const auto less = [&](uint64_t a, uint64_t b) {
    return is_signed ? SignExtend(type, a) < SignExtend(type, b) : a < b;
  };
  if (reduction == COTERIE_REDUCTION_MIN) return std::ranges::min(column, less);
  if (reduction == COTERIE_REDUCTION_MAX) return std::ranges::max(column, less);

  uint64_t result = column[0];
  for (size_t rank = 1; rank < column.size(); ++rank) {
    result = reduction == COTERIE_REDUCTION_PRODUCT ? result * column[rank]
                                                    : result + column[rank];
  }
  result &= 2 * type.sign_bit() - 1;
  if (reduction != COTERIE_REDUCTION_AVERAGE) return result;
  return is_signed ? SignExtend(type, result) / std::ssize(column)
                   : result / column.size();
}

template <typename Real>
Real Combine(Coterie_Reduction reduction, Real a, Real b) {
  if (reduction == COTERIE_REDUCTION_PRODUCT) return a * b;
  if (reduction != COTERIE_REDUCTION_MIN &&
      reduction != COTERIE_REDUCTION_MAX) {
    return a + b;
  }
  if (std::isnan(a) || std::isnan(b)) {
    return std::numeric_limits<Real>::quiet_NaN();
  }
  const bool a_is_less = a < b || (a == b && std::signbit(a));
  return a_is_less == (reduction == COTERIE_REDUCTION_MIN) ? a : b;
}

template <typename Real>
uint64_t ReduceReals(const ElementType& type, Coterie_Reduction reduction,
                     const Column& column) {
  auto result = static_cast<Real>(type.Decode(column[0]));
  for (size_t rank = 1; rank < column.size(); ++rank) {
    result = Combine(reduction, result,
                     static_cast<Real>(type.Decode(column[rank])));
  }
  if (reduction == COTERIE_REDUCTION_AVERAGE) {
    result /= static_cast<Real>(column.size());
  }
  return type.Encode(result);
}

template <typename Real>
std::pair<uint64_t, uint64_t> MultiplyComplex(const ElementType& type,
                                              const Column& real,
                                              const Column& imaginary) {
  auto a = static_cast<Real>(type.Decode(real[0]));
  auto b = static_cast<Real>(type.Decode(imaginary[0]));
  for (size_t rank = 1; rank < real.size(); ++rank) {
    const auto c = static_cast<Real>(type.Decode(real[rank]));
    const auto d = static_cast<Real>(type.Decode(imaginary[rank]));
    const Real next_a = a * c - b * d;
    b = a * d + b * c;
    a = next_a;
  }
  return {type.Encode(a), type.Encode(b)};
}

// `Real` is what floats accumulate in.
template <typename Real>
Bytes ReduceIn(const ElementType& type, Coterie_Reduction reduction,
               const std::vector<Bytes>& inputs) {
  const auto column = [&](size_t index) {
    Column bits;
    bits.reserve(inputs.size());
    for (const Bytes& input : inputs) bits.push_back(type.Load(input, index));
    return bits;
  };
  Bytes output(inputs[0].size());
  for (size_t i = 0; i < output.size() / type.scalar_size; ++i) {
    if (type.kind == ElementType::kComplex &&
        reduction == COTERIE_REDUCTION_PRODUCT) {
      const auto [real, imaginary] =
          MultiplyComplex<Real>(type, column(i), column(i + 1));
      type.Store(real, output, i);
      type.Store(imaginary, output, ++i);
    } else if (type.is_float()) {
      type.Store(ReduceReals<Real>(type, reduction, column(i)), output, i);
    } else if (reduction >= COTERIE_REDUCTION_AND) {
      type.Store(ReduceBits(reduction, column(i)), output, i);
    } else if (type.kind == ElementType::kBool) {
      type.Store(ReduceBools(reduction, column(i)), output, i);
    } else {
      type.Store(ReduceIntegers(type, reduction, column(i)), output, i);
    }
  }
  return output;
}

}  // namespace

Bytes Reduce(const ElementType& type, Coterie_Reduction reduction,
             const std::vector<Bytes>& inputs) {
  return type.scalar_size == sizeof(double)
             ? ReduceIn<double>(type, reduction, inputs)
             : ReduceIn<float>(type, reduction, inputs);
}

}  // namespace coterie::test
