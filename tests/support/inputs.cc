#include "tests/support/inputs.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <vector>

#include "tests/support/reference.h"

namespace coterie::test {
namespace {

constexpr size_t kPeriod = 1021;

// In the functions below, `shared` is the same on all ranks and picks what kind
// of values meet in this element. `own` is the rank's, and picks one of them.

uint64_t PickBool(uint64_t shared, uint64_t own) {
  // With fair coins, OR and AND over many ranks would be constant.
  const bool dissents = own % 8 == 0;
  return shared % 2 ^ (dissents ? 1 : 0);
}

uint64_t PickInteger(const ElementType& type, uint64_t shared, uint64_t own) {
  const auto edges = std::to_array<uint64_t>(
      {0, 1, ~uint64_t{0}, type.sign_bit(), type.sign_bit() - 1});
  switch (shared % 4) {
    case 0:
      return edges[own % edges.size()];
    case 1:
      return own % 15 - 7;
    case 2:
      return own | 1;  // A product of odd numbers never wraps to zero.
    default:
      return own;
  }
}

uint64_t PickFloat(const ElementType& type, uint64_t shared, uint64_t own) {
  const uint64_t binade = uint64_t{1} << type.mantissa_bits;
  const uint64_t one = type.sign_bit() / 2 - binade;
  const uint64_t largest = type.LargestFinite();
  const auto edges =
      std::to_array<uint64_t>({0, 1, binade - 1, binade, one, largest,
                               largest + 1, type.sign_bit() - 1});
  const uint64_t sign = own % 2 * type.sign_bit();
  const uint64_t random = own / 2;
  switch (shared % 8) {
    case 0:
      return sign | edges[random % edges.size()];
    case 1:
      return sign;
    case 2:  // Subnormal.
      return sign | random % binade;
    case 3:  // Sums overflow, some only on the way.
      return sign | (largest - random % binade);
    case 4:  // Half of all sums of two are ties.
      return one + random % binade;
    case 5:  // Every step rounds, so the order shows.
    case 6:
      return sign | (one - 3 * binade + random % (6 * binade));
    default:
      return own;
  }
}

uint64_t PickExactFloat(const ElementType& type, const Inputs& inputs,
                        uint64_t own) {
  // Every integer up to 2^(mantissa_bits + 1) is representable.
  const uint64_t limit =
      inputs.reduction == COTERIE_REDUCTION_PRODUCT
          ? 2
          : (uint64_t{2} << type.mantissa_bits) / inputs.num_ranks;
  // Without cancellation, an inexact average is off by only a few last places.
  const bool negative =
      own % 2 == 1 && inputs.reduction != COTERIE_REDUCTION_AVERAGE;
  const auto magnitude = static_cast<double>(1 + own / 2 % limit);
  return type.Encode(negative ? -magnitude : magnitude);
}

uint64_t Pick(const ElementType& type, const Inputs& inputs, uint64_t shared,
              uint64_t own) {
  if (type.kind == ElementType::kBool) return PickBool(shared, own);
  if (!type.is_float()) return PickInteger(type, shared, own);
  return inputs.any_order ? PickExactFloat(type, inputs, own)
                          : PickFloat(type, shared, own);
}

Bytes OnePeriod(const Inputs& inputs, int rank) {
  const ElementType& type = TypeOf(inputs.type);
  Bytes bytes(std::min(inputs.count, kPeriod) * type.size());
  for (size_t i = 0; i < bytes.size() / type.scalar_size; ++i) {
    const uint64_t shared = Hash(inputs.seed, i / type.scalars());
    const uint64_t own = Hash(Hash(shared, i), rank);
    type.Store(Pick(type, inputs, shared, own), bytes, i);
  }
  return bytes;
}

Bytes Repeat(const Bytes& period, const Inputs& inputs) {
  Bytes bytes(inputs.count * TypeOf(inputs.type).size());
  for (size_t done = 0; done < bytes.size(); done += period.size()) {
    std::memcpy(&bytes[done], period.data(),
                std::min(period.size(), bytes.size() - done));
  }
  return bytes;
}

}  // namespace

// One step of SplitMix64.
uint64_t Hash(uint64_t a, uint64_t b) {
  uint64_t bits = a + (b + 1) * 0x9e3779b97f4a7c15;
  bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
  bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
  return bits ^ bits >> 31;
}

Bytes Inputs::Of(int rank) const {
  return Repeat(OnePeriod(*this, rank), *this);
}

Bytes Inputs::Reduced() const {
  std::vector<Bytes> periods;
  periods.reserve(num_ranks);
  for (int rank = 0; rank < num_ranks; ++rank) {
    periods.push_back(OnePeriod(*this, rank));
  }
  return Repeat(Reduce(TypeOf(type), reduction, periods), *this);
}

}  // namespace coterie::test
