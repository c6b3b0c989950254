// Computes an RMSNorm in double precision, and compares a result with it.
#include "clients/cli/program/norm_checker.h"

#include <algorithm>
#include <cmath>
#include <cstring>

namespace coterie::cli {
namespace {

// The binary format of a floating-point type of at most 32 bits.
struct FloatFormat {
  explicit FloatFormat(const ElementType& type)
      : size(type.size),
        fraction_bits(type.digits - 1),
        bias((1 << (8 * static_cast<int>(size) - type.digits - 1)) - 1) {}

  // An infinity or a NaN comes out as a number beyond the type's range.
  double At(std::span<const std::byte> elements, size_t index) const {
    uint32_t bits = 0;
    std::memcpy(&bits, &elements[index * size], size);
    const uint32_t sign = 1U << (8 * size - 1);
    const uint32_t leading_one = 1U << fraction_bits;
    const auto exponent = static_cast<int>((bits & ~sign) >> fraction_bits);
    const double magnitude =
        std::ldexp(bits % leading_one + (exponent != 0 ? leading_one : 0),
                   std::max(exponent, 1) - bias - fraction_bits);
    return (bits & sign) != 0 ? -magnitude : magnitude;
  }

  // The most that rounding to this format changes `value`.
  double RoundingError(double value) const {
    return std::ldexp(std::max(std::abs(value), std::ldexp(1, 1 - bias)),
                      -fraction_bits - 1);
  }

  size_t size;
  int fraction_bits;
  int bias;
};

}  // namespace

std::vector<std::byte> FloatOnes(const ElementType& type, size_t count) {
  const FloatFormat format(type);
  const uint32_t one = format.bias << format.fraction_bits;
  std::vector<std::byte> ones(count * type.size);
  for (size_t at = 0; at < ones.size(); at += type.size)
    std::memcpy(&ones[at], &one, type.size);
  return ones;
}

uint64_t CountWronglyNormed(const proto::RmsNorm& norm, const ElementType& type,
                            std::span<const std::byte> rows,
                            std::span<const std::byte> normed) {
  // This covers the roundings of the steps in f32.
  constexpr double kRelativeError = 1e-5;
  constexpr double kLargestF8 = 448;
  const FloatFormat input(type);
  const FloatFormat output(
      norm.has_output_scale() ? TypeWithId(COTERIE_TYPE_F8E4M3FN) : type);
  const double limit =
      norm.has_output_scale() ? kLargestF8 : std::ldexp(1, output.bias + 1);
  const size_t hidden = norm.hidden_size();
  uint64_t num_wrong = 0;
  for (size_t first = 0; first < rows.size() / type.size; first += hidden) {
    double squares = 0;
    for (size_t i = first; i < first + hidden; ++i)
      squares += input.At(rows, i) * input.At(rows, i);
    const double rms =
        std::sqrt(squares / static_cast<double>(hidden) + norm.eps());
    if (rms == 0) continue;  // The result is NaN.
    for (size_t i = first; i < first + hidden; ++i) {
      const double exact = std::clamp(
          input.At(rows, i) / rms * (1.0 + norm.weight_bias()), -limit, limit);
      const double tolerance =
          kRelativeError * std::abs(exact) + input.RoundingError(exact) +
          (norm.has_output_scale() ? output.RoundingError(exact) : 0);
      num_wrong += std::abs(output.At(normed, i) - exact) > tolerance ? 1 : 0;
    }
  }
  return num_wrong;
}

}  // namespace coterie::cli
