// Derives each element from a hash of its rank and position.
#include "clients/cli/support/pattern.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>

#include "absl/functional/function_ref.h"

namespace coterie::cli {
namespace {

static_assert(std::endian::native == std::endian::little,
              "an element is copied from the first bytes of a word");

// SplitMix64's output function.
uint64_t Scramble(uint64_t x) {
  x += 0x9e3779b97f4a7c15;
  x = (x ^ (x >> 30U)) * 0xbf58476d1ce4e5b9;
  x = (x ^ (x >> 27U)) * 0x94d049bb133111eb;
  return x ^ (x >> 31U);
}

uint64_t RankNoise(int rank, uint64_t position) {
  return Scramble(Scramble(position) + rank);
}

// Encodes `value` as the nearest float of `width` bits with a significand of
// `digits` bits. The value must be in that float's range.
uint64_t FloatBits(double value, int width, int digits) {
  const int min_exponent = 2 - (1 << (width - digits - 1));
  const int exponent = std::max(std::ilogb(value), min_exponent);
  const auto significand = static_cast<uint64_t>(
      std::nearbyint(std::ldexp(std::abs(value), digits - 1 - exponent)));
  const uint64_t sign = std::signbit(value) ? 1 : 0;
  // A normal number's leading one carries into the exponent field.
  return (sign << (width - 1)) +
         (static_cast<uint64_t>(exponent - min_exponent) << (digits - 1)) +
         significand;
}

// Writes at most one period element by element, and copies the rest.
void FillPeriodic(size_t element_size, uint64_t first, std::span<std::byte> out,
                  absl::FunctionRef<void(uint64_t, std::byte*)> write) {
  const size_t period = std::min(out.size(), Pattern::kPeriod * element_size);
  for (size_t i = 0; i * element_size < period; ++i) {
    write((first + i) % Pattern::kPeriod, &out[i * element_size]);
  }
  for (size_t done = period; done < out.size(); done += period) {
    std::memcpy(&out[done], out.data(), std::min(period, out.size() - done));
  }
}

}  // namespace

Pattern::Pattern(const ElementType& type,
                 const std::optional<Reduction>& reduction, int num_ranks)
    : type_(type),
      num_ranks_(num_ranks),
      contributors_(num_ranks),
      max_magnitude_(uint64_t{1} << type.digits) {
  if (!reduction) return;
  reduction_ = reduction->id;
  if (type.kind == ElementType::kBool || AveragesFloats()) {
    contributors_ = std::min(num_ranks, 2);
  } else if (reduction_ == COTERIE_REDUCTION_AND ||
             reduction_ == COTERIE_REDUCTION_OR) {
    // With many contributors, nearly every bit of the result would be the same.
    contributors_ = std::min(num_ranks, 3);
  } else if (reduction_ == COTERIE_REDUCTION_PRODUCT) {
    // The magnitude of a complex factor exceeds both of its parts, so a complex
    // product gets only half the digits.
    const int digits =
        type.kind == ElementType::kComplex ? type.digits / 2 : type.digits;
    contributors_ = std::min(num_ranks, digits);
    max_magnitude_ = uint64_t{1} << (digits / contributors_);
  } else if (reduction_ == COTERIE_REDUCTION_SUM ||
             reduction_ == COTERIE_REDUCTION_AVERAGE) {
    contributors_ =
        static_cast<int>(std::min<uint64_t>(num_ranks, max_magnitude_));
    max_magnitude_ /= contributors_;
  }
}

void Pattern::FillInput(int rank, uint64_t first,
                        std::span<std::byte> out) const {
  FillPeriodic(type_.size, first, out, [&](uint64_t position, std::byte* to) {
    if (reduction_ && IsBitwise(*reduction_)) {
      const uint64_t bits = InputBits(rank, position);
      std::memcpy(to, &bits, type_.size);
      return;
    }
    if (reduction_) {
      Encode(Input(rank, position), to);
      return;
    }
    const uint64_t noise = RankNoise(rank, position);
    const std::array<uint64_t, 2> bits = {
        type_.kind == ElementType::kBool ? noise % 2 : noise, Scramble(noise)};
    std::memcpy(to, bits.data(), type_.size);
  });
}

void Pattern::FillReduced(uint64_t first, std::span<std::byte> out) const {
  FillPeriodic(type_.size, first, out, [&](uint64_t position, std::byte* to) {
    if (reduction_ && IsBitwise(*reduction_)) {
      const uint64_t bits = ReducedBits(position);
      std::memcpy(to, &bits, type_.size);
      return;
    }
    Encode(Reduced(position), to);
  });
}

bool Pattern::AveragesFloats() const {
  return reduction_ == COTERIE_REDUCTION_AVERAGE &&
         (type_.kind == ElementType::kFloat ||
          type_.kind == ElementType::kComplex);
}

bool Pattern::Contributes(int rank, uint64_t position) const {
  const auto turn =
      static_cast<int>((Scramble(position) % num_ranks_ + rank) % num_ranks_);
  return turn < contributors_;
}

// Min and max need an identity only for bool. For other types every rank
// contributes.
Pattern::Value Pattern::Identity() const {
  return reduction_ == COTERIE_REDUCTION_PRODUCT ||
                 reduction_ == COTERIE_REDUCTION_MIN
             ? 1
             : 0;
}

Pattern::Value Pattern::Input(int rank, uint64_t position) const {
  if (!Contributes(rank, position)) return Identity();
  const uint64_t noise = AveragesFloats() ? Scramble(~Scramble(position))
                                          : RankNoise(rank, position);
  return {Draw(noise),
          type_.kind == ElementType::kComplex ? Draw(Scramble(noise)) : 0};
}

double Pattern::Draw(uint64_t noise) const {
  const bool coin = noise % 2 == 1;
  noise /= 2;
  if (type_.kind == ElementType::kBool) return coin ? 1 : 0;
  // NCCL averages by multiplying each input by a rounded 1/n. That equals one
  // division of the sum only if every partial sum is a power of two. So exactly
  // two ranks contribute, and both give the same power of two.
  const auto magnitude =
      static_cast<double>(AveragesFloats() ? uint64_t{1} << (noise % 7)
                                           : 1 + (noise % max_magnitude_));
  return coin && type_.kind != ElementType::kUnsigned ? -magnitude : magnitude;
}

Pattern::Value Pattern::Combine(Value a, Value b) const {
  if (reduction_ == COTERIE_REDUCTION_PRODUCT) return a * b;
  if (reduction_ == COTERIE_REDUCTION_MIN) return std::min(a.real(), b.real());
  if (reduction_ == COTERIE_REDUCTION_MAX || type_.kind == ElementType::kBool) {
    return std::max(a.real(), b.real());
  }
  return a + b;
}

Pattern::Value Pattern::Reduced(uint64_t position) const {
  Value result = Input(0, position);
  for (int rank = 1; rank < num_ranks_; ++rank) {
    result = Combine(result, Input(rank, position));
  }
  if (reduction_ != COTERIE_REDUCTION_AVERAGE) return result;
  if (AveragesFloats()) return result / static_cast<double>(num_ranks_);
  const int64_t truncated = static_cast<int64_t>(result.real()) / num_ranks_;
  return static_cast<double>(truncated);
}

uint64_t Pattern::InputBits(int rank, uint64_t position) const {
  const uint64_t mask = type_.kind == ElementType::kBool ? 1 : ~uint64_t{0};
  if (Contributes(rank, position)) return RankNoise(rank, position) & mask;
  return reduction_ == COTERIE_REDUCTION_AND ? mask : 0;
}

uint64_t Pattern::ReducedBits(uint64_t position) const {
  uint64_t result = InputBits(0, position);
  for (int rank = 1; rank < num_ranks_; ++rank) {
    const uint64_t bits = InputBits(rank, position);
    if (reduction_ == COTERIE_REDUCTION_AND) result &= bits;
    if (reduction_ == COTERIE_REDUCTION_OR) result |= bits;
    if (reduction_ == COTERIE_REDUCTION_XOR) result ^= bits;
  }
  return result;
}

void Pattern::Encode(Value value, std::byte* element) const {
  const auto encode_float = [this](double part, std::byte* to, size_t size) {
    const uint64_t bits =
        FloatBits(part, static_cast<int>(8 * size), type_.digits);
    std::memcpy(to, &bits, size);
  };
  if (type_.kind == ElementType::kFloat) {
    encode_float(value.real(), element, type_.size);
  } else if (type_.kind == ElementType::kComplex) {
    const size_t half = type_.size / 2;
    encode_float(value.real(), element, half);
    encode_float(value.imag(), element + half, half);
  } else {
    const auto whole = static_cast<int64_t>(value.real());
    std::memcpy(element, &whole, type_.size);
  }
}

}  // namespace coterie::cli
